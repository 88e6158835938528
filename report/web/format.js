// Numbers as mtracer's text reports write them.

/** @param {number} value @param {boolean} signed */
function sign(value, signed) {
  return value < 0 ? '−' : signed && value ? '+' : '';
}

/** In powers of 1000. @param {number} value @param {boolean} [signed] */
export function bytes(value, signed = false) {
  const units = ['B', 'kB', 'MB', 'GB', 'TB', 'PB', 'EB'];
  let size = Math.abs(value), unit = 0;
  for (; size >= 999.95 && unit < units.length - 1; unit++) size /= 1000;
  return `${sign(value, signed)}${size.toFixed(unit ? 1 : 0)} ${units[unit]}`;
}

/** @param {number} value @param {boolean} [signed] */
export function count(value, signed = false) {
  return sign(value, signed) + String(Math.round(Math.abs(value))).replace(/\B(?=(\d{3})+$)/g, ',');
}

/** @param {number} value @param {string} noun @param {boolean} [signed] */
export function counted(value, noun, signed = false) {
  return `${count(value, signed)} ${noun}${Math.abs(value) === 1 ? '' : 's'}`;
}

/** "1.5 M". @param {number} value */
export function roughly(value) {
  const unit = Math.max(0, Math.min(4, Math.floor(Math.log10(value) / 3)));
  return `${Number((value / 1000 ** unit).toPrecision(3))}${['', ' k', ' M', ' G', ' T'][unit]}`;
}

/** @param {number} share @param {boolean} [signed] */
export function percent(share, signed = false) {
  return `${sign(share, signed)}${Math.abs(share * 100).toFixed(Math.abs(share) < 0.0995 ? 1 : 0)}%`;
}

/** @param {number} ms @returns {[number, string]} the milliseconds in a fitting unit, and its name */
export function durationUnit(ms) {
  return ms >= 172800e3 ? [86400e3, 'd'] : ms >= 7200e3 ? [3600e3, 'h']
    : ms >= 120e3 ? [60e3, 'min'] : ms >= 1e3 ? [1e3, 's'] : [1, 'ms'];
}

/** @param {number} ms */
export function duration(ms) {
  const [size, name] = durationUnit(ms);
  return `${(ms / size).toFixed(size > 1 && ms / size < 9.95 ? 1 : 0)} ${name}`;
}

/** A time in one of massif's units. @param {number} value @param {string} unit */
export function time(value, unit) {
  return unit === 'ms' ? duration(value) : unit === 'B' ? `${bytes(value)} of traffic`
    : `${roughly(value)}${unit === 'i' ? ' instructions' : ''}`;
}

/** @param {{is_bytes: boolean}} figure @param {number} value @param {boolean} [signed] */
export function amount(figure, value, signed = false) {
  return (figure.is_bytes ? bytes : count)(value, signed);
}

/** @param {string} path */
export function basename(path) {
  return path.slice(path.lastIndexOf('/') + 1);
}
