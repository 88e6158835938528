// Draws the heap over time: one run in bands, or two runs and their difference.
import {svg} from './dom.js';
import {bytes, roughly, time} from './format.js';
import {pathText} from './labels.js';
import {peakOf, titleOf} from './model.js';
import {activityOf, axisTicks, differenceOf, highest, notablePeaks, roundStep} from './series.js';

/** @typedef {import('./app.js').App} App */
/** @typedef {import('./series.js').Band} Band */
/** @typedef {import('./series.js').Track} Track */
/** @typedef {(value: number) => number} Scale */

export const RUN_COLOURS = ['var(--band1)', 'var(--band0)'];
const LEFT = 62, TOP = 18, STRIP = 44, DIFFERENCE_STRIP = 62, AXIS = 22, GAP = 12;
/** RSS gets an axis of its own when it would flatten the heap. */
const RSS_RATIO = 4;

export class Plot {
  /** @param {App} app @param {Track[]} tracks @param {Band[]} bands @param {boolean} byTime @param {number} width */
  constructor(app, tracks, bands, byTime, width) {
    this.app = app;
    this.tracks = tracks;
    const points = tracks.flatMap((track) => track.points), isPair = tracks.length > 1;
    this.heapTop = Math.max(1, highest(points.map((point) => point.live)));
    this.rssTop = highest(points.map((point) => point.rss ?? 0));
    this.hasRssAxis = this.rssTop > RSS_RATIO * this.heapTop;
    this.right = Math.max(LEFT + 50, width - (this.hasRssAxis ? LEFT : 14));
    this.floor = TOP + Math.max(130, Math.min(300, innerHeight * 0.27)) - (isPair ? 36 : 0);
    this.bottom = this.floor + GAP + STRIP + (isPair ? GAP + DIFFERENCE_STRIP : 0);
    this.from = Math.min(...tracks.map(({xs}) => xs[0]));
    this.to = Math.max(...tracks.map(({xs}) => xs[xs.length - 1]));
    /** @type {{x: number, y: number, lines: string[]}[]} */
    this.dots = [];
    this.node = svg('svg', {width, height: this.bottom + AXIS, role: 'img', 'aria-label': 'The heap over time'});
    this.drawSelection();
    this.y = this.drawAxis(this.hasRssAxis ? this.heapTop : Math.max(this.heapTop, this.rssTop), false);
    this.rssY = this.hasRssAxis ? this.drawAxis(this.rssTop, true) : this.y;
    this.drawTimeAxis(byTime ? tracks[0].run.time_unit : '%');
    if (isPair) this.drawPair(); else this.drawBands(bands);
    this.activities = tracks.map(activityOf);
    this.drawActivity();
    this.node.append(...this.node.querySelectorAll('.picked, .strip')); // above the areas
    tracks.forEach((track, side) => this.drawPeaks(track, isPair ? RUN_COLOURS[side] : 'var(--ink)'));
    for (const band of bands) this.drawBandPeaks(band);
  }

  /** @param {number} x on the axis */
  pixel(x) {
    return LEFT + (this.right - LEFT) * (x - this.from) / (this.to - this.from);
  }

  /** @param {number} pixel */
  place(pixel) {
    return this.from + (this.to - this.from) * Math.max(0, Math.min(1, (pixel - LEFT) / (this.right - LEFT)));
  }

  /** @param {keyof SVGElementTagNameMap} tag @param {import('./dom.js').Attributes} attributes @param {string} [text] */
  add(tag, attributes, text) {
    return this.node.appendChild(svg(tag, attributes, text));
  }

  /** @param {number} y @param {string} label */
  rule(y, label) {
    this.add('line', {class: 'grid', x1: LEFT, x2: this.right, y1: y, y2: y});
    this.add('text', {x: LEFT - 6, y: y + 4, 'text-anchor': 'end'}, label);
  }

  /** @param {number[]} xs @param {number[]} ys @param {Scale} scale */
  outline(xs, ys, scale) {
    return xs.map((x, at) => `${at ? 'L' : 'M'}${this.pixel(x).toFixed(1)} ${scale(ys[at]).toFixed(1)}`).join('');
  }

