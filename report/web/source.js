// The lines of source round the chosen frame, with the selection's figure for each line.
import {CallTree} from './call_tree.js';
import {byId, html, ink} from './dom.js';
import {amount} from './format.js';

/** @typedef {import('./app.js').App} App */

const ROUND = 5;

/** "file:line" of the frame that was picked, or else of the one that is zoomed to or heads the chosen path. @param {App} app */
function chosenPlace(app) {
  const {model, state} = app;
  if (state.line) return state.line;
  const frame = state.zoom ? new CallTree(app, app.stacks(false), true).follow(state.zoom).frame
    : state.path && app.found ? model.framesOf(model.examples[Number(state.path)])[0] : -1;
  return frame >= 0 ? model.place(frame) : '';
}

/** A stack counts once for each line that it passes. @param {App} app @param {string} file */
function sumLines(app, file) {
  const {model, selection: {values}} = app;
  /** @type {Map<string, number>} */
  const sums = new Map();
  for (const stack of app.stacks(false)) {
    for (const place of new Set(Array.from(model.framesOf(stack), (frame) => model.place(frame)))) {
      if (place.startsWith(`${file}:`)) sums.set(place, (sums.get(place) ?? 0) + values[stack]);
    }
  }
  return sums;
}

/** @param {App} app */
export function drawSource(app) {
  const host = byId('source'), {sources} = app.model.data, {figure, isChange} = app.selection;
  const [, file = '', line = ''] = (sources && /^(.*):(\d+)$/s.exec(chosenPlace(app))) ?? [];
  const source = sources && Object.hasOwn(sources, file) ? sources[file] : undefined;
  host.hidden = !source;
  if (!source) return;
  const sums = sumLines(app, file);
  const numbers = Array.from({length: 2 * ROUND + 1}, (_, at) => Number(line) - ROUND + at).filter((number) => number in source.lines);
  host.replaceChildren(html('b', {}, `${file}:${line}`),
    source.is_newer ? html('span', {class: 'caution'}, ' The file is newer than the build, so its lines may have moved.') : '',
    ...numbers.map((number) => {
      const value = sums.get(`${file}:${number}`) ?? 0;
      return html('div', {class: `code${number === Number(line) ? ' chosen' : ''}`},
        html('span', {class: isChange ? ink(value) : ''}, value ? amount(figure, value, isChange) : ''),
        html('span', {class: 'faint'}, String(number)), html('span', {}, source.lines[number]));
    }));
}
