// The cards that support the findings: the peak, what grew, what holds it, what is unreachable, and how RSS divides.
import {byId, faint, html, ink, swatch, tipped} from './dom.js';
import {bytes, count, counted, duration, percent} from './format.js';
import {holderLabel, pathLabel, verdictLabel} from './labels.js';
import {comparedOf, lastOf, peakOf, timeOf, titleOf} from './model.js';
import {Selection, growthPair, holderPair, openingMetric} from './selection.js';

/** @typedef {import('./app.js').App} App */
/** @typedef {import('./dom.js').Child} Child */
/** @typedef {import('./model.js').Moment} Moment */
/** @typedef {import('./model.js').Run} Run */

const ROWS = 4, MOST_PROCESSES = 200;
const PAGE_FIGURES = ['resident_bytes', 'copied_bytes'];
/** @type {Record<string, string>} */
const PART_COLOURS = {
  'live heap': 'var(--band0)', 'allocator slack': 'var(--band1)', 'direct mappings': 'var(--band2)',
  files: 'var(--band4)', stacks: 'var(--band5)', tracer: 'var(--band6)',
};

/** @param {string} id @param {string} title @param {Node} figure @param {string} about @param {Child[]} rest */
function card(id, title, figure, about, ...rest) {
  return html('article', {id, class: 'card'}, html('h2', {}, title), figure,
    about && html('p', {class: 'about', title: about}, about), ...rest);
}

/** @param {string} id @param {string} title @param {string} finding @param {string} about */
function quietCard(id, title, finding, about) {
  const node = card(id, title, html('div', {class: 'figure'}, finding), about);
  node.classList.add('quiet');
  return node;
}

/** A figure that selects what it shows. @param {App} app @param {Selection} shown @param {number} [value] */
function headline(app, shown, value = shown.shownTotal()) {
  const isWhole = value === shown.total(), error = isWhole ? shown.error() : 0;
  const before = shown.from?.totals[shown.figure.name];
  const filtered = value === shown.shownTotal() && shown.total() - value;
  const remark = filtered ? `and ${bytes(filtered, shown.isChange)} filtered out` : error ? `± ${bytes(error)}`
    : isWhole && before && shown.from?.run !== shown.to.run ? percent(value / before, true)
      : isWhole && shown.partner ? counted(shown.total(shown.partner.name), 'block', shown.isChange) : '';
  return html('button', {
    id: `figure-${shown.figure.name}-${shown.from?.id ?? ''}-${shown.to.id}`, class: `figure clip ${shown.isChange ? ink(value) : ''}`,
    click: () => app.pick(shown.from, shown.to, {metric: shown.figure.name, zoom: '', path: ''}),
  }, bytes(value, shown.isChange), ' ', html('small', {}, remark));
}

/** A path that selects what the card shows of it. @param {App} app @param {Selection} shown @param {number} path @param {number} rank */
function pathButton(app, shown, path, rank) {
  const label = (shown.isOfHolders ? holderLabel : pathLabel)(app.model, path);
  const choose = () => app.pick(shown.from, shown.to, {metric: shown.figure.name, zoom: '', search: '', path: String(path)});
  label.tabIndex = 0;
  label.id = `leader-${shown.figure.name}-${shown.from?.id ?? ''}-${shown.to.id}-${rank}`;
  label.setAttribute('role', 'button');
  label.addEventListener('click', choose);
  label.addEventListener('keydown', (event) => event.key === 'Enter' && choose());
  return label;
}

/** @param {App} app @param {Selection} shown @param {number} [direction] */
function leaderList(app, shown, direction) {
  const {model} = app, hasVerdicts = shown.from?.run === shown.to.run && !shown.isOfHolders && !PAGE_FIGURES.includes(shown.figure.name);
  return html('ul', {}, ...shown.leaders(ROWS, direction).map(({path, value, error, isDoubtful}, rank) => html('li', {},
    html('span', {class: `amount ${shown.isChange ? ink(value) : ''}`},
      bytes(value, shown.isChange), isDoubtful && '?', error > 0 && faint(` ± ${bytes(error)}`)),
    app.colours.size > 0 && !shown.isOfHolders && swatch(app.colours.get(path)), pathButton(app, shown, path, rank),
    hasVerdicts && verdictLabel(model.verdict(shown.to.run, path)))));
}

