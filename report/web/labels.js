// A path, as every part of the page shows it.
import {faint, html, tipped} from './dom.js';

/** @typedef {import('./model.js').Model} Model */

const TIP_FRAMES = 14;

/** @param {Model} model @param {number} path */
export function pathText(model, path) {
  const {name, place, fork, callers} = model.describe(path);
  return `${name}${place && ` (${place})`}${fork}${callers}`;
}

/** @param {Model} model @param {number} path */
function pathTip(model, path) {
  const frames = model.framesOf(model.examples[path]);
  const lines = Array.from(frames.subarray(0, TIP_FRAMES), (frame, level) =>
    html('span', {}, level ? '‹ ' : '', model.name(frame), ' ', faint(model.place(frame))));
  return lines.length ? lines : ['(no stack)'];
}

/** Where room is short, the callers give way, then the scope, the file and the fork. @param {Model} model @param {number} path */
export function pathLabel(model, path) {
  const {name, place, fork, callers} = model.describe(path);
  const [, scope = '', own = name] = /^([^(<[ ]*::)(.+)$/s.exec(name) ?? [], [, file = '', line = ''] = /^(.*)(:\d+)$/s.exec(place) ?? [];
  const part = (/** @type {string} */ kind, /** @type {string} */ text) => text && html('span', {class: kind}, text);
  return html('span', {class: 'clip label', ...tipped(() => pathTip(model, path))}, part('scope', scope), part('function', own),
    part('file faint', file && ` ${file}`), part('line faint', line), part('fork faint', fork), part('callers faint', callers));
}

/** A holder's path: the root with its first field, and then the steps. @param {Model} model @param {number} path */
export function holderLabel(model, path) {
  const frames = model.framesOf(model.examples[path]), [root, ...steps] = Array.from(frames, (frame) => model.name(frame));
  const field = /^[.+[]/.test(steps[0] ?? '') ? steps.shift() : '', place = model.place(frames[0]);
  const tip = () => [html('span', {}, root, field, ' ', faint(place)), ...steps.map((step) => `› ${step}`)];
  // The last field tells the rows of one holder apart, so the steps before it give way first.
  const texts = steps.map((step) => /^[.+]/.test(step) ? step : ` › ${step}`);
  const last = texts.map((text) => !text.startsWith(' ')).lastIndexOf(true);
  return html('span', {class: 'clip label', ...tipped(tip)}, html('span', {class: 'function'}, root, field),
    html('span', {class: 'file faint'}, texts.slice(0, last < 0 ? undefined : last).join('')),
    last >= 0 && html('span', {class: 'line faint'}, texts[last]));
}

/** @param {string | undefined} verdict */
export function verdictLabel(verdict) {
  return verdict && html('span', {class: `verdict ${verdict}`}, verdict);
}
