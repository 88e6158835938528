// What the user is looking at. It lives in the URL, so a link or a reload shows the same view.
import {Selection, onlyPath, opening, openingMetric, search} from './selection.js';

/** @typedef {import('./model.js').Model} Model */
/** @typedef {import('./model.js').Moment} Moment */

/** Each is empty by default. */
const FIELDS = /** @type {const} */ (['from', 'to', 'metric', 'view', 'root', 'zoom', 'search', 'path', 'line', 'open', 'sort', 'axis', 'theme']);
/** @typedef {Record<typeof FIELDS[number], string>} State */

function readState() {
  const given = new URLSearchParams(location.hash.slice(1));
  return /** @type {State} */ (Object.fromEntries(FIELDS.map((name) => [name, given.get(name) ?? ''])));
}

export class App {
  /** @param {Model} model @param {() => void} draw */
  constructor(model, draw) {
    this.model = model;
    this.draw = draw;
    this.state = readState();
    this.selection = this.select();
    this.found = this.find();
    /** The colours of the paths that the chart shows. @type {Map<number, string>} */
    this.colours = new Map();
    addEventListener('hashchange', () => this.go(readState(), false));
  }

  select() {
    const named = (/** @type {string} */ id) => this.model.moments.find((moment) => moment.id === id);
    const chosen = named(this.state.to);
    const [from, to] = chosen ? [named(this.state.from), chosen] : opening(this.model);
    return new Selection(this.model, from === to ? undefined : from, to, this.state.metric || (chosen ? '' : openingMetric(this.model)));
  }

  find() {
    const {model, state} = this;
    if (state.search) return search(model, state.search);
    return /^\d+$/.test(state.path) && Number(state.path) < model.data.path_count ? onlyPath(model, Number(state.path)) : undefined;
  }

  /** @param {Partial<State>} changes @param {boolean} [isStep] that Back undoes */
  go(changes, isStep = true) {
    const old = this.state, state = this.state = {...old, ...changes.search && {path: ''}, ...('zoom' in changes || 'path' in changes) && {line: ''}, ...changes};
    if (old.from !== state.from || old.to !== state.to || old.metric !== state.metric) this.selection = this.select();
    if (old.search !== state.search || old.path !== state.path) this.found = this.find();
    const hash = new URLSearchParams(Object.entries(state).filter(([, value]) => value));
    const isNew = FIELDS.some((name) => old[name] !== state[name]);
    history[isStep && isNew ? 'pushState' : 'replaceState'](null, '', `#${hash}`);
    this.draw();
  }

  /** @param {Moment | undefined} from @param {Moment} to @param {Partial<State>} [more] */
  pick(from, to, more) {
    this.go({from: from && from !== to ? from.id : '', to: to.id, ...more});
  }

  /** The stacks that count in the selection. @param {boolean} onlyFound by the search, if there is one */
  stacks(onlyFound) {
    const {values} = this.selection, found = onlyFound || this.state.path ? this.found?.stacks : undefined, stacks = [];
    for (let stack = 0; stack < values.length; stack++) if (values[stack] && (!found || found[stack])) stacks.push(stack);
    return stacks;
  }
}
