// The call graph of the functions that matter most. A click keeps only the stacks through one.
import {faint, ink, svg, tipped} from './dom.js';
import {amount, count, percent} from './format.js';
import {arrange, vertex} from './layers.js';
import {largest} from './selection.js';

/** @typedef {import('./app.js').App} App */
/** @typedef {{caller: number, callee: number, value: number, variance: number, weight: number, isDirect: boolean}} Call */

const MOST_FUNCTIONS = 26, MOST_OWNERS = 8, MOST_CALLS = 36, LEAST_SHARE = 0.005, CHAIN_DISCOUNT = 20;
const LAYER = 62, HEIGHT = 36, LONGEST_NAME = 30;

/** By function: its figure with and without what it calls. @param {App} app @param {number[]} stacks */
function sumFunctions({model, selection: {values, variance}}, stacks) {
  const names = model.data.frame_names, size = model.data.texts.length, lastStack = new Int32Array(size).fill(-1);
  const total = new Float64Array(size), weight = new Float64Array(size), own = new Float64Array(size), variances = new Float64Array(size);
  for (const stack of stacks) {
    let isFirst = true;
    for (const frame of model.framesOf(stack)) {
      const name = names[frame];
      if (model.hiddenFrames.has(frame) || lastStack[name] === stack) continue; // recursion counts once
      lastStack[name] = stack;
      total[name] += values[stack];
      variances[name] += variance[stack];
      weight[name] += Math.abs(values[stack]);
      own[name] += isFirst ? values[stack] : 0;
      isFirst = false;
    }
  }
  return {total, weight, own, variances};
}

/**
 * Weights, but far less for a function that only passes calls along a chain.
 * @param {App} app @param {number[]} stacks @param {Float64Array} weight
 */
function interestOf({model}, stacks, weight) {
  const names = model.data.frame_names, interest = weight.map((each) => each / CHAIN_DISCOUNT);
  for (const stack of stacks) {
    const frames = model.framesOf(stack);
    for (let level = 1; level < frames.length; level++) {
      const callee = names[frames[level - 1]], caller = names[frames[level]];
      const isJunction = Math.abs(weight[caller] - weight[callee]) > weight[caller] / 10;
      if (weight[caller] && weight[callee] && (level <= 2 || isJunction)) [interest[callee], interest[caller]] = [weight[callee], weight[caller]];
    }
  }
  return interest;
}

/** Heaviest first. @param {App} app @param {number[]} stacks @param {number[]} shown names @param {number} least */
function sumCalls({model, selection: {values, variance}}, stacks, shown, least) {
  const places = new Int8Array(model.data.texts.length).fill(-1);
  shown.forEach((name, place) => { places[name] = place; });
  /** @type {Map<number, Call & {lastStack: number}>} */
  const calls = new Map();
  for (const stack of stacks) {
    let callee = -1, isDirect = true;
    for (const frame of model.framesOf(stack)) {
      const caller = places[model.data.frame_names[frame]];
      if (caller >= 0 && callee >= 0 && caller !== callee) {
        const key = caller * shown.length + callee;
        const call = calls.get(key) ?? {caller, callee, value: 0, variance: 0, weight: 0, isDirect: false, lastStack: -1};
        calls.set(key, call);
        call.value += call.lastStack === stack ? 0 : values[stack];
        call.weight += call.lastStack === stack ? 0 : Math.abs(values[stack]);
        call.variance += call.lastStack === stack ? 0 : variance[stack];
        call.isDirect ||= isDirect;
        call.lastStack = stack;
      }
      isDirect = caller >= 0;
      callee = isDirect ? caller : callee;
    }
  }
  const ranked = [...calls.values()].sort((a, b) => b.weight - a.weight);
  return ranked.filter((call, rank) =>
    (rank < MOST_CALLS && call.weight >= least) || ranked.find(({callee}) => callee === call.callee) === call);
}

/** @param {import('./layers.js').Vertex[]} route @param {boolean} isDownward */
function edgeShape(route, isDownward) {
  const top = (/** @type {number} */ at) => route[at].layer * LAYER + 2, last = route.length - 1;
  let curve = `M${route[0].x} ${top(0) + HEIGHT}`;
  for (let at = 1; at <= last; at++) {
    const middle = top(at) - (LAYER - HEIGHT) / 2;
    curve += `C${route[at - 1].x} ${middle} ${route[at].x} ${middle - 4} ${route[at].x} ${top(at) - 4}${at < last ? `v${HEIGHT + 4}` : ''}`;
  }
  return {curve, head: isDownward ? `M${route[last].x} ${top(last)}l-5 -7h10z` : `M${route[0].x} ${top(0) + HEIGHT}l-5 7h10z`};
}

