// Keeps a served page current. Frames and paths get new numbers each time, so the view is carried over by their names.
import {byId} from './dom.js';
import {Model} from './model.js';

/** @typedef {import('./app.js').App} App */

const PERIOD_MS = 3000, PATIENCE_MS = 30000;

/** @param {Model} model @param {number} frame */
function frameKey(model, frame) {
  return `${model.name(frame)}\n${model.place(frame)}`;
}

/** @param {Model} model @param {number} path */
function pathKey(model, path) {
  return Array.from(model.framesOf(model.examples[path]), (frame, level) => level ? model.name(frame) : frameKey(model, frame)).join('\n');
}

/** @param {Model} old @param {Model} model @param {import('./app.js').State} state */
function carryOver(old, model, {zoom, open, path}) {
  const frames = new Map(open ? model.data.frame_names.map((_, frame) => [frameKey(model, frame), frame]) : []);
  const wanted = /^\d+$/.test(path) && Number(path) < old.data.path_count && pathKey(old, Number(path));
  const found = wanted === false ? -1 : model.examples.findIndex((_, each) => pathKey(model, each) === wanted);
  return {
    zoom: zoom.replace(/\d+/g, (name) => String(model.data.texts.indexOf(old.data.texts[Number(name)]))),
    open: open.replace(/(?<![_\d])\d+/g, (frame) => String(frames.get(frameKey(old, Number(frame))) ?? model.data.frame_names.length)),
    path: found < 0 ? '' : String(found),
  };
}

/** The colours of the bands, by the new model's paths. @param {App} app @param {Model} model */
function carryColours({model: old, colours}, model) {
  const byKey = new Map([...colours].map(([path, colour]) => [pathKey(old, path), colour]));
  const firstNames = new Set([...colours.keys()].map((path) => old.name(old.framesOf(old.examples[path])[0])));
  /** @type {Map<number, string>} */
  const kept = new Map();
  model.examples.forEach((stack, path) => {
    const colour = firstNames.has(model.name(model.framesOf(stack)[0])) && byKey.get(pathKey(model, path));
    if (colour) kept.set(path, colour);
  });
  return kept;
}

/** Whether a redraw would take away what the user is reading. */
function isBeingRead() {
  return !byId('tip').hidden || getSelection()?.isCollapsed === false;
}

/**
 * @param {App} app @param {() => boolean} isBusy
 * @param {(colours: Map<number, string>) => void} adopt redraws what follows the model alone
 */
export function keepCurrent(app, isBusy, adopt) {
  let shown = byId('data').textContent, age = 0, isHeld = false;
  const update = async () => {
    const response = await fetch(location.pathname + location.search, {signal: AbortSignal.timeout(PATIENCE_MS)});
    if (!response.ok) throw new Error(await response.text());
    age = Number(response.headers.get('Age'));
    const text = new DOMParser().parseFromString(await response.text(), 'text/html').getElementById('data')?.textContent;
    if (!text) throw new Error('no traced process is running');
    isHeld = text !== shown && (isBusy() || isBeingRead());
    if (text === shown || isHeld) return;
    const model = new Model(JSON.parse(text)), carried = carryOver(app.model, model, app.state);
    const colours = carryColours(app, model), focused = document.activeElement?.id;
    shown = text;
    app.model = model;
    app.state = {...app.state, ...carried};
    app.selection = app.select();
    app.found = app.find();
    adopt(colours);
    app.go({}, false);
    if (focused) document.getElementById(focused)?.focus({preventScroll: true});
  };
  const describe = () => app.model.data.has_ended ? 'ended: this is its last state'
    : isHeld ? 'held while you read' : age < 5 ? 'live' : `live, as of ${age} s ago`;
  const status = byId('status'), tick = async () => {
    try {
      if (!document.hidden) await update();
      status.textContent = describe();
    } catch (error) {
      status.textContent = `not current: ${error instanceof TypeError || error instanceof DOMException ? 'the server does not answer' : /** @type {Error} */ (error).message}`;
    }
    status.className = status.textContent.startsWith('live') ? 'faint' : 'caution';
    setTimeout(tick, PERIOD_MS);
  };
  status.textContent = describe();
  setTimeout(tick, PERIOD_MS);
}
