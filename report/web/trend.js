// Each path's course over the run, with its sizes and lifetimes in the selection.
import {html, ink, sortHeading, svg, swatch, tipped} from './dom.js';
import {amount, bytes, count, counted, duration} from './format.js';
import {holderLabel, pathLabel, verdictLabel} from './labels.js';
import {titleOf} from './model.js';
import {largest} from './selection.js';
import {highest, highestSizes, sizesAt, trackOf} from './series.js';

/** @typedef {import('./app.js').App} App */
/** @typedef {import('./model.js').Moment} Moment */
/** @typedef {import('./series.js').Track} Track */

const PAGE = 40, WIDTH = 120, HEIGHT = 22;
let limit = PAGE;

/** Live bytes by snapshot if there is a series, else along the timeline. @param {App} app @param {Track} track @param {number[]} paths */
function courses({model, found, selection: {isOfHolders}}, track, paths) {
  if (!track.run.verdicts && !isOfHolders) return {xs: track.xs, sizes: sizesAt(model, track, paths)};
  /** @type {(number | undefined)[][]} */
  const sizes = paths.map(() => []);
  model.walk(track.run, (moment, all) => paths.forEach((path, row) => {
    sizes[row][track.run.moments.indexOf(moment)] = moment.in_series ? all[path] : undefined;
  }), found?.stacks, isOfHolders ? 'held_bytes' : undefined);
  return {xs: track.momentXs, sizes};
}

/** A digit for each path. @param {App} app */
function verdictsOf({selection: {to: {run}, isOfHolders}}) {
  return isOfHolders ? run.holder_verdicts : run.verdicts;
}

/** @param {number[]} xs @param {(number | undefined)[]} sizes @param {number[]} picked on the axis @param {string} colour */
function sparkline(xs, sizes, picked, colour) {
  const top = highest(sizes.map((size) => size ?? 0)), x = (/** @type {number} */ at) => 1 + (WIDTH - 2) * at / 100;
  const points = xs.flatMap((at, i) => sizes[i] === undefined ? [] : [`${x(at)},${HEIGHT - 2 - (HEIGHT - 4) * (sizes[i] ?? 0) / (top || 1)}`]);
  const left = x(Math.min(...picked)), width = x(Math.max(...picked)) - left;
  return svg('svg', {class: 'spark', width: WIDTH, height: HEIGHT, ...tipped(() => [`live bytes, up to ${bytes(top)}`])},
    svg('rect', {class: width ? 'span' : 'tick', x: left, width: width || 0.7, height: HEIGHT}),
    svg('polyline', {class: 'curve', points: points.join(' '), style: `stroke:${colour}`}));
}

/** Histograms span the selection where it has them, as a peak does not; else the whole run. @param {App} app */
function histogramSpan({selection: {from, to}}) {
  const hasThem = (/** @type {Moment | undefined} */ moment) => moment && 'histogram' in moment.columns;
  if (!hasThem(to)) return {from: undefined, to: to.run.moments.filter(hasThem).pop()};
  return {from: from?.run === to.run && hasThem(from) ? from : undefined, to};
}

/** For each path, its count in each class. @param {App} app @param {Moment | undefined} from @param {Moment} to @param {number[]} paths */
function histograms({model}, from, to, paths) {
  const classes = model.data.bounds.length, rows = new Map(paths.map((path) => [path, Array(classes).fill(0)]));
  for (const moment of from ? [from, to] : [to]) {
    model.replay(moment.run, 'histogram', (at, change) => {
      const row = rows.get(Math.floor(at / classes));
      if (row) row[at % classes] += moment === to ? change : -change;
    }, (each) => each !== moment);
  }
  return paths.map((path) => /** @type {number[]} */ (rows.get(path)).map(Math.abs));
}

/** @param {number[]} counts @param {number[]} bounds @param {boolean} isSizes */
function histogram(counts, bounds, isSizes) {
  const top = highest(counts), step = (WIDTH - 24) / counts.length, text = isSizes ? bytes : duration;
  if (!top) return null;
  const lines = () => [isSizes ? 'allocations by size' : 'frees by lifetime', ...counts.map((each, at) => each > 0 &&
    `${count(each)} ${bounds[at] ? `${isSizes ? 'up to' : 'under'} ${text(bounds[at])}` : `over ${text(bounds[at - 1])}`}`)];
  return svg('svg', {class: 'histogram', width: WIDTH - 24, height: HEIGHT, ...tipped(lines)}, ...counts.map((each, at) => {
    const height = each ? 2 + (HEIGHT - 4) * each / top : 0.7;
    return svg('rect', {x: at * step, width: step - 1, y: HEIGHT - 1 - height, height,
      style: `fill:var(${!each ? '--other' : isSizes ? '--band0' : '--band2'})`});
  }));
}