/** @param {App} app @param {HTMLElement} host */
export function drawGraph(app, host) {
  const {model, selection: {figure, isChange, values, isOfHolders}} = app, stacks = app.stacks(true), {texts} = model.data;
  const {total, weight, own, variances} = sumFunctions(app, stacks), whole = stacks.reduce((sum, stack) => sum + Math.abs(values[stack]), 0);
  const shown = [...new Set([...largest(own.map(Math.abs), MOST_OWNERS), ...largest(interestOf(app, stacks, weight), MOST_FUNCTIONS)])]
    .filter((name) => weight[name] >= LEAST_SHARE * whole).slice(0, MOST_FUNCTIONS);
  host.replaceChildren();
  if (!shown.length) return 'No function is named here.';
  const size = (/** @type {number} */ value) => amount(figure, value, isChange);
  const isNoise = (/** @type {number} */ name) => app.selection.isNoise(total[name], variances[name]);
  const labels = shown.map((name) => [
    texts[name].length > LONGEST_NAME ? `…${texts[name].slice(1 - LONGEST_NAME)}` : texts[name],
    `${isNoise(name) ? '~' : ''}${size(total[name])}${own[name] && own[name] !== total[name] ? `, own ${size(own[name])}` : ''}`]);
  const vertices = labels.map(([name, sizes]) => vertex(Math.max(name.length * 8, sizes.length * 6.6) + 18));
  const calls = sumCalls(app, stacks, shown, LEAST_SHARE * whole), isFromMain = app.state.root === 'main';
  const {routes, depth, width} = arrange(vertices, calls.map(({caller, callee}) =>
    ({from: vertices[isFromMain ? caller : callee], to: vertices[isFromMain ? callee : caller]})));
  const edges = calls.map((call, at) => {
    // A holder's path has its root innermost, so what holds stands where a callee would.
    const [tail, tip] = isOfHolders ? [call.callee, call.caller] : [call.caller, call.callee];
    const {curve, head} = edgeShape(routes[at], routes[at][0] === vertices[tail]);
    return svg('g', {class: isChange && !app.selection.isNoise(call.value, call.variance) ? ink(call.value) : 'faint',
      ...tipped(() => [`${texts[shown[tail]]} → ${texts[shown[tip]]}`, size(call.value)])},
    svg('path', {class: 'edge', d: curve, 'stroke-width': 1 + 5 * call.weight / whole, 'stroke-dasharray': call.isDirect ? undefined : '5 3'}),
    svg('path', {d: head, fill: 'currentColor'}));
  });
  const nodes = shown.map((name, at) => {
    const {x, layer, width: room} = vertices[at], y = layer * LAYER + 2, box = {x: x - room / 2, y, width: room, height: HEIGHT, rx: 6};
    const colour = isChange ? `var(--${(!isNoise(name) && ink(total[name])) || 'faint'})` : 'var(--band1)';
    const search = `"${texts[name]}"`, focus = () => app.go({search: app.state.search === search ? '' : search});
    return svg('g', {id: `node-${name}`, class: 'node', tabindex: 0, role: 'button', click: focus,
      keydown: (/** @type {KeyboardEvent} */ event) => event.key === 'Enter' && focus(),
      ...tipped(() => [texts[name], `${size(total[name])} with what it ${isOfHolders ? 'holds' : 'calls'} (${percent(weight[name] / whole)})`,
        !isOfHolders && faint(`${size(own[name])} its own`)])},
    svg('rect', {...box, style: `fill:${colour};fill-opacity:${0.06 + 0.34 * weight[name] / whole};stroke:${colour};stroke-width:${own[name] ? 2 : 0.6}`}),
    svg('text', {class: 'name', x, y: y + 15}, labels[at][0]), svg('text', {x, y: y + 29}, labels[at][1]));
  });
  const height = depth * LAYER - (LAYER - HEIGHT) + 4, scale = Math.max(0.7, Math.min(1, host.clientWidth / width));
  host.append(svg('svg', {class: 'graph', viewBox: `0 0 ${width} ${height}`, width: width * scale, height: height * scale}, ...edges, ...nodes));
  if (isOfHolders) return `${shown.length} of ${count(weight.filter(Boolean).length)} holders. Arrows lead to what is held, dashed through others; bold boxes are roots.`;
  return `${shown.length} of ${count(weight.filter(Boolean).length)} functions. Arrows are calls, dashed through others; bold boxes allocate.`;
}
