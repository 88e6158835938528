// The controls above the views, and the keys that stand for them.
import {byId, html} from './dom.js';
import {bytes} from './format.js';
import {peakOf, titleOf} from './model.js';

/** @typedef {import('./app.js').App} App */

export const VIEWS = {flame: 'Flame graph', tree: 'Tree', graph: 'Call graph', trend: 'Trend'};

/** @param {App} app */
export function currentView({state}) {
  return /** @type {keyof VIEWS} */ (Object.hasOwn(VIEWS, state.view) ? state.view : 'flame');
}

/** @param {HTMLSelectElement} select @param {string[][]} options a value and a text each @param {string} chosen */
function fill(select, options, chosen) {
  select.replaceChildren(...options.map(([value, text]) => html('option', {value}, text)));
  select.value = chosen;
}

/** @param {App} app */
function toggleTheme(app) {
  app.go({theme: document.documentElement.dataset.theme === 'dark' ? 'light' : 'dark'}, false);
}

/** @param {App} app @param {number} step @param {boolean} movesStart */
function move(app, step, movesStart) {
  const {moments} = app.model, {from, to} = app.selection;
  const next = moments[moments.indexOf(movesStart ? from ?? to : to) + step];
  if (next) app.pick(movesStart ? next : from, movesStart ? to : next);
}

function showHelp() {
  /** @type {HTMLDialogElement} */ (byId('help')).showModal();
}

/** @param {App} app @param {KeyboardEvent} event */
function press(app, event) {
  const {target, key} = event, isTyping = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
  if (isTyping && key !== 'Escape') return;
  const view = Object.keys(VIEWS)[Number(key) - 1];
  const action = view ? () => app.go({view, sort: ''}) : {
    ArrowLeft: () => move(app, -1, event.shiftKey),
    ArrowRight: () => move(app, 1, event.shiftKey),
    Escape: () => { byId('search').blur(); app.go({zoom: '', search: '', path: ''}); },
    p: () => app.pick(undefined, peakOf(app.selection.to.run)),
    d: () => app.go({root: app.state.root === 'main' ? '' : 'main', zoom: ''}),
    t: () => toggleTheme(app),
    '/': () => byId('search').focus(),
    '?': showHelp,
  }[key];
  if (!action) return;
  event.preventDefault();
  action();
}

/** Returns what brings the controls up to date. @param {App} app */
export function drawToolbar(app) {
  const named = (/** @type {HTMLSelectElement} */ select) => app.model.moments.find(({id}) => id === select.value);
  const pick = () => app.pick(named(from), named(to) ?? app.selection.to);
  const from = html('select', {id: 'from', 'aria-label': 'Compare with', change: pick});
  const to = html('select', {id: 'to', 'aria-label': 'Snapshot', change: pick});
  const metric = html('select', {id: 'metric', 'aria-label': 'Figure'});
  const root = html('select', {id: 'root', 'aria-label': 'Direction'});
  const search = html('input', {id: 'search', type: 'search', placeholder: 'Search  /', 'aria-label': 'Search'});
  metric.addEventListener('change', () => app.go({metric: metric.value}));
  root.addEventListener('change', () => app.go({root: root.value, zoom: ''}));
  search.addEventListener('input', () => app.go({search: search.value}, !app.state.search));
  const tabs = Object.entries(VIEWS).map(([view, title]) =>
    html('button', {id: `tab-${view}`, role: 'tab', click: () => app.go({view, sort: ''})}, title));
  byId('toolbar').append(html('span', {role: 'tablist'}, ...tabs), from, '→', to, metric, root, search);
  byId('theme').addEventListener('click', () => toggleTheme(app));
  byId('keys').addEventListener('click', showHelp);
  addEventListener('keydown', (event) => press(app, event));
  return () => {
    const snapshots = app.model.moments.map((moment) => [moment.id, `${titleOf(moment)}, ${bytes(moment.totals.live_bytes ?? 0)}`]);
    const {selection, state} = app;
    for (const tab of tabs) tab.setAttribute('aria-selected', String(tab.id === `tab-${currentView(app)}`));
    fill(from, [['', 'no comparison'], ...snapshots], selection.from?.id ?? '');
    fill(to, snapshots, selection.to.id);
    fill(metric, selection.figures.map(({name}) => [name, name.replace(/^held_(.*)/, 'live $1 by holder').replaceAll('_', ' ')]),
      selection.figure.name);
    const [inner, outer] = selection.isOfHolders ? ['the roots', 'the blocks'] : ['the allocator', 'main'];
    fill(root, [['', `from ${inner}`], ['main', `from ${outer}`]], state.root === 'main' ? 'main' : '');
    root.disabled = currentView(app) === 'trend';
    if (search.value !== state.search) search.value = state.search;
  };
}