/** Above 0 for each path that is listed. @param {App} app @param {Float64Array} values @param {Float64Array} most */
function scoresOf(app, values, most) {
  const {model, state: {sort}} = app, found = app.found && model.byPath(app.found.stacks);
  const key = sort.replace('-', ''), direction = sort.startsWith('-') ? -1 : 1;
  const scores = values.map((value, path) => {
    if ((!value && !most[path]) || (found && !found[path])) return NaN;
    // Within a verdict, by the logarithm of the size, which stays under 64.
    const rank = Math.log2(2 + Math.abs(value) + most[path] / 1e9) - 64 * Number(verdictsOf(app)[path] ?? 0);
    return direction * (key === 'value' ? value : key === 'highest' ? most[path] : rank);
  });
  const lowest = scores.reduce((least, score) => score < least ? score : least, 0);
  return scores.map((score) => Number.isNaN(score) ? 0 : score - lowest + 1);
}

/** @param {App} app @param {HTMLElement} host */
export function drawTrend(app, host) {
  const {model, selection} = app, {from, to, figure, isChange, isOfHolders} = selection, {run} = to, verdicts = verdictsOf(app), {bounds, size_classes: split} = model.data;
  const matching = app.found?.stacks, sum = (/** @type {Float64Array} */ column) => model.byPath(column.map((each, stack) => each * (matching?.[stack] ?? 1)));
  const values = sum(selection.values), most = highestSizes(model, run, matching, isOfHolders ? 'held_bytes' : undefined), doubts = selection.doubts();
  const variances = sum(selection.variance), isNoise = (/** @type {number} */ path) => selection.isNoise(values[path], variances[path]);
  const scores = scoresOf(app, values, most), paths = largest(scores, limit);
  const track = trackOf(run, false), {xs, sizes} = courses(app, track, paths);
  const picked = track.momentXs.filter((_, at) => run.moments[at] === from || run.moments[at] === to);
  const span = histogramSpan(app), counts = !isOfHolders && span.to && histograms(app, span.from, span.to, paths);
  const sizeClasses = 1 + highest((counts || []).flatMap((row) => row.slice(0, split).map((each, at) => each ? at : 7)));
  const rows = paths.map((path, row) => html('tr', {},
    verdicts && html('td', {class: 'left'}, verdictLabel(model.verdict(run, path, isOfHolders))),
    html('td', {}, sparkline(xs, sizes[row], picked, app.colours.get(path) ?? 'var(--faint)')),
    html('td', {class: isNoise(path) ? 'faint' : isChange ? ink(values[path]) : ''}, isNoise(path) && '~',
      amount(figure, values[path], isChange), doubts[path] > 0 && '?'),
    html('td', {}, bytes(most[path])),
    counts && html('td', {class: 'extra'}, histogram(counts[row].slice(0, sizeClasses), bounds, true)),
    counts && html('td', {class: 'extra'}, histogram(counts[row].slice(split), bounds.slice(split), false)),
    html('td', {class: 'left'}, swatch(app.colours.get(path)), ' ', (isOfHolders ? holderLabel : pathLabel)(model, path))));
  const {sort} = app.state, choose = (/** @type {string} */ key) => app.go({sort: key});
  const heading = (/** @type {string} */ title, width = WIDTH - 8, kind = 'left extra') => html('th', {class: kind, style: `width:${width}px`}, title);
  host.replaceChildren(html('table', {}, html('thead', {}, html('tr', {},
    verdicts && sortHeading('verdict', 'verdict', sort || 'verdict', choose, 'left'), heading('live bytes', WIDTH + 16, 'left'),
    sortHeading(isChange ? 'change' : 'selected', 'value', sort, choose), sortHeading(`highest ${run.role}`.trim(), 'highest', sort, choose),
    counts && heading('sizes'), counts && heading('lifetimes'), html('th', {class: 'wide'}, 'path'))), html('tbody', {}, ...rows)));
  const listed = new Set(paths), rest = values.filter((_, path) => scores[path] > 0 && !listed.has(path));
  if (rest.length) {
    host.append(html('p', {}, html('button', {id: 'more', click: () => { limit *= 3; app.draw(); }},
      `${counted(rest.length, 'other path')}: ${amount(figure, rest.reduce((total, each) => total + each, 0), isChange)}`)));
  }
  return (run.role && `The curves are of the run ${run.role}. `) + (verdicts ? 'Verdicts are of the whole run; a cache that is still warming grows too.' : 'Verdicts need three numbered snapshots.') +
    (counts && span.to ? ` Histograms count from ${span.from ? titleOf(span.from) : 'the start'} to ${titleOf(span.to)}.` : '');
}
