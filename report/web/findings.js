// What the page opens on: the findings, each whole, and each a way into the chart and the views.
import {byId, faint, html} from './dom.js';
import {bytes} from './format.js';
import {opening} from './selection.js';

/** @typedef {import('./app.js').App} App */
/** @typedef {import('./model.js').Finding} Finding */

const WHOLE = 3;

/** What finds its stacks. @param {Finding} finding @param {boolean} byHolder */
function searchFor({holder, frames}, byHolder) {
  if (!byHolder || !holder) return frames[0]?.function ?? '';
  const field = holder.path[0] ?? '';
  return holder.root.kind === 'stack' && field ? field : holder.root.name + (/^[.+[]/.test(field) ? field : '');
}

/** @param {App} app @param {Finding} finding @param {boolean} isChange */
function show(app, finding, isChange) {
  const {model} = app, {from: first, to: last} = model.data.conclusion ?? {};
  const named = (/** @type {string | undefined} */ name) => model.runs.length > 1 || finding.where ? undefined
    : model.moments.find((moment) => moment.name === name);
  const [start, end] = opening(model), to = named(last) ?? end, from = isChange ? named(first) ?? start : undefined;
  const byHolder = Boolean(finding.holder) && [from ?? to, to].every(({totals}) => 'held_bytes' in totals);
  const metric = byHolder ? 'held_bytes' : finding.frames.length || !('resident_bytes' in to.totals) ? finding.metric : 'resident_bytes';
  app.pick(from, to, {metric, search: searchFor(finding, byHolder), zoom: '', line: finding.source ? `${finding.source.file}:${finding.source.line}` : ''});
  byId('overview').scrollIntoView({block: 'start'});
}

/** @param {App} app @param {Finding} finding */
function whereLabel({model}, {where, pid}) {
  if (!where) return null;
  return html('span', {}, ' ', pid && model.hasPageOf(pid) ? html('a', {href: `?pid=${pid}`}, where) : where);
}

/** @param {App} app @param {Finding} finding @param {string} id @param {boolean} isChange */
function entry(app, finding, id, isChange) {
  const {amount, summary, detail, source, doubt, next, verdict} = finding;
  return html('li', {class: 'finding'},
    html('div', {class: 'lead'}, html('b', {class: verdict === 'growing' ? 'grew' : ''}, amount), whereLabel(app, finding), ': ',
      html('a', {id, class: 'summary', href: '#', click: (/** @type {Event} */ event) => { event.preventDefault(); show(app, finding, isChange); }}, summary)),
    detail && html('div', {class: 'faint'}, detail),
    source && html('div', {class: 'code'}, faint(`${source.line} | `), source.text),
    source?.is_newer_than_build && html('div', {class: 'caution'}, 'The file is newer than the build, so this may not be the line.'),
    doubt && html('div', {class: 'caution'}, `Doubtful: ${doubt}.`),
    next && html('div', {}, faint('Next: '), next));
}

/** @param {App} app @param {Finding[]} findings @param {string} id @param {boolean} isChange @param {number} whole */
function list(app, findings, id, isChange, whole) {
  const leading = findings.filter((each) => !each.is_aside), asides = findings.filter((each) => each.is_aside);
  const entries = leading.map((finding, at) => entry(app, finding, `${id}-${at}`, isChange));
  const rest = asides.map((each) => `${bytes(each.bytes, isChange)} ${each.summary}`).join('; ');
  const wasOpen = document.getElementById(`${id}-more`)?.parentElement?.hasAttribute('open');
  if (entries.length <= whole) return [html('ol', {}, ...entries), rest && html('p', {class: 'faint'}, `The rest: ${rest}.`)];
  return [html('ol', {}, ...entries.slice(0, whole)),
    html('details', {open: wasOpen ? '' : undefined}, html('summary', {id: `${id}-more`}, `${entries.length - whole} more`),
      html('ol', {start: whole + 1}, ...entries.slice(whole)), rest && html('p', {class: 'faint'}, `The rest: ${rest}.`))];
}

/** @param {App} app */
export function drawFindings(app) {
  const {conclusion} = app.model.data, host = byId('findings');
  host.hidden = !conclusion;
  if (!conclusion) return;
  const {headline, findings, largest, is_calm: isCalm, from} = conclusion;
  const parts = [html('h2', {}, headline),
    ...isCalm && findings.every((each) => each.is_aside) ? [] : list(app, findings, 'finding', from !== undefined, isCalm ? 1 : WHOLE),
    ...isCalm && largest.length ? [html('h3', {}, 'What its memory is'), ...list(app, largest, 'largest', false, 2)] : []];
  host.replaceChildren(...parts.filter((part) => part !== ''));
}