/** Above its peak snapshot if the source is one file of a longer run. @param {Run} run */
function highestLive(run) {
  return run.points.reduce((most, point) => Math.max(most, point.live), peakOf(run).totals.live_bytes);
}

/** @param {App} app @param {Run} run */
function peakCard(app, run) {
  const peak = peakOf(run), shown = new Selection(app.model, undefined, peak, 'live_bytes');
  const highest = highestLive(run), isLower = highest > peak.totals.live_bytes;
  const extra = (peak.facts.heap_extra_bytes ?? 0) + (peak.facts.rss_bytes ? 0 : peak.facts.stack_bytes ?? 0);
  if (run.has_marked_peak && (extra || isLower)) {
    const node = card('peak', 'Heap at massif’s peak', headline(app, shown),
      `at ${timeOf(peak)}, when heap, overhead and stacks together peaked at ${count(peak.totals.live_bytes + extra)} B${
        isLower ? `; the heap alone reached ${count(highest)} B` : ''}`, leaderList(app, shown));
    node.classList.add('wordy');
    return node;
  }
  return card('peak', isLower ? 'Largest snapshot' : 'Peak heap', headline(app, shown),
    `at ${timeOf(peak)}${isLower ? `; the heap reached ${bytes(highest)}` : ''}`, leaderList(app, shown));
}

/** @param {App} app @param {Run} run */
function growthCard(app, run) {
  const [from, to] = growthPair(run) ?? [undefined, run.moments[run.moments.length - 1]];
  if (!from && to === peakOf(run)) return quietCard('growth', 'What grew', 'One snapshot', 'It takes two to tell.');
  const shown = new Selection(app.model, from, to, openingMetric(app.model));
  const by = shown.figure.name === 'live_bytes' ? '' : `, by ${shown.figure.title} bytes`;
  const span = from && run.time_unit === 'ms' ? `, over ${duration(to.time - from.time)}` : '';
  const node = card('growth', from ? `What grew${by}` : `Live at ${titleOf(to)}`, headline(app, shown),
    from ? `${titleOf(from)} to ${titleOf(to)}${span}` : `at ${timeOf(to)}${to.ending && `, ${to.ending}`}`,
    leaderList(app, shown));
  node.classList.toggle('wide', Boolean(from));
  return node;
}

/** @param {Run} run @param {(moment: Moment) => boolean} test */
function lastWith(run, test) {
  return run.moments.filter(test).pop();
}

/** @param {App} app */
function leakCard(app) {
  const scans = app.model.runs.map((run) => lastWith(run, (moment) => 'unreachable_bytes' in moment.totals));
  const [to, from] = scans.filter(Boolean).reverse();
  if (!to) return quietCard('leaks', 'Unreachable', 'Not scanned', 'Use mtracer leaks PID, or mtracer run --leaks.');
  const lost = to.totals.unreachable_bytes;
  if (!to.totals.unreachable_blocks && !from?.totals.unreachable_blocks) {
    return quietCard('leaks', 'Unreachable', 'Nothing', `At ${titleOf(to)}, something points to every block.`);
  }
  const shown = new Selection(app.model, from, to, 'unreachable_bytes');
  return card('leaks', 'Unreachable', headline(app, shown),
    from ? `${bytes(from.totals.unreachable_bytes)} before, ${bytes(lost)} after`
      : `at ${titleOf(to)}${to.totals.indirectly_lost_bytes ? `; ${bytes(to.totals.indirectly_lost_bytes)} indirectly lost` : ''}`,
    leaderList(app, shown, shown.total() < 0 ? -1 : 1));
}

/** @param {App} app */
function holderCards(app) {
  const [from, to] = holderPair(app.model) ?? [];
  if (!to) return [];
  const shown = new Selection(app.model, from, to, 'held_bytes'), hasShrunk = shown.total() < 0;
  const node = card('holders', !from ? 'What holds the heap' : hasShrunk ? 'What let go' : 'What holds the growth', headline(app, shown),
    from ? `${titleOf(from)} to ${titleOf(to)}` : `at ${titleOf(to)}`, leaderList(app, shown, hasShrunk ? -1 : 1));
  node.classList.add('wide');
  return [node];
}

/** They are no part of malloc's heap, so no other card would show them. @param {App} app @param {Run} run */
function namedHeapCards(app, run) {
  const size = (/** @type {Moment} */ moment) => moment.totals.named_heap_bytes ?? 0;
  const most = run.moments.reduce((best, moment) => size(moment) > size(best) ? moment : best);
  if (!size(most)) return [];
  const shown = new Selection(app.model, undefined, most, 'named_heap_bytes');
  return [card('named', 'Named heaps', headline(app, shown), `at ${titleOf(most)}`, leaderList(app, shown))];
}