  /** @param {number[]} xs @param {number[]} ys @param {Scale} scale @param {string} style @param {string} [name] */
  area(xs, ys, scale, style, name) {
    if (xs.length) this.add('path', {class: name, style, d: `${this.outline(xs, ys, scale)}V${scale(0)}H${this.pixel(xs[0])}Z`});
  }

  /** @param {number} top @param {boolean} isRight @returns {Scale} */
  drawAxis(top, isRight) {
    const scale = (/** @type {number} */ value) => this.floor - (this.floor - TOP - 6) * value / top;
    for (let value = 0; value <= top; value += Math.max(1, roundStep(top / 5))) {
      const label = value ? bytes(value).replace('.0', '') : '0';
      if (isRight) this.add('text', {x: this.right + 6, y: scale(value) + 4}, label);
      else this.rule(scale(value), label);
    }
    return scale;
  }

  /** @param {string} unit */
  drawTimeAxis(unit) {
    const y = this.bottom + 16, name = {i: 'instructions', B: 'traffic', '%': 'of the run'}[unit];
    for (const {x, text} of axisTicks(this.from, this.to, unit, Math.max(2, (this.right - LEFT) / 90))) {
      const at = this.pixel(x), anchor = at < LEFT + 20 ? 'start' : at > this.right - 20 ? 'end' : 'middle';
      this.add('text', {x: at, y, 'text-anchor': anchor}, `${text}${name && anchor === 'start' ? ` ${name}` : ''}`);
    }
  }

  /** @param {Track} track @param {string} colour */
  drawCurves({xs, points}, colour) {
    const style = `stroke:${colour}`;
    this.add('path', {class: 'curve', style, d: this.outline(xs, points.map((point) => point.live), this.y)});
    const resident = points.map((_, at) => at).filter((at) => points[at].rss);
    if (!resident.length) return;
    this.add('path', {class: 'curve dashed rss', style,
      d: this.outline(resident.map((at) => xs[at]), resident.map((at) => points[at].rss ?? 0), this.rssY)});
  }

  /** @param {Band[]} bands */
  drawBands(bands) {
    const [track] = this.tracks;
    this.area(track.xs, track.points.map((point) => point.live), this.y, 'fill:var(--other)');
    for (const band of [...bands].reverse()) this.area(track.xs, band.tops, this.y, `fill:${this.app.colours.get(band.path)}`, 'band');
    this.drawCurves(track, 'var(--faint)');
  }

  drawPair() {
    this.tracks.forEach((track, side) => {
      this.area(track.xs, track.points.map((point) => point.live), this.y, `fill:${RUN_COLOURS[side]};opacity:.16`, 'run');
      this.drawCurves(track, RUN_COLOURS[side]);
    });
    const {xs, ys} = differenceOf(this.tracks);
    const scale = this.strip(this.floor + GAP, DIFFERENCE_STRIP, 'after minus before', ys, (value) => bytes(value, true));
    this.area(xs, ys.map((y) => Math.max(y, 0)), scale, 'fill:var(--grew);opacity:.6', 'difference');
    this.area(xs, ys.map((y) => Math.min(y, 0)), scale, 'fill:var(--shrank);opacity:.6', 'difference');
  }

  /**
   * A small chart's scale and its labels.
   * @param {number} top @param {number} height @param {string} title @param {number[]} values
   * @param {(value: number) => string} label @returns {Scale}
   */
  strip(top, height, title, values, label) {
    const high = highest(values), low = -highest(values.map((value) => -value));
    const inset = low ? 0 : 12; // for the title, where the bars would run through it
    const scale = (/** @type {number} */ value) => top + inset + (height - inset) * (high === low ? 1 : (high - value) / (high - low));
    this.rule(scale(0), '');
    this.add('text', {class: 'strip', x: LEFT + 4, y: top + (high >= -low ? 9 : height - 1)}, title);
    for (const value of [high, low]) {
      if (Math.abs(scale(value) - scale(0)) < 10) continue;
      this.add('text', {x: LEFT - 6, y: scale(value) + (value > 0 ? 9 : -1), 'text-anchor': 'end'}, label(value));
    }
    return scale;
  }

