// The call tree as a table that opens, closes and sorts.
import {CallTree, addressOf} from './call_tree.js';
import {faint, html, ink, sortHeading} from './dom.js';
import {amount, basename, counted, percent} from './format.js';

/** @typedef {import('./app.js').App} App */
/** @typedef {import('./call_tree.js').Branch} Branch */
/** @typedef {{key: string, title: string, of: (branch: Branch) => number, text: (value: number) => string}} Column */

const PAGE = 30, OPEN_LEVELS = 5, OPEN_SHARE = 0.12, DEEPEST_INDENT = 40;

/** How many children each branch shows, where the user has said: "address_rows", joined by "-". @param {string} text */
function openedIn(text) {
  return new Map(text.split('-').map((item) => item.split('_')).filter(([, rows]) => Number(rows) >= 0)
    .map(([address, rows]) => [address, Number(rows)]));
}

/** @param {App} app @returns {Column[]} */
function columnsOf({selection}) {
  const {figure, partner, isChange} = selection, partners = partner && selection.column(partner.name);
  const sum = (/** @type {Float64Array} */ column, /** @type {Branch} */ branch) =>
    branch.stacks.reduce((total, stack) => total + column[stack], 0);
  const plain = (/** @type {number} */ value) => amount(figure, value);
  /** @type {Column[]} */
  const columns = [{key: 'value', title: isChange ? 'change' : figure.is_bytes ? 'bytes' : 'blocks',
    of: (branch) => branch.value, text: (value) => amount(figure, value, isChange)}];
  if (partner && partners) {
    columns.push({key: 'partner', title: partner.is_bytes ? 'bytes' : 'blocks', of: (branch) => sum(partners, branch),
      text: (value) => amount(partner, value, isChange)});
  }
  return isChange ? [...columns,
    {key: 'before', title: 'before', of: (branch) => sum(selection.after, branch) - branch.value, text: plain},
    {key: 'after', title: 'after', of: (branch) => sum(selection.after, branch), text: plain}] : columns;
}

/** It opens the lines round it, if the page has them. @param {App} app @param {string} place */
function placeLabel(app, place) {
  if (!Object.hasOwn(app.model.data.sources ?? {}, place.replace(/:\d+$/, ''))) return faint(basename(place));
  return html('button', {class: 'place', click: (/** @type {Event} */ event) => { event.stopPropagation(); app.go({line: place}); }}, basename(place));
}

/** Arrows move among the rows, and open and close them. @param {KeyboardEvent} event */
function navigate(event) {
  const row = event.target;
  if (!(row instanceof HTMLTableRowElement) || event.shiftKey || !/^(Arrow|Enter)/.test(event.key)) return;
  event.preventDefault();
  const next = {ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling}[event.key];
  if (next instanceof HTMLElement) next.focus();
  const isOpen = row.getAttribute('aria-expanded') === 'true';
  if (event.key === 'Enter' || event.key === (isOpen ? 'ArrowLeft' : 'ArrowRight')) row.click();
}

/** @param {App} app @param {HTMLElement} host */
export function drawTree(app, host) {
  const {model, selection, state} = app, columns = columnsOf(app), {isChange} = selection;
  // Stacks that did not change still count in "before" and "after".
  const stacks = [...selection.values.keys()].filter((stack) =>
    (selection.values[stack] || selection.after[stack]) && (!app.found || app.found.stacks[stack]));
  const tree = new CallTree(app, stacks, false), body = html('tbody', {keydown: navigate});
  const opened = openedIn(state.open), sortKey = state.sort.replace('-', ''), sortColumn = columns.find(({key}) => key === sortKey);

  /** @param {Branch} branch */
  function childrenOf(branch) {
    const children = tree.children(branch).filter(({weight}) => weight), scores = new Map(children.map((child) => [child, sortColumn?.of(child) ?? 0]));
    children.sort((a, b) => sortKey === 'name' ? model.name(a.frame).localeCompare(model.name(b.frame))
      : (scores.get(b) ?? 0) - (scores.get(a) ?? 0));
    return state.sort.startsWith('-') ? children.reverse() : children;
  }

  /** @param {string} id @param {number} level @param {string | undefined} isOpen @param {() => void} click @param {Node[]} cells */
  function addRow(id, level, isOpen, click, cells) {
    body.append(html('tr', {id, tabindex: body.firstChild ? -1 : 0, 'aria-level': level, 'aria-expanded': isOpen, click}, ...cells));
  }

  /** @param {number} level @param {string} twisty @param {(Node | string)[]} label */
  function labelCell(level, twisty, ...label) {
    return html('td', {class: 'left', style: `padding-left:${Math.min(level, DEEPEST_INDENT) * 14 - 10}px`},
      html('span', {class: 'twisty'}, twisty), ...label);
  }

  /** @param {Branch} parent @param {number} limit */
  function addChildren(parent, limit) {
    const children = childrenOf(parent), show = (/** @type {Branch} */ branch, /** @type {number} */ rows) => {
      opened.set(state.root + addressOf(branch), rows);
      app.go({open: [...opened].map((item) => item.join('_')).join('-')}, false);
    };
    for (const branch of children.slice(0, limit)) {
      const share = branch.weight / tree.root.weight, isLeaf = branch.stacks.every((stack) => model.depth(stack) <= branch.level);
      const shown = isLeaf ? 0 : opened.get(state.root + addressOf(branch)) ??
        (share >= OPEN_SHARE && branch.level < OPEN_LEVELS ? PAGE : 0);
      const place = model.place(branch.frame), name = model.name(branch.frame);
      const isNoise = selection.isNoiseAt(branch), colour = isChange && !isNoise ? ink(branch.value) : 'faint';
      addRow(`row-${addressOf(branch)}`, branch.level, isLeaf ? undefined : String(shown > 0), () => show(branch, shown ? 0 : PAGE), [
        labelCell(branch.level, isLeaf ? '' : shown ? '▾' : '▸', html('span', {title: `${name}\n${place}`}, name, ' ', placeLabel(app, place))),
        ...columns.map(({key, of, text}) => html('td', {class: isChange && key === 'value' ? colour : ''},
          isNoise && key === 'value' && '~', text(of(branch)))),
        html('td', {class: colour, title: percent(share)}, html('div', {class: 'meter', style: `width:${100 * share}%`})),
      ]);
      if (shown) addChildren(branch, shown);
    }
    const rest = children.slice(limit);
    if (!rest.length) return;
    addRow(`more-${addressOf(parent)}`, parent.level + 1, 'false', () => show(parent, limit * 3), [
      labelCell(parent.level + 1, '▸', faint(counted(rest.length, 'other'))),
      ...columns.map(({of, text}) => html('td', {class: 'faint'}, text(rest.reduce((sum, branch) => sum + of(branch), 0)))),
    ]);
  }

  addChildren(tree.root, opened.get(state.root) ?? PAGE);
  const choose = (/** @type {string} */ sort) => app.go({sort});
  const [inward, outward] = selection.isOfHolders ? ['block, then what holds it', 'root, then what it holds']
    : ['function, then what it calls', 'function, then its callers'];
  host.replaceChildren(html('table', {role: 'treegrid'}, html('thead', {}, html('tr', {},
    sortHeading(tree.isFromMain ? inward : outward, 'name', state.sort, choose, 'wide'),
    ...columns.map(({key, title}) => sortHeading(title, key, state.sort, choose)), html('th', {class: 'left'}, 'share'))), body));
  return isChange ? 'Only what changed is listed.' : '';
}