/** @param {import('./model.js').Process} process */
function describeProcess(process) {
  const figures = {
    'own blocks': process.own_bytes, private: process.private_bytes, proportional: process.proportional_bytes,
    'direct mappings': process.mapped_bytes,
  };
  const known = Object.entries(figures).flatMap(([name, size]) => size === undefined ? [] : [`${name} ${bytes(size)}`]);
  return `${process.command}: ${known.join(', ')}`;
}

/** @param {Run} run @param {import('./model.js').Model} model */
function processCards({processes = []}, model) {
  if (processes.length < 2) return [];
  const running = processes.filter((each) => !each.ended), current = running.length ? running : processes;
  const growing = current.filter(({verdict}) => verdict === 'growing').length, ended = processes.filter((each) => each.ended).length;
  const tally = [growing && `${growing} growing`, ended && `${ended} ended`].filter(Boolean).join(', ');
  const listed = [...new Set([processes[0], ...current, ...processes])].slice(0, MOST_PROCESSES);
  const node = card('processes', 'Processes', html('div', {class: 'figure clip'}, count(processes.length), ' ', html('small', {}, tally)),
    'by their own memory, lately', html('ul', {}, ...listed.map((each) => html('li', {},
      html('span', {class: `amount ${ink(each.bytes_per_second)}`}, `${bytes(Math.round(each.bytes_per_second), true)}/s`),
      html('span', {class: 'clip', title: describeProcess(each)},
        model.hasPageOf(each.pid) ? html('a', {id: `process-${each.pid}`, href: `?pid=${each.pid}`}, String(each.pid)) : String(each.pid), ' ',
        faint(`${each.ended ? '(ended) ' : ''}${each.command}`)), verdictLabel(each.verdict)))));
  return [node];
}

/** A family's processes share pages, so their RSS would add up to too much. @param {Run} run */
function familyMemoryCards(run) {
  const [from, to] = growthPair(run) ?? [undefined, lastOf(run)];
  if (!('proportional_bytes' in to.facts)) return [];
  /** @type {[string, (moment: Moment) => number | undefined][]} */
  const figures = [
    ['private', ({facts}) => facts['memory.private_bytes']], ['direct mappings', ({totals}) => totals.mapped_bytes],
    ['copied since a fork', ({totals}) => totals.copied_bytes], ['swap', ({facts}) => facts.swap_bytes],
  ];
  const change = (/** @type {(moment: Moment) => number | undefined} */ of) => from ? (of(to) ?? 0) - (of(from) ?? 0) : 0;
  return [card('shares', 'Proportional memory',
    html('div', {class: 'figure clip'}, bytes(to.facts.proportional_bytes), ' ',
      html('small', {}, from && bytes(change(({facts}) => facts.proportional_bytes), true))),
    from ? `${titleOf(from)} to ${titleOf(to)}` : `at ${titleOf(to)}`,
    html('ul', {}, ...figures.filter(([, of]) => of(to)).map(([name, of]) => html('li', {},
      html('span', {class: 'amount'}, bytes(of(to) ?? 0)), html('span', {class: 'clip'}, name),
      from && html('span', {class: ink(change(of))}, bytes(change(of), true))))))];
}

/** @param {Moment} peak */
function undividedCard({facts}) {
  const known = [['allocator overhead', facts.heap_extra_bytes], ['stacks', facts.stack_bytes]]
    .filter(([, size]) => size).map(([name, size]) => `${name} ${bytes(Number(size))}`);
  return quietCard('memory', 'Resident memory', facts.rss_bytes ? bytes(facts.rss_bytes) : 'Not recorded',
    known.length ? `At the peak: ${known.join(', ')}.` : 'No snapshot here divides RSS.');
}