  drawActivity() {
    const isRate = this.activities.some((activity) => activity.isRate), top = this.bottom - STRIP;
    const shown = this.activities.map((activity) => activity.isRate === isRate ? activity.stretches : []);
    const scale = this.strip(top, STRIP, isRate ? 'allocations' : 'change between snapshots', shown.flat().map(({value}) => value),
      (value) => isRate ? `${roughly(value)}/s` : bytes(value, true));
    shown.forEach((stretches, side) => this.area(stretches.flatMap(({from, to}) => [from, to]),
      stretches.flatMap(({value}) => [value, value]), scale,
      `fill:${shown.length > 1 ? RUN_COLOURS[side] : 'var(--faint)'};opacity:.45`, 'activity'));
  }

  drawSelection() {
    const {from, to} = this.app.selection;
    /** @type {{x: number, title: string}[]} */
    const picked = [];
    for (const {run, momentXs} of this.tracks) {
      run.moments.forEach((moment, index) => {
        const x = this.pixel(momentXs[index]);
        this.add('path', {class: 'tick', d: `M${x} ${this.floor + 1}l3 5h-6z`});
        if (moment === from || moment === to) picked.push({x, title: titleOf(moment)});
      });
    }
    picked.sort((a, b) => a.x - b.x);
    const first = picked[0].x, last = picked[picked.length - 1].x, height = this.bottom - TOP;
    if (from?.run === to.run) this.add('rect', {class: 'span', x: first, width: last - first, y: TOP, height});
    for (const {x} of picked) this.add('line', {class: 'picked', x1: x, x2: x, y1: TOP - 2, y2: this.bottom});
    const isCrowded = last - first < 8 * picked.reduce((sum, {title}) => sum + title.length, 0);
    const flags = isCrowded ? [{x: (first + last) / 2, title: picked.map(({title}) => title).join('  ·  ')}] : picked;
    for (const {x, title} of flags) {
      const half = 3.6 * title.length;
      this.add('text', {class: 'flag', x: Math.max(half, Math.min(this.right - half, x)), y: TOP - 6, 'text-anchor': 'middle'}, title);
    }
  }

  /** @param {Track} track @param {number} at @param {number} y @param {string} colour @param {string[]} lines @param {number} [r] */
  dot(track, at, y, colour, lines, r = 3) {
    const x = this.pixel(track.xs[at]);
    if (this.dots.some((other) => Math.hypot(other.x - x, other.y - y) < 6)) return;
    this.add('circle', {class: 'dot', cx: x, cy: y, r, style: `fill:${colour}`, 'aria-label': lines[0]});
    this.dots.push({x, y, lines: [...lines, `at ${time(track.points[at].time, track.run.time_unit)}`]});
  }

  /** @param {Track} track @param {string} colour */
  drawPeaks(track, colour) {
    const live = track.points.map((point) => point.live), rss = track.points.map((point) => point.rss);
    const role = track.run.role && `${track.run.role}: `, top = highest(live);
    const marked = track.points.findIndex((point) => point.moment === track.run.peak);
    const peak = peakOf(track.run).totals.live_bytes === top && marked >= 0 ? marked : live.indexOf(top);
    this.dot(track, peak, this.y(top), colour, [`${role}peak heap ${bytes(top)}`], 4);
    for (const at of notablePeaks(live, this.heapTop / 8)) {
      this.dot(track, at, this.y(live[at]), colour, [`${role}heap ${bytes(live[at])}`]);
    }
    for (const at of this.rssTop ? notablePeaks(rss, this.rssTop / 8) : []) {
      this.dot(track, at, this.rssY(rss[at] ?? 0), colour, [`${role}RSS peaks at ${bytes(rss[at] ?? 0)}`]);
    }
  }

  /** @param {Band} band */
  drawBandPeaks({path, known, tops}) {
    for (const at of notablePeaks(known, this.heapTop / 30)) {
      // In the middle of the band, where it cannot be taken for its neighbour's.
      this.dot(this.tracks[0], at, this.y(tops[at] - (known[at] ?? 0) / 2), `color-mix(in srgb, ${this.app.colours.get(path)} 55%, black)`,
        [`peaks at ${bytes(known[at] ?? 0)}`, pathText(this.app.model, path)]);
    }
  }
}
