// The data that report/html/html.c wrote: stacks, the paths that gather them, and each run's snapshots.
import {basename, time} from './format.js';

/** @typedef {{name: string, title: string, is_bytes: boolean, partner: number}} Figure */
/**
 * @typedef {object} Point a moment of the timeline
 * @property {number} time
 * @property {number} live
 * @property {number} [rss]
 * @property {number} [bytes] allocated so far
 * @property {number} [blocks]
 * @property {number} [moment] the snapshot that it is
 * @property {number[]} [shares] a path and its bytes, for each of the largest stacks
 */
/**
 * @typedef {object} Moment a snapshot
 * @property {string} name
 * @property {string} label
 * @property {string} ending
 * @property {number} time
 * @property {boolean} in_series
 * @property {boolean} [is_compared] with the other run, in place of its end
 * @property {number} hidden_bytes under massif's threshold
 * @property {string[]} warnings
 * @property {string[]} notes
 * @property {Record<string, number>} totals
 * @property {Record<string, number>} facts
 * @property {Record<string, number>} parts of RSS
 * @property {Record<string, string>} columns steps and changes since the last that had the column
 * @property {Run} run
 * @property {string} id in the URL
 */
/**
 * @typedef {object} Process
 * @property {number} pid
 * @property {string} command
 * @property {number} own_bytes
 * @property {number} [private_bytes]
 * @property {number} [proportional_bytes]
 * @property {number} [mapped_bytes]
 * @property {boolean} ended
 * @property {string} verdict
 * @property {number} bytes_per_second
 */
/**
 * @typedef {object} Lead what best shows a run's growth
 * @property {number} from a moment
 * @property {number} to
 * @property {string} metric
 * @property {string[]} findings that the heap does not explain; some are empty
 * @property {string} [bill] of the control group, unless it is among those
 */
/**
 * @typedef {object} Run
 * @property {string} source
 * @property {string} command
 * @property {string} time_unit
 * @property {boolean} is_directory
 * @property {number} peak
 * @property {boolean} has_marked_peak by massif, which counts overhead and stacks in
 * @property {number} tree_count
 * @property {Point[]} points
 * @property {Moment[]} moments
 * @property {Lead} [lead]
 * @property {string} verdicts a digit for each path
 * @property {string} holder_verdicts the same for the paths of holders
 * @property {Process[]} [processes] of a family, the fastest growing first
 * @property {string} role "before" or "after", if there are two
 */
/**
 * @typedef {object} Finding as `mtracer why --json` has it, with its words for a page
 * @property {number} bytes
 * @property {string} amount
 * @property {string} [verdict]
 * @property {string} summary
 * @property {string} [detail]
 * @property {string} [doubt]
 * @property {string} next
 * @property {string} [where] which of a family's processes have it
 * @property {number} [pid]
 * @property {string} metric
 * @property {boolean} is_aside
 * @property {{root: {kind: string, name: string}, path: string[]}} [holder]
 * @property {{function?: string}[]} frames
 * @property {{file: string, line: number, text: string, is_newer_than_build: boolean}} [source]
 */
/**
 * @typedef {object} Data
 * @property {{headline: string, from?: string, to: string, is_calm: boolean, findings: Finding[], largest: Finding[]}} [conclusion]
 * @property {Record<string, {is_newer: boolean, lines: Record<number, string>}>} [sources] by file
 * @property {boolean} has_ended while it was served
 * @property {boolean} is_served
 * @property {string} version
 * @property {string} matched_by
 * @property {number} path_count
 * @property {number} size_classes
 * @property {number[]} bounds of the histogram classes
 * @property {Figure[]} figures
 * @property {string[]} verdict_names
 * @property {string[]} texts
 * @property {number[]} frame_names
 * @property {number[]} frame_places
 * @property {number[]} hidden_frames
 * @property {number[]} node_steps back to each node's parent
 * @property {number[]} node_frames
 * @property {number[]} stack_nodes
 * @property {number[]} stack_paths
 * @property {Run[]} runs
 */

const CACHED_COLUMNS = 24, NAMED_CALLERS = 8, NOTABLE_PATHS = 16;

