// The arithmetic behind the chart: a common axis, bands, interpolation and notable peaks.
import {bytes, durationUnit, roughly} from './format.js';
import {largest} from './selection.js';

/** @typedef {import('./model.js').Model} Model */
/** @typedef {import('./model.js').Point} Point */
/** @typedef {import('./model.js').Run} Run */
/**
 * @typedef {object} Track a run on the axis
 * @property {Run} run
 * @property {Point[]} points at least two
 * @property {number[]} xs
 * @property {number[]} momentXs
 */
/**
 * @typedef {object} Band
 * @property {number} path
 * @property {(number | undefined)[]} known its bytes at the points that say
 * @property {number[]} tops the stack's height with this band on it
 */

const BANDS = 8, PEAKS_A_SERIES = 3, SHARE_OF_A_WHOLE_PATH = 0.9;

/** Linear, and level beyond the ends. @param {number[]} xs @param {number[]} ys @param {number} x */
export function interpolate(xs, ys, x) {
  let low = 0, high = xs.length - 1;
  if (x >= xs[high]) return ys[high];
  if (x < xs[0]) return ys[0];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (xs[middle] <= x) low = middle; else high = middle;
  }
  return ys[low] + (ys[high] - ys[low]) * (x - xs[low]) / (xs[high] - xs[low]);
}

/** @param {number[]} xs @param {number} x */
export function nearest(xs, x) {
  return xs.reduce((best, each, at) => Math.abs(each - x) < Math.abs(xs[best] - x) ? at : best, 0);
}

/** @param {number[]} values */
export function highest(values) {
  return values.reduce((most, each) => Math.max(most, each), 0);
}

/** 1, 2 or 5 times a power of ten. @param {number} least */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @param {Run} run */
function lengthOf(run) {
  return highest(run.points.map((point) => point.time)) - run.points[0].time;
}

/** Whether the runs can share a clock. @param {Run[]} runs */
export function shareClock(runs) {
  return runs.every((run) => run.time_unit === runs[0].time_unit && lengthOf(run) > 0);
}

/** By time, unless the runs differ much in length. @param {Run[]} runs @param {string} wish */
export function isByTime(runs, wish) {
  const lengths = runs.map(lengthOf);
  return shareClock(runs) && (wish ? wish === 'time' : Math.max(...lengths) < 1.25 * Math.min(...lengths));
}

/** Otherwise each run is stretched from 0 to 100. @param {Run} run @param {boolean} byTime @returns {Track} */
export function trackOf(run, byTime) {
  const points = run.points.length > 1 ? run.points : [run.points[0], run.points[0]];
  const start = points[0].time, length = lengthOf(run);
  const place = (/** @type {number} */ time) => byTime ? time : length ? 100 * (time - start) / length : 100;
  let latest = -Infinity; // a file may go back in time; the axis does not
  const xs = points.map((point, at) => length ? latest = Math.max(latest, place(point.time)) : 100 * at / (points.length - 1));
  const momentXs = run.moments.map((moment, index) => xs[points.findIndex((point) => point.moment === index)] ??
    Math.max(xs[0], Math.min(xs[xs.length - 1], place(moment.time))));
  return {run, points, xs, momentXs};
}

/** @param {number} from @param {number} to @param {string} unit "%" if stretched @param {number} most */
export function axisTicks(from, to, unit, most) {
  const [size, name] = unit === 'ms' ? durationUnit(to) : [1, unit];
  const step = roundStep((to - from) / size / most) * size, ticks = [];
  for (let n = Math.ceil(from / step); n * step <= to && ticks.length <= most; n++) {
    const x = n * step, plain = Number((x / size).toPrecision(6));
    ticks.push({x, text: unit === 'ms' ? `${plain} ${name}` : unit === '%' ? `${plain}%` : unit === 'B' ? bytes(x) : roughly(x)});
  }
  return ticks;
}

/** Whether the run's own timeline says who held the heap. @param {Run} run */
export function hasShares(run) {
  return run.points.some((point) => point.shares?.length);
}

/**
 * The live bytes of some paths at each point; undefined where a point does not say.
 * @param {Model} model @param {Track} track @param {number[]} paths
 */
