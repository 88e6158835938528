// The chart's legend, and what the pointer does on it: hover, click to pick one snapshot, drag for two.
import {byId, faint, hideTip, html, showTip, svg, swatch} from './dom.js';
import {basename, bytes, roughly, time} from './format.js';
import {pathLabel, pathText} from './labels.js';
import {titleOf} from './model.js';
import {Plot, RUN_COLOURS} from './plot.js';
import {bandsOf, hasShares, interpolate, isByTime, nearest, shareClock, trackOf} from './series.js';

/** @typedef {import('./app.js').App} App */
/** @typedef {import('./series.js').Track} Track */

const DRAG_PIXELS = 5, DOT_PIXELS = 7;

/** @param {string} colour @param {string} kind @param {string} text */
function lineEntry(colour, kind, text) {
  return html('li', {}, html('span', {class: `swatch line ${kind}`, style: `border-color:${colour}`}),
    html('span', {class: 'clip', title: text}, text));
}

/** @param {Track} track @param {number} x */
function momentNear(track, x) {
  return track.run.moments[nearest(track.momentXs, x)];
}

export class Timeline {
  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.host = byId('chart');
    this.bands = this.chooseBands();
    this.plot = this.draw();
    /** Where a drag began. @type {number | undefined} */
    this.anchor = undefined;
    this.cursor = svg('rect');
    this.host.addEventListener('pointerdown', (event) => {
      if (event.button) return;
      this.anchor = this.locate(event).x;
      this.host.setPointerCapture(event.pointerId);
    });
    this.host.addEventListener('pointermove', (event) => this.hover(event));
    this.host.addEventListener('pointerup', (event) => this.release(event));
    for (const name of ['pointerleave', 'pointercancel']) {
      this.host.addEventListener(name, () => {
        this.anchor = undefined;
        this.cursor.remove();
        hideTip();
      });
    }
  }

  /** For the app's model, which also gets their colours. @param {Map<number, string>} [kept] the colours that some paths had */
  chooseBands(kept = new Map()) {
    const {model, colours} = this.app;
    const bands = model.runs.length > 1 ? [] : bandsOf(model, trackOf(model.runs[0], isByTime(model.runs, '')));
    colours.clear();
    const taken = bands.map(({path}) => kept.get(path));
    const free = bands.map((_, index) => `var(--band${index})`).filter((colour) => !taken.includes(colour));
    bands.forEach(({path}, index) => colours.set(path, taken[index] ?? free.shift() ?? 'var(--other)'));
    return bands;
  }

  /** @returns {Plot} */
  draw() {
    const {model: {runs}, state} = this.app, byTime = isByTime(runs, state.axis);
    this.plot = new Plot(this.app, runs.map((run) => trackOf(run, byTime)), this.bands, byTime, this.host.clientWidth);
    this.host.replaceChildren(this.plot.node);
    this.drawLegend(byTime);
    return this.plot;
  }

  /** @param {boolean} byTime */
  drawLegend(byTime) {
    const {app, plot} = this, {runs} = app.model, isPair = runs.length > 1;
    const entries = isPair
      ? runs.map((run, side) => lineEntry(RUN_COLOURS[side], '', `${run.role}: ${basename(run.source)}`))
      : [...this.bands.map(({path}) => html('li', {}, swatch(app.colours.get(path)), pathLabel(app.model, path))),
        html('li', {}, swatch('var(--other)'), this.bands.length ? 'the rest of the heap' : 'the heap')];
    if (plot.rssTop) entries.push(lineEntry('var(--faint)', 'dashed', plot.hasRssAxis ? 'RSS (right axis)' : 'RSS'));
    if (isPair && shareClock(runs)) {
      entries.push(html('li', {class: 'advice'}, html('button',
        {id: 'axis', click: () => app.go({axis: byTime ? 'share' : 'time'})},
        byTime ? 'Stretch to the same length' : 'Align by time')));
    }
    entries.push(html('li', {class: 'advice faint'}, isPair
      ? 'Click for one snapshot (▴). Drag from one of before’s to one of after’s.'
      : 'Click for one snapshot (▴), drag for two.'));
    byId('legend').replaceChildren(...entries);
  }

  /** @param {PointerEvent} event */
  locate(event) {
    const box = this.host.getBoundingClientRect();
    return {x: event.clientX - box.left, y: event.clientY - box.top};
  }

  /** What letting go here would pick. @param {{x: number, y: number}} pointer */
  choice({x, y}) {
    const {plot, anchor = x} = this, {tracks} = plot;
    if (Math.abs(x - anchor) >= DRAG_PIXELS) {
      const ends = tracks.length > 1 ? [anchor, x] : [Math.min(anchor, x), Math.max(anchor, x)];
      const from = momentNear(tracks[0], plot.place(ends[0])), to = momentNear(tracks[tracks.length - 1], plot.place(ends[1]));
      return {from: from === to ? undefined : from, to};
    }
    const heights = tracks.map(({xs, points}) => plot.y(interpolate(xs, points.map((point) => point.live), plot.place(x))));
    return {from: undefined, to: momentNear(tracks[nearest(heights, y)], plot.place(x))};
  }

  /** @param {Track} track @param {number} side @param {{x: number, y: number}} pointer */
  describe(track, side, pointer) {
    const {plot} = this, x = plot.place(pointer.x), at = nearest(track.xs, x), point = track.points[at];
    const {isRate, stretches} = plot.activities[side], stretch = stretches.find(({to}) => to >= x);
    const band = pointer.y <= plot.floor ? this.bands.find(({tops}) => plot.y(tops[at]) <= pointer.y) : undefined;
    const size = band?.known[at], shares = point.shares ?? [];
    const isPartial = hasShares(track.run) && shares.reduce((sum, each, i) => sum + (i % 2) * each, 0) < point.live;
    return [
      `${track.run.role && `${track.run.role}: `}heap ${bytes(point.live)}${point.rss ? `, RSS ${bytes(point.rss)}` : ''}` +
        ` at ${time(point.time, track.run.time_unit)}`,
      isRate && stretch && faint(`${roughly(stretch.value)} allocations and ${bytes(stretch.bytes)} a second`),
      band && html('span', {}, swatch(this.app.colours.get(band.path)), ' ',
        size === undefined ? '(interpolated) ' : `${isPartial ? 'at least ' : ''}${bytes(size)} `, pathText(this.app.model, band.path)),
    ];
  }

  /** @param {PointerEvent} event */
  hover(event) {
    const {plot} = this, pointer = this.locate(event), {anchor = pointer.x} = this;
    const [left, right] = [anchor, pointer.x].map((x) => plot.pixel(plot.place(x))).sort((a, b) => a - b);
    this.cursor.remove();
    this.cursor = svg('rect', {class: right > left ? 'span' : 'tick', x: left, width: right - left || 0.6, y: 16, height: plot.bottom - 16});
    plot.node.append(this.cursor);
    const {from, to} = this.choice(pointer);
    const dot = plot.dots.find(({x, y}) => Math.hypot(x - pointer.x, y - pointer.y) <= DOT_PIXELS);
    showTip(event, from ? [`${titleOf(from)} to ${titleOf(to)}`, `heap ${bytes(to.totals.live_bytes - from.totals.live_bytes, true)}`]
      : [...dot?.lines ?? plot.tracks.flatMap((track, side) => this.describe(track, side, pointer)), faint(`click for ${titleOf(to)}`)]);
  }

  /** @param {PointerEvent} event */
  release(event) {
    if (this.anchor === undefined) return;
    const {from, to} = this.choice(this.locate(event));
    this.anchor = undefined;
    this.app.pick(from, to, {zoom: ''});
  }
}
