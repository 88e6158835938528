// One figure of one snapshot, or its change between two.
import {comparedOf, peakOf} from './model.js';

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
    /** Its stacks are holders' paths, root first. */
    this.isOfHolders = this.figure.name.startsWith('held_');
    this.after = model.column(to, this.figure.name);
    this.values = this.column(this.figure.name);
    this.sampleBytes = Math.max(to.facts.sample_bytes ?? 0, from?.facts.sample_bytes ?? 0);
    /** By stack; zeros unless the figure is an estimate. */
    this.variance = this.estimateVariance();
    /** The figure that was asked for, if these snapshots lack it. */
    this.missing = model.data.figures.find((each) => each.name === metric && each !== this.figure);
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

  /** As report/analysis/estimate.c has it. */
  estimateVariance() {
    const {model, from, to, figure, values, sampleBytes} = this, [kind] = figure.name.split('_');
    if (!sampleBytes || !['live', 'allocated', 'freed'].includes(kind)) return new Float64Array(values.length);
    const sizes = this.column(`${kind}_bytes`), now = model.column(to, 'variance'), earlier = from && model.column(from, 'variance');
    const came = this.column('allocated_bytes'), went = this.column('freed_bytes');
    const other = from && from.run !== to.run ? model.column(from, `${kind}_bytes`) : undefined;
    return values.map((value, stack) => {
      // Samples that are live on both sides cancel: only those that came or went count.
      const most = earlier && !other ? sampleBytes * (Math.abs(came[stack]) + Math.abs(went[stack])) : Infinity;
      const ofBytes = kind === 'live' ? Math.min(now[stack] + (earlier?.[stack] ?? 0), most)
        : sampleBytes * (Math.abs(sizes[stack]) + 2 * (other?.[stack] ?? 0));
      return ofBytes * (figure.is_bytes ? 1 : sizes[stack] && (value / sizes[stack]) ** 2);
    });
  }

  /** Two standard deviations of the total; 0 unless this is an estimate of bytes. */
  error() {
    return this.figure.is_bytes ? 2 * Math.sqrt(this.variance.reduce((sum, each) => sum + each, 0)) : 0;
  }

  /** Whether sampling could explain that change. @param {number} value @param {number} variance */
  isNoise(value, variance) {
    return this.isChange && variance > 0 && Math.abs(value) <= 3 * Math.sqrt(variance);
  }

  /** @param {{value: number, stacks: number[]}} branch */
  isNoiseAt({value, stacks}) {
    return this.sampleBytes > 0 && this.isNoise(value, stacks.reduce((sum, stack) => sum + this.variance[stack], 0));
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
    const variances = this.model.byPath(this.variance);
    const scores = sums.map((sum, path) => this.model.isAnonymous(path) || this.isNoise(sum, variances[path]) ? 0 : sum * direction);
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
  if (run.lead && run.lead.metric !== 'live_bytes') return [run.moments[run.lead.from], run.moments[run.lead.to]];
  const series = run.moments.filter((moment) => moment.in_series);
  if (series.length < 2) return undefined;
  const first = series[0], last = series[series.length - 1], peak = peakOf(run);
  const live = (/** @type {Moment} */ moment) => moment.totals.live_bytes;
  // Massif's last snapshots are often of the program tidying up.
  const isTidied = !run.is_directory && peak !== first && live(last) - live(first) < (live(peak) - live(first)) / 2;
  return [first, isTidied ? peak : last];
}

/**
 * The scans that best show what holds the growth; or the only one.
 * @param {Model} model @returns {[Moment | undefined, Moment] | undefined}
 */
export function holderPair({runs}) {
  const scans = runs.map((run) => {
    const all = run.moments.filter((moment) => 'held_bytes' in moment.totals), series = all.filter((moment) => moment.in_series);
    return series.length ? series : all;
  });
  const later = scans[scans.length - 1], to = later[later.length - 1], from = runs.length > 1 ? scans[0][scans[0].length - 1] : later[0];
  return to && [from === to ? undefined : from, to];
}

/** What the page opens on. @param {Model} model @returns {[Moment | undefined, Moment]} */
export function opening({runs}) {
  if (runs.length === 2) return [comparedOf(runs[0]), comparedOf(runs[1])];
  return (runs[0].is_directory && growthPair(runs[0])) || [undefined, peakOf(runs[0])];
}

/** The figure that the page opens on. @param {Model} model */
export function openingMetric({runs}) {
  return (runs.length === 1 && runs[0].lead?.metric) || 'live_bytes';
}

/** The stacks of one path, and its functions. @param {Model} model @param {number} path */
export function onlyPath(model, path) {
  const names = Array.from(model.framesOf(model.examples[path]), (frame) => model.data.frame_names[frame]);
  return {names: new Set(names), stacks: Uint8Array.from(model.data.stack_paths, (each) => Number(each === path))};
}

/**
 * For each stack, whether a function, file or module contains the text. In quotes, it is a function's whole name.
 * @param {Model} model @param {string} text
 */
export function search(model, text) {
  const wanted = text.toLowerCase(), {texts, frame_names: names, frame_places: places} = model.data;
  const whole = /^"(.+)"$/s.exec(text)?.[1];
  const found = texts.map((each) => whole ? each === whole : each.toLowerCase().includes(wanted));
  const frames = names.map((name, frame) => found[name] || found[places[frame]]);
  // A holder's path has a frame for each step, and people write a variable with its members.
  const members = whole ? [] : wanted.split(/(?=[.+[])/).slice(1);
  const spells = (/** @type {Uint32Array} */ steps) => Array.from(steps, (frame) => texts[names[frame]]).join('').toLowerCase().includes(wanted);
  const stacks = new Uint8Array(model.stackCount).map((_, stack) => {
    const own = model.framesOf(stack);
    if (own.some((frame) => frames[frame])) return 1;
    return Number(members.length > 0 && spells(own));
  });
  const steps = names.filter((name) => members.includes(texts[name].toLowerCase()));
  return {names: new Set([...steps, ...names.filter((_, frame) => frames[frame])]), stacks};
}
