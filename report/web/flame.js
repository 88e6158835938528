// The flame graph, hanging from its root so that the largest callers are at the top.
import {CallTree, addressOf, ancestry} from './call_tree.js';
import {faint, hideTip, html, showTip} from './dom.js';
import {amount, percent} from './format.js';

/** @typedef {import('./app.js').App} App */
/** @typedef {import('./call_tree.js').Branch} Branch */
/** @typedef {{branch: Branch, x: number, width: number}} Box */

const ROW = 20, MOST_ROWS = 300, NARROWEST = 1.5;

/** One list of boxes a level, left to right. @param {CallTree} tree @param {Branch} zoomed @param {number} width */
function layOut(tree, zoomed, width) {
  /** @type {Box[][]} */
  const rows = ancestry(zoomed).map((branch) => [{branch, x: 0, width}]);
  for (let row = rows[rows.length - 1]; rows.length < MOST_ROWS;) {
    row = row.flatMap((box) => {
      let {x} = box;
      return tree.children(box.branch).filter(({weight}) => width * weight / zoomed.weight >= NARROWEST).map((branch) => {
        const child = {branch, x, width: width * branch.weight / zoomed.weight};
        x += child.width;
        return child;
      });
    });
    if (!row.length) break;
    rows.push(row);
  }
  return rows;
}

/** @param {App} app @param {Branch} branch @param {boolean} isDark */
function colourOf({model, selection, found}, branch, isDark) {
  const grey = isDark ? 'hsl(220 12% 24%)' : 'hsl(220 14% 90%)';
  if (found) return found.names.has(branch.key) ? `hsl(285 ${isDark ? '50% 45%' : '80% 80%'})` : grey;
  if (branch.frame < 0 || model.hiddenFrames.has(branch.frame) || selection.isNoiseAt(branch)) return grey;
  if (selection.isChange) {
    const lean = Math.abs(branch.value / branch.weight);
    return `hsl(${branch.value > 0 ? 356 : 213} ${(isDark ? 52 : 82) * lean}% ${isDark ? 25 + 15 * lean : 91 - 13 * lean}%)`;
  }
  const hash = [...model.name(branch.frame)].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9973, 7);
  return `hsl(${16 + hash % 32} ${isDark ? `52% ${28 + hash % 7}%` : `88% ${72 + hash % 9}%`})`;
}

/** @param {CanvasRenderingContext2D} pen @param {string} text @param {number} room */
function fitted(pen, text, room) {
  const {width} = pen.measureText(text);
  return width <= room ? text : `${text.slice(0, Math.max(0, Math.floor(text.length * room / width) - 2))}…`;
}

/** @param {App} app @param {HTMLElement} host */
export function drawFlame(app, host) {
  const {model, selection} = app, {figure, isChange} = selection, width = host.clientWidth;
  const tree = new CallTree(app, app.stacks(false), true), zoomed = tree.follow(app.state.zoom);
  const rows = layOut(tree, zoomed, width), height = rows.length * ROW, density = Math.min(2, devicePixelRatio);
  const nameOf = (/** @type {Branch} */ branch) => branch.frame < 0 ? 'all' : model.name(branch.frame);
  const sizeOf = (/** @type {Branch} */ branch) => `${selection.isNoiseAt(branch) ? '~' : ''}${amount(figure, branch.value, isChange)}`;
  const canvas = html('canvas', {id: 'flame', tabindex: 0, width: width * density, height: height * density,
    role: 'img', 'aria-label': 'Flame graph. Arrows move, Enter zooms. The tree has the same figures as text.'});
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  const isDark = document.documentElement.dataset.theme === 'dark', style = getComputedStyle(host);
  let current = rows[zoomed.level][0];

  function paint() {
    pen.setTransform(density, 0, 0, density, 0, 0);
    pen.clearRect(0, 0, width, height);
    pen.font = `12px ${style.fontFamily}`;
    const inkColour = pen.strokeStyle = style.color;
    for (const {branch, x, width: size} of rows.flat()) {
      const y = branch.level * ROW;
      pen.globalAlpha = branch.level < zoomed.level ? 0.55 : 1;
      pen.fillStyle = colourOf(app, branch, isDark);
      pen.fillRect(x, y, size - (size > 3 ? 1 : 0.4), ROW - 1);
      pen.fillStyle = inkColour;
      const whole = `${nameOf(branch)}  ${sizeOf(branch)}`;
      if (size > 34) pen.fillText(pen.measureText(whole).width < size - 8 ? whole : fitted(pen, nameOf(branch), size - 8), x + 4, y + 14, size - 8);
    }
    if (canvas.matches(':focus-visible')) pen.strokeRect(current.x + 1, current.branch.level * ROW + 1, current.width - 2, ROW - 3);
  }

  /** @param {{clientX: number, clientY: number}} near @param {Branch} branch */
  function explain(near, branch) {
    const after = branch.stacks.reduce((sum, stack) => sum + selection.after[stack], 0);
    showTip(near, [nameOf(branch), branch.frame >= 0 && faint(model.place(branch.frame).replace(/:\d+$/, '')),
      isChange ? `${sizeOf(branch)}: the stacks that changed went from ${amount(figure, after - branch.value)} to ${amount(figure, after)}`
        : `${sizeOf(branch)}, ${percent(branch.weight / tree.root.weight)} of all`]);
  }

  const boxAt = (/** @type {MouseEvent} */ {offsetX, offsetY}) =>
    rows[Math.floor(offsetY / ROW)]?.find((box) => offsetX >= box.x && offsetX < box.x + box.width);
  canvas.addEventListener('pointermove', (event) => {
    const box = boxAt(event);
    if (box) explain(event, box.branch); else hideTip();
  });
  canvas.addEventListener('click', (event) => {
    const box = boxAt(event);
    if (box) app.go({zoom: addressOf(box.branch)});
  });
  canvas.addEventListener('keydown', (event) => {
    if (event.key === 'Enter') app.go({zoom: addressOf(current.branch)});
    if (!event.key.startsWith('Arrow') || event.shiftKey) return;
    const {level, parent} = current.branch, row = rows[level], place = row.indexOf(current);
    current = (event.key === 'ArrowUp' ? rows[level - 1]?.find((box) => box.branch === parent)
      : event.key === 'ArrowDown' ? rows[level + 1]?.find((box) => box.branch.parent === current.branch)
        : row[place + (event.key === 'ArrowLeft' ? -1 : 1)]) ?? current;
    event.preventDefault();
    paint();
    const {left, top} = canvas.getBoundingClientRect();
    explain({clientX: left + current.x, clientY: top + (current.branch.level + 0.5) * ROW}, current.branch);
  });
  canvas.addEventListener('pointerleave', hideTip);
  canvas.addEventListener('focus', paint);
  canvas.addEventListener('blur', () => { hideTip(); paint(); });
  paint();
  host.replaceChildren(canvas);
  return `${isChange ? 'Width is how much changed: red grew, blue shrank. ' : ''}Click to zoom.`;
}
