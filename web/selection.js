// One figure of one snapshot, or its change between two.
import {peakOf} from './model.js';

/** @typedef {import('./model.js').Model} Model */
/** @typedef {import('./model.js').Moment} Moment */
/** @typedef {import('./model.js').Run} Run */

export class Selection {
  /** @param {Model} model @param {Moment | undefined} from @param {Moment} to @param {string} metric */
  constructor(model, from, to, metric) {
    this.model = model;
    this.from = from;
    this.to = to;
    this.isChange = Boolean(from);
    this.figures = model.data.figures.filter(({name}) => name in to.totals && (!from || name in from.totals));
    this.figure = this.figures.find(({name}) => name === metric) ?? this.figures[0] ?? model.data.figures[0];
    const partner = model.data.figures[this.figure.partner];
    /** The blocks for these bytes, or the reverse. */
    this.partner = partner !== this.figure && this.figures.includes(partner) ? partner : undefined;
    this.after = model.column(to, this.figure.name);
    this.values = this.column(this.figure.name);
    this.sampleBytes = Math.max(to.facts.sample_bytes ?? 0, from?.facts.sample_bytes ?? 0);
  }

  /** By stack. @param {string} key */
  column(key) {
    const after = this.model.column(this.to, key), before = this.from && this.model.column(this.from, key);
    return before ? after.map((value, stack) => value - before[stack]) : after;
  }

  /** Of the stacks that the filters let through. */
  shownTotal() {
    return this.values.reduce((sum, each) => sum + each, 0);
  }

  /** Whatever the filters left out. @param {string} [key] */
  total(key = this.figure.name) {
    return (this.to.totals[key] ?? 0) - (this.from?.totals[key] ?? 0);
  }

  /** For each path, the variance of its sampled live bytes, as report/analysis/estimate.c has it. */
  variances() {
    const {model, from, to} = this, sums = model.byPath(model.column(to, 'variance'));
    if (!from || !this.sampleBytes) return sums;
    const earlier = model.byPath(model.column(from, 'variance'));
    const came = model.byPath(this.column('allocated_bytes')), went = model.byPath(this.column('freed_bytes'));
    return sums.map((sum, path) => Math.min(sum + earlier[path],
      from.run === to.run ? this.sampleBytes * (Math.abs(came[path]) + Math.abs(went[path])) : Infinity));
  }

  /** Two standard deviations of the total; 0 unless this is sampled live bytes. */
  error() {
    if (!this.sampleBytes || this.figure.name !== 'live_bytes') return 0;
    return 2 * Math.sqrt(this.variances().reduce((sum, each) => sum + each, 0));
  }

  /** For each path: above 0 if one side may have had a part of it under massif's threshold. */
  doubts() {
    const {from, to, after, values} = this;
    return this.model.byPath(values.map((change, stack) => Number(Boolean(from && change) &&
      ((after[stack] === change && Boolean(from?.hidden_bytes)) || (!after[stack] && to.hidden_bytes > 0)))));
  }

  /**
   * The named paths that hold most, without changes that sampling could explain.
   * @param {number} limit @param {number} [direction] negative for those that shrank most
   */
  leaders(limit, direction = 1) {
    const sums = this.model.byPath(this.values), doubts = this.doubts();
    const variances = this.figure.name === 'live_bytes' ? this.variances() : sums.map(() => 0);
    const scores = sums.map((sum, path) => this.model.isAnonymous(path) ||
      (this.isChange && Math.abs(sum) <= 3 * Math.sqrt(variances[path])) ? 0 : sum * direction);
    return largest(scores, limit).map((path) =>
      ({path, value: sums[path], error: 2 * Math.sqrt(variances[path]), isDoubtful: doubts[path] > 0}));
  }
}

/** The places of the largest scores above 0, in order. @param {ArrayLike<number>} scores @param {number} limit */
export function largest(scores, limit) {
  /** @type {number[]} */
  const best = [];
  for (let at = 0; at < scores.length; at++) {
    if (scores[at] <= (best.length < limit ? 0 : scores[best[limit - 1]])) continue;
    let place = Math.min(best.length, limit - 1);
    for (; place && scores[best[place - 1]] < scores[at]; place--) best[place] = best[place - 1];
    best[place] = at;
  }
  return best;
}

/** The snapshots that best show what grew. @param {Run} run @returns {[Moment, Moment] | undefined} */
export function growthPair(run) {
  const series = run.moments.filter((moment) => moment.in_series);
  if (series.length < 2) return undefined;
  const first = series[0], last = series[series.length - 1], peak = peakOf(run);
  const live = (/** @type {Moment} */ moment) => moment.totals.live_bytes;
  // Massif's last snapshots are often of the program tidying up.
  const isTidied = !run.is_directory && peak !== first && live(last) - live(first) < (live(peak) - live(first)) / 2;
  return [first, isTidied ? peak : last];
}

/** What the page opens on. @param {Model} model @returns {[Moment | undefined, Moment]} */
export function opening({runs}) {
  if (runs.length === 2) return [peakOf(runs[0]), peakOf(runs[1])];
  return (runs[0].is_directory && growthPair(runs[0])) || [undefined, peakOf(runs[0])];
}

/** For each stack, whether a function, file or module contains the text. @param {Model} model @param {string} text */
export function search(model, text) {
  const wanted = text.toLowerCase(), {texts, frame_names: names, frame_places: places} = model.data;
  const found = texts.map((each) => each.toLowerCase().includes(wanted));
  const frames = names.map((name, frame) => found[name] || found[places[frame]]);
  const stacks = new Uint8Array(model.stackCount).map((_, stack) =>
    Number(model.framesOf(stack).some((frame) => frames[frame])));
  return {names: new Set(names.filter((_, frame) => frames[frame])), stacks};
}