export class Model {
  /** @param {Data} data */
  constructor(data) {
    this.data = data;
    this.runs = data.runs;
    this.moments = data.runs.flatMap((run) => run.moments);
    this.stackCount = data.stack_nodes.length;
    /** Where each stack's frames start in `frames`, innermost first. */
    this.starts = new Uint32Array(this.stackCount + 1);
    this.frames = this.unpackStacks();
    /** For each path, one of its deepest stacks. */
    this.examples = new Int32Array(data.path_count).fill(-1);
    data.stack_paths.forEach((path, stack) => {
      if (this.examples[path] < 0 || this.depth(stack) > this.depth(this.examples[path])) this.examples[path] = stack;
    });
    this.hiddenFrames = new Set(data.hidden_frames);
    /** @type {number[] | undefined} */
    this.notable = undefined;
    /** @type {Map<string, Float64Array>} */
    this.cache = new Map();
    data.runs.forEach((run, side) => this.adopt(run, data.runs.length < 2 ? '' : side ? 'after' : 'before'));
  }

  unpackStacks() {
    const {node_steps: steps, node_frames: nodeFrames, stack_nodes: leaves} = this.data;
    const depths = new Uint32Array(steps.length);
    for (let node = 1; node < steps.length; node++) depths[node] = depths[node - steps[node]] + 1;
    leaves.forEach((node, stack) => { this.starts[stack + 1] = this.starts[stack] + depths[node]; });
    const frames = new Uint32Array(this.starts[leaves.length]);
    let at = 0;
    for (const leaf of leaves) for (let node = leaf; node; node -= steps[node]) frames[at++] = nodeFrames[node];
    return frames;
  }

  /** @param {Run} run @param {string} role */
  adopt(run, role) {
    run.role = role;
    if (run.time_unit === 's') {
      run.time_unit = 'ms';
      for (const each of [...run.points, ...run.moments]) each.time *= 1000;
    }
    const taken = new Set();
    run.moments.forEach((moment, index) => {
      moment.run = run;
      moment.id = `${role && `${role}.`}${moment.name}${taken.has(moment.name) ? `.${index}` : ''}`;
      taken.add(moment.name);
    });
  }

  /** @param {number} stack */
  depth(stack) {
    return this.starts[stack + 1] - this.starts[stack];
  }

  /** @param {number} stack */
  framesOf(stack) {
    return this.frames.subarray(this.starts[stack], this.starts[stack + 1]);
  }

  /** @param {number} frame */
  name(frame) {
    return this.data.texts[this.data.frame_names[frame]];
  }

  /** The file and line, or else the module. @param {number} frame */
  place(frame) {
    return this.data.texts[this.data.frame_places[frame]];
  }

  /** The paths that ever held most, which are those that a reader must tell apart. */
  notablePaths() {
    if (!this.notable) {
      const most = new Float64Array(this.data.path_count);
      for (const run of this.runs) this.walk(run, (_, sizes) => sizes.forEach((size, path) => { most[path] = Math.max(most[path], size); }));
      this.notable = [...most.keys()].filter((path) => most[path]).sort((a, b) => most[b] - most[a]).slice(0, NOTABLE_PATHS);
    }
    return this.notable;
  }

  /** The level at which it parts from the last notable path that starts as it does; or 0. @param {number} path */
  forkOf(path) {
    const own = this.framesOf(this.examples[path]), names = this.data.frame_names;
    return Math.max(0, ...this.notablePaths().map((each) => {
      const other = this.framesOf(this.examples[each]);
      return other[0] === own[0] ? own.findIndex((frame, level) => names[frame] !== names[other[level]]) : 0;
    }));
  }

  /**
   * `fork` leads to the caller that tells it from paths that start alike, and leaves out those between.
   * @param {number} path @returns {{name: string, place: string, fork: string, callers: string}}
   */
  describe(path) {
    const frames = this.framesOf(this.examples[path]), level = this.forkOf(path), end = level + 1 + NAMED_CALLERS;
    if (!frames.length) return {name: '(no stack)', place: '', fork: '', callers: ''};
    const list = (/** @type {number} */ from, /** @type {number} */ to) =>
      Array.from(frames.subarray(from, to), (frame) => ` ‹ ${this.name(frame)}`).join('');
    return {
      name: this.name(frames[0]),
      place: basename(this.place(frames[0])),
      fork: level > 1 ? ` ‹ …${list(level, level + 1)}` : list(1, level + 1),
      callers: list(level + 1, end) + (frames.length > end ? ' ‹ …' : ''),
    };
  }

