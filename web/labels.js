// A path, as every part of the page shows it.
import {faint, html, tipped} from './dom.js';

/** @typedef {import('./model.js').Model} Model */

const TIP_FRAMES = 14;

/** @param {Model} model @param {number} path */
export function pathText(model, path) {
  const {name, place, callers} = model.describe(path);
  return `${name}${place && ` (${place})`}${callers}`;
}

/** @param {Model} model @param {number} path */
function pathTip(model, path) {
  const frames = model.framesOf(model.examples[path]), shared = model.data.path_depth;
  const lines = Array.from(frames.subarray(0, TIP_FRAMES), (frame, level) =>
    html('span', {}, level ? '‹ ' : '', model.name(frame), ' ', faint(model.place(frame))));
  if (lines.length > shared) lines.splice(shared, 0, faint('called from, for example:'));
  return lines.length ? lines : ['(no stack)'];
}

/** @param {Model} model @param {number} path */
export function pathLabel(model, path) {
  const {name, place, callers} = model.describe(path);
  const hasLine = /:\d+$/.test(place);
  return html('span', {class: 'clip', ...tipped(() => pathTip(model, path))},
    name, faint(`${hasLine ? ` ${place}` : ''}${callers}`));
}

/** @param {string | undefined} verdict */
export function verdictLabel(verdict) {
  return verdict && html('span', {class: `verdict ${verdict}`}, verdict);
}
