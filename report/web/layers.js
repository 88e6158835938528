// Lays a small directed graph out in layers, with its edges running downward where they can.

/**
 * @typedef {object} Vertex
 * @property {number} width
 * @property {number} x its middle
 * @property {number} layer
 * @property {Vertex[]} above its neighbours in the layer before
 * @property {Vertex[]} below
 */
/** @typedef {{from: Vertex, to: Vertex}} Link */

const GAP = 16, SWEEPS = 12;

/** @param {number} width @returns {Vertex} */
export function vertex(width) {
  return {width, x: 0, layer: 0, above: [], below: []};
}

/** Each link goes down, unless it would close a cycle of heavier ones. @param {Link[]} links heaviest first */
function assignLayers(links) {
  /** @type {Link[]} */
  const kept = [];
  for (const link of links) {
    const reached = new Set([link.to]);
    for (const each of reached) for (const {from, to} of kept) if (from === each) reached.add(to);
    kept.push(reached.has(link.from) ? {from: link.to, to: link.from} : link);
  }
  for (let hasMoved = true; hasMoved;) {
    hasMoved = false;
    for (const {from, to} of kept) {
      hasMoved ||= to.layer <= from.layer;
      to.layer = Math.max(to.layer, from.layer + 1);
    }
  }
}

/** Moves each vertex toward its neighbours' middle, then apart. @param {Vertex[]} layer @param {'above' | 'below'} side */
function settle(layer, side) {
  for (const each of layer) {
    if (each[side].length) each.x = each[side].reduce((sum, {x}) => sum + x, 0) / each[side].length;
  }
  layer.sort((a, b) => a.x - b.x);
  const space = (/** @type {number} */ at) => (layer[at - 1].width + layer[at].width) / 2 + GAP;
  const rightward = layer.map(({x}) => x), leftward = [...rightward];
  for (let at = 1; at < layer.length; at++) rightward[at] = Math.max(rightward[at], rightward[at - 1] + space(at));
  for (let at = layer.length - 1; at > 0; at--) leftward[at - 1] = Math.min(leftward[at - 1], leftward[at] - space(at));
  layer.forEach((each, at) => { each.x = (rightward[at] + leftward[at]) / 2; });
}

/**
 * Places the vertices. Each link gets a route of one vertex a layer, from its upper end.
 * @param {Vertex[]} vertices @param {Link[]} links heaviest first, and none from a vertex to itself
 */
export function arrange(vertices, links) {
  assignLayers(links);
  // Those with no link get a row of their own, or they would be pushed ever further out.
  const alone = vertices.filter((each) => !links.some(({from, to}) => from === each || to === each));
  const lastRow = links.length ? Math.max(...vertices.map(({layer}) => layer)) + 1 : 0;
  for (const each of alone) each.layer = lastRow;
  const all = [...vertices];
  const routes = links.map(({from, to}) => {
    const [upper, lower] = from.layer < to.layer ? [from, to] : [to, from], route = [upper];
    for (let layer = upper.layer + 1; layer <= lower.layer; layer++) {
      const next = layer === lower.layer ? lower : {...vertex(0), layer}, last = route[route.length - 1];
      if (next !== lower) all.push(next);
      last.below.push(next);
      next.above.push(last);
      route.push(next);
    }
    return route;
  });
  const depth = Math.max(...all.map(({layer}) => layer)) + 1;
  const layers = Array.from({length: depth}, (_, level) => all.filter(({layer}) => layer === level));
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    for (const layer of sweep % 2 ? [...layers].reverse() : layers) settle(layer, sweep % 2 ? 'below' : 'above');
  }
  const linked = all.filter((each) => !alone.includes(each)), middle = linked.reduce((sum, {x}) => sum + x / linked.length, 0);
  for (const each of alone) each.x += middle;
  const left = Math.min(...all.map(({x, width}) => x - width / 2)) - GAP;
  for (const each of all) each.x -= left;
  return {routes, depth, width: Math.max(...all.map(({x, width}) => x + width / 2)) + GAP};
}