  /** Whether it stands for everything under massif's threshold, and so names nobody. @param {number} path */
  isAnonymous(path) {
    const stack = this.examples[path];
    return this.depth(stack) > 0 && this.hiddenFrames.has(this.frames[this.starts[stack]]);
  }

  /** @param {Run} run @param {number} path @param {boolean} [isOfHolders] @returns {string | undefined} */
  verdict(run, path, isOfHolders = false) {
    const verdict = this.data.verdict_names[Number((isOfHolders ? run.holder_verdicts : run.verdicts)[path])];
    return verdict === 'steady' && !isOfHolders && lastOf(run).facts.sample_bytes ? 'too little to tell' : verdict;
  }

  /** Whether `?pid=` leads to a page of that process. @param {number} pid */
  hasPageOf(pid) {
    return this.data.is_served || Boolean(document.getElementById(`data-${pid}`));
  }

  /**
   * Replays a run's column from its first snapshot.
   * @param {Run} run @param {string} key
   * @param {(at: number, change: number) => void} apply
   * @param {(moment: Moment) => boolean} reached returns whether to go on
   */
  replay(run, key, apply, reached) {
    for (const moment of run.moments) {
      /** @type {number[]} */
      const cells = JSON.parse(moment.columns[key] ?? '[]');
      for (let i = 0, at = 0; i < cells.length; i += 2) apply(at += cells[i], cells[i + 1]);
      if (!reached(moment)) return;
    }
  }

  /** By stack; zeros if the snapshot lacks it. @param {Moment} moment @param {string} key */
  column(moment, key) {
    const id = `${key} ${moment.id}`, cached = this.cache.get(id);
    if (cached) return cached;
    const column = new Float64Array(this.stackCount);
    if (key in moment.columns) {
      this.replay(moment.run, key, (at, change) => { column[at] += change; }, (each) => each !== moment);
    }
    if (this.cache.size >= CACHED_COLUMNS) this.cache.clear();
    this.cache.set(id, column);
    return column;
  }

  /** @param {ArrayLike<number>} column by stack */
  byPath(column) {
    const sums = new Float64Array(this.data.path_count), paths = this.data.stack_paths;
    for (let stack = 0; stack < paths.length; stack++) sums[paths[stack]] += column[stack];
    return sums;
  }

  /**
   * Calls `visit` at each snapshot of the run, with every path's live bytes.
   * @param {Run} run @param {(moment: Moment, sizes: Float64Array) => void} visit
   * @param {Uint8Array} [counts] by stack: 0 for those to leave out
   * @param {string} [key] of another column of bytes; snapshots that lack it are passed over
   */
  walk(run, visit, counts, key = 'live_bytes') {
    const sizes = new Float64Array(this.data.path_count), paths = this.data.stack_paths;
    this.replay(run, key, (at, change) => { sizes[paths[at]] += change * (counts?.[at] ?? 1); }, (moment) => {
      if (key === 'live_bytes' || key in moment.columns) visit(moment, sizes);
      return true;
    });
  }
}

/** @param {Run} run */
export function peakOf(run) {
  return run.moments[run.peak];
}

/** Its end. @param {Run} run */
export function lastOf(run) {
  return run.moments.filter((moment) => moment.name !== 'peak').pop() ?? peakOf(run);
}

/** The snapshot that `mtracer diff` takes of it. @param {Run} run */
export function comparedOf(run) {
  return run.moments.find((moment) => moment.is_compared) ?? lastOf(run);
}

/** @param {Moment} moment */
export function titleOf(moment) {
  const name = /^\d/.test(moment.name) ? `#${moment.name.replace(/^0+(?=\d)/, '')}` : moment.name;
  const isPeak = name !== 'peak' && moment.run.moments.length > 1 && peakOf(moment.run) === moment &&
    !(moment.run.is_directory && moment.run.points.some((point) => point.live > moment.totals.live_bytes));
  const remarks = [isPeak && 'peak', moment.run.role].filter(Boolean).join(', ');
  return `${name}${moment.label && ` “${moment.label}”`}${remarks && ` (${remarks})`}`;
}

/** @param {Moment} moment */
export function timeOf(moment) {
  return time(moment.time, moment.run.time_unit);
}
