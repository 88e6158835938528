// The selection as a tree whose nodes are made when first looked at, so a huge one opens at once.

/** @typedef {import('./app.js').App} App */
/**
 * @typedef {object} Branch
 * @property {number} key the same among its siblings from one selection to the next
 * @property {number} frame −1 at the root
 * @property {number} level
 * @property {Branch} [parent]
 * @property {number[]} stacks
 * @property {number} value the figure, or its change
 * @property {number} weight the sum of its stacks' magnitudes, in which changes do not cancel
 * @property {Branch[]} [children] heaviest first
 */

export class CallTree {
  /** @param {App} app @param {number[]} stacks @param {boolean} byFunction whatever the line */
  constructor({model, selection, state}, stacks, byFunction) {
    this.model = model;
    this.values = selection.values;
    this.byFunction = byFunction;
    this.isFromMain = state.root === 'main';
    /** @type {Branch} */
    this.root = {key: -1, frame: -1, level: 0, stacks: [], value: 0, weight: 0};
    for (const stack of stacks) this.add(this.root, stack);
  }

  /** @param {Branch} branch @param {number} stack */
  add(branch, stack) {
    branch.stacks.push(stack);
    branch.value += this.values[stack];
    branch.weight += Math.abs(this.values[stack]);
  }

  /** @param {Branch} branch */
  children(branch) {
    if (branch.children) return branch.children;
    const {starts, frames, data} = this.model, {level} = branch;
    /** @type {Map<number, Branch>} */
    const found = new Map();
    for (const stack of branch.stacks) {
      if (level >= starts[stack + 1] - starts[stack]) continue;
      const frame = frames[this.isFromMain ? starts[stack + 1] - 1 - level : starts[stack] + level];
      const key = this.byFunction ? data.frame_names[frame] : frame;
      let child = found.get(key);
      if (!child) found.set(key, child = {key, frame, level: level + 1, parent: branch, stacks: [], value: 0, weight: 0});
      this.add(child, stack);
    }
    return branch.children = [...found.values()].sort((a, b) => b.weight - a.weight);
  }

  /** As far as the address still leads. @param {string} address */
  follow(address) {
    let branch = this.root;
    for (const key of address ? address.split('.') : []) {
      const next = this.children(branch).find((child) => child.key === Number(key));
      if (!next) break;
      branch = next;
    }
    return branch;
  }
}

/** From the root down to the branch. @param {Branch} branch */
export function ancestry(branch) {
  const line = [];
  for (let each = /** @type {Branch | undefined} */ (branch); each; each = each.parent) line.push(each);
  return line.reverse();
}

/** @param {Branch} branch */
export function addressOf(branch) {
  return ancestry(branch).slice(1).map(({key}) => key).join('.');
}