export function sizesAt(model, {run, points, xs, momentXs}, paths) {
  /** @type {(number | undefined)[][]} */
  const sizes = paths.map(() => points.map(() => undefined));
  if (hasShares(run)) {
    const rows = new Map(paths.map((path, row) => [path, sizes[row]]));
    points.forEach(({shares = [], live}, at) => {
      if (shares.length || !live) for (const row of sizes) row[at] = 0;
      for (let i = 0; i < shares.length; i += 2) {
        const row = rows.get(shares[i]);
        if (row) row[at] = (row[at] ?? 0) + shares[i + 1];
      }
    });
    // A point has only the largest stacks, so a path of very many is taken from the snapshots alone.
    const most = highestSizes(model, run);
    const short = [...paths.keys()].filter((row) => highest(sizes[row].map((size) => size ?? 0)) < SHARE_OF_A_WHOLE_PATH * most[paths[row]]);
    for (const row of short) sizes[row].fill(undefined);
    model.walk(run, (moment, all) => {
      const at = nearest(xs, momentXs[run.moments.indexOf(moment)]);
      for (const row of short) sizes[row][at] = Math.max(sizes[row][at] ?? 0, all[paths[row]]);
    });
  } else {
    model.walk(run, (moment, all) => points.forEach((point, at) => {
      if (run.moments[point.moment ?? -1] === moment) paths.forEach((path, row) => { sizes[row][at] = all[path]; });
    }));
  }
  return sizes;
}

/** The most that each path held in any snapshot. @param {Model} model @param {Run} run @param {Uint8Array} [counts] by stack @param {string} [key] */
export function highestSizes(model, run, counts, key) {
  const most = new Float64Array(model.data.path_count);
  model.walk(run, (_, sizes) => {
    for (let path = 0; path < most.length; path++) most[path] = Math.max(most[path], sizes[path]);
  }, counts, key);
  return most;
}

/** Between the points that say, a band keeps its share of the total. @param {Model} model @param {Track} track */
export function bandsOf(model, track) {
  const {run, points, xs} = track;
  const most = highestSizes(model, run);
  for (const {shares = []} of points) {
    /** @type {Map<number, number>} */
    const sums = new Map();
    for (let i = 0; i < shares.length; i += 2) sums.set(shares[i], (sums.get(shares[i]) ?? 0) + shares[i + 1]);
    sums.forEach((sum, path) => { most[path] = Math.max(most[path], sum); });
  }
  const paths = largest(most.map((size, path) => model.isAnonymous(path) ? 0 : size), BANDS);
  let tops = points.map(() => 0);
  return sizesAt(model, track, paths).map((known, row) => {
    const telling = points.map((_, at) => at).filter((at) => known[at] !== undefined && points[at].live > 0);
    const knownXs = telling.map((at) => xs[at]), shares = telling.map((at) => (known[at] ?? 0) / points[at].live);
    tops = tops.map((below, at) => Math.min(points[at].live,
      below + (known[at] ?? (telling.length && interpolate(knownXs, shares, xs[at]) * points[at].live))));
    return /** @type {Band} */ ({path: paths[row], known, tops});
  });
}

/**
 * A series' highest point, and other summits that stand clear of it by `least`.
 * @param {(number | undefined)[]} series @param {number} least
 */
export function notablePeaks(series, least) {
  /** @type {number[]} */
  const summits = [];
  const height = (/** @type {number} */ at) => series[at] ?? 0;
  let valley = 0, summit = -1;
  series.forEach((value, at) => {
    if (value === undefined) return;
    if (summit < 0 ? value >= valley + least : value > height(summit)) summit = at;
    if (summit >= 0 && value <= height(summit) - least) {
      summits.push(summit);
      [summit, valley] = [-1, value];
    }
    valley = Math.min(valley, value);
  });
  if (summit >= 0) summits.push(summit);
  return summits.sort((a, b) => height(b) - height(a)).slice(0, PEAKS_A_SERIES);
}

/** After minus before, wherever both runs exist. @param {Track[]} tracks */
export function differenceOf(tracks) {
  const from = Math.max(...tracks.map(({xs}) => xs[0])), to = Math.min(...tracks.map(({xs}) => xs[xs.length - 1]));
  const xs = tracks.flatMap((track) => track.xs).filter((x) => x >= from && x <= to).sort((a, b) => a - b);
  const [before, after] = tracks.map((track) => {
    const live = track.points.map((point) => point.live);
    return xs.map((x) => interpolate(track.xs, live, x));
  });
  return {xs, ys: after.map((value, at) => value - before[at])};
}

/**
 * Allocations a second over each stretch between points; for another tool's file, the heap's change.
 * @param {Track} track
 */
export function activityOf({points, xs}) {
  const isRate = points[0].blocks !== undefined, stretches = [];
  for (let at = 1, start = 0; at < points.length; at++) {
    const first = points[start], last = points[at], seconds = (last.time - first.time) / 1000;
    // A very short stretch, as next to the peak, would give a wild rate.
    if (isRate && (seconds <= 0 || xs[at] - xs[start] < (xs[xs.length - 1] - xs[0]) / 400)) continue;
    stretches.push({
      from: xs[start], to: xs[at],
      value: isRate ? ((last.blocks ?? 0) - (first.blocks ?? 0)) / seconds : last.live - first.live,
      bytes: ((last.bytes ?? 0) - (first.bytes ?? 0)) / seconds,
    });
    start = at;
  }
  return {isRate, stretches};
}