/** It follows the selection, as far as that divides RSS. @param {App} app */
function memoryCard({model, selection}) {
  const isDivided = (/** @type {Moment} */ moment) => 'live heap' in moment.parts;
  const divided = (/** @type {Moment} */ moment) => isDivided(moment) ? moment
    : lastWith(moment.run, (each) => isDivided(each) && each.in_series) ?? lastWith(moment.run, isDivided);
  const to = divided(selection.to), earlier = selection.from && divided(selection.from);
  if (!to) return undividedCard(peakOf(model.runs[model.runs.length - 1]));
  const from = earlier === to ? undefined : earlier, parts = Object.entries(to.parts).filter(([, size]) => size > 0);
  const change = (/** @type {string} */ name) => to.parts[name] - (from?.parts[name] ?? 0);
  const colour = (/** @type {string} */ name) => PART_COLOURS[name] ?? 'var(--other)';
  const everything = () => parts.map(([name, size]) => `${name} ${bytes(size)}${from ? ` (${bytes(change(name), true)})` : ''}`);
  const listed = [...parts].sort(([a], [b]) => Math.abs(change(b)) - Math.abs(change(a))).slice(0, ROWS)
    .sort(([, a], [, b]) => b - a);
  return card('memory', 'Resident memory',
    html('div', {class: 'figure clip'}, bytes(to.facts.rss_bytes), ' ', html('small', {},
      from && bytes(to.facts.rss_bytes - from.facts.rss_bytes, true))),
    from ? `${titleOf(from)} to ${titleOf(to)}` : `at ${titleOf(to)}`,
    html('div', {class: 'parts',  ...tipped(everything)},
      ...parts.map(([name, size]) => html('span', {style: `flex:${size / to.facts.rss_bytes};background:${colour(name)}`}))),
    html('ul', {}, ...listed.map(([name, size]) => html('li', {}, html('span', {class: 'amount'}, bytes(size)),
      swatch(colour(name)), html('span', {class: 'clip'}, name),
      from && html('span', {class: ink(change(name))}, bytes(change(name), true))))));
}

/** @param {App} app @param {Run} before @param {Run} after */
function peaksCard(app, before, after) {
  const shown = new Selection(app.model, peakOf(before), peakOf(after), 'live_bytes');
  const [was, now] = [before, after].map((run) => peakOf(run).totals.live_bytes);
  const [wasTop, nowTop] = [before, after].map(highestLive), arePeaks = wasTop === was && nowTop === now;
  return card('peak', `${arePeaks ? 'Peak heap' : 'Largest snapshots'}, after minus before`, headline(app, shown),
    arePeaks ? `${bytes(was)} before, ${bytes(now)} after` : `the heap reached ${bytes(wasTop)} before, ${bytes(nowTop)} after`,
    leaderList(app, shown, now <= was ? -1 : 1));
}

/** The ends lead, as in `mtracer diff`: two peaks may be of different phases. @param {App} app @param {Run} before @param {Run} after */
function comparisonCards(app, before, after) {
  const from = comparedOf(before), to = comparedOf(after), shown = new Selection(app.model, from, to, 'live_bytes');
  const [was, now] = [from, to].map(({totals}) => totals.live_bytes), direction = now <= was ? -1 : 1;
  const cards = [peaksCard(app, before, after)], where = to.is_compared ? `snapshot ${to.name}` : 'the end';
  if (from !== peakOf(before) || to !== peakOf(after)) {
    cards.unshift(card('change', `At ${where}, after minus before`, headline(app, shown),
      `${bytes(was)} before, ${bytes(now)} after${to.is_compared ? '; their exits hardly differ' : ''}`, leaderList(app, shown, direction)));
  }
  cards[0].classList.add('wide');
  const title = direction < 0 ? 'What grew' : 'What shrank';
  const against = app.model.byPath(shown.values).reduce((sum, change) => sum + (change * direction < 0 ? change : 0), 0);
  return [...cards, shown.leaders(1, -direction).length
    ? card('growth', title, headline(app, shown, against), to.is_compared ? `at ${where}` : 'between the two ends', leaderList(app, shown, -direction))
    : quietCard('growth', title, 'Nothing', 'No path went the other way.')];
}

/** Returns what redraws the part that follows the selection. @param {App} app */
export function drawAnswers(app) {
  const [first, second] = app.model.runs;
  const leading = second ? comparisonCards(app, first, second) : [peakCard(app, first), growthCard(app, first)];
  const processes = processCards(second ?? first, app.model);
  // A family's sum has no scan.
  byId('answers').replaceChildren(...leading, ...processes, ...holderCards(app), ...namedHeapCards(app, second ?? first),
    ...processes.length ? familyMemoryCards(second ?? first) : [leakCard(app), memoryCard(app)]);
  return () => document.getElementById('memory')?.replaceWith(memoryCard(app));
}
