// Builds elements. Strings only ever become text nodes and attribute values, never markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | undefined | ((event: never) => void)>} Attributes */

/**
 * @template {Element} T
 * @param {T} node @param {Attributes} attributes a function listens to the event of that name
 * @param {Child[]} children
 */
function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') node.addEventListener(name, /** @type {EventListener} */ (value));
    else if (value !== undefined) node.setAttribute(name, String(value));
  }
  for (const child of children) if (child) node.append(child);
  return node;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Attributes} [attributes] @param {Child[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} K
 * @param {K} tag @param {Attributes} [attributes] @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} text */
export function faint(text) {
  return html('span', {class: 'faint'}, text);
}

/** @param {string | undefined} colour */
export function swatch(colour) {
  return html('span', {class: 'swatch', style: colour && `background:${colour}`});
}

/** The class that colours a change. @param {number} change */
export function ink(change) {
  return change > 0 ? 'grew' : change < 0 ? 'shrank' : '';
}

/** @param {{clientX: number, clientY: number}} near @param {Child[]} lines */
export function showTip(near, lines) {
  const tip = byId('tip'), gap = 14;
  tip.replaceChildren(...lines.filter(Boolean).map((line) => html('div', {}, line)));
  tip.hidden = false;
  tip.style.left = tip.style.top = '0';
  const {width, height} = tip.getBoundingClientRect();
  const place = (/** @type {number} */ at, /** @type {number} */ size, /** @type {number} */ room) =>
    `${Math.max(0, at + gap + size < room ? at + gap : at - gap - size)}px`;
  tip.style.left = place(near.clientX, width, document.documentElement.clientWidth);
  tip.style.top = place(near.clientY, height, innerHeight);
}

export function hideTip() {
  byId('tip').hidden = true;
}

/** The attributes that give an element a tip. @param {() => Child[]} lines @returns {Attributes} */
export function tipped(lines) {
  return {pointermove: (/** @type {PointerEvent} */ event) => showTip(event, lines()), pointerleave: hideTip};
}

/**
 * A column's heading. `sort` is a key, with "-" before it for the reverse order.
 * @param {string} title @param {string} key @param {string} sort
 * @param {(sort: string) => void} choose @param {string} [className]
 */
export function sortHeading(title, key, sort, choose, className) {
  const order = sort === key ? 'descending' : sort === `-${key}` ? 'ascending' : undefined;
  return html('th', {class: className, 'aria-sort': order},
    html('button', {id: `sort-${key}`, click: () => choose(sort === key ? `-${key}` : key)},
      title, order && (order === 'descending' ? ' ▾' : ' ▴')));
}
