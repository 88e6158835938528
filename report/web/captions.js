// The page's words: its title, what is selected, and why a figure may not be exact.
import {byId, faint, html, ink} from './dom.js';
import {basename, bytes, counted} from './format.js';
import {lastOf, peakOf, titleOf} from './model.js';
import {growthPair} from './selection.js';

/** @typedef {import('./app.js').App} App */

/** @param {import('./model.js').Model} model */
export function drawTitle({runs}) {
  const names = runs.map((run) => basename(run.source)).join(' → '), {processes = []} = runs[runs.length - 1];
  const programs = [...new Set(processes.map((each) => basename(each.command.split(' ')[0])))];
  const command = programs.length > 1 ? `${processes.length} processes of ${programs.join(', ')}` : runs[runs.length - 1].command;
  document.title = `${names} · mtrace`;
  byId('title').replaceChildren(command || names, faint(command && `  ·  ${names}`));
  byId('title').title = runs.map((run) => `${run.source}: ${run.command}`).join('\n');
}

/** @param {string} id @param {(string | false)[]} texts */
function list(id, texts) {
  byId(id).replaceChildren(...[...new Set(texts)].filter(Boolean).map((text) => html('p', {}, text)));
}

/** @param {string} text */
function sentence(text) {
  return `${text[0].toUpperCase()}${text.slice(1)}.`;
}

/** They speak for the cards as well as for the selection. @param {App} app */
export function drawNotes({model, selection: {from, to}}) {
  const selected = from ? [from, to] : [to];
  const pair = model.runs.length > 1 ? [...model.runs.map(peakOf), ...model.runs.map(lastOf)] : growthPair(model.runs[0]) ?? [];
  const hidden = [...from ? selected : [], ...pair].reduce((most, moment) => Math.max(most, moment.hidden_bytes), 0);
  const lasts = model.runs.map((run) => run.moments[run.moments.length - 1]);
  // A run's warnings only gather, so its last snapshot has them all.
  const lead = model.runs.length > 1 ? undefined : model.runs[0].lead;
  list('warnings', [
    ...(lead?.findings ?? []).map((text) => text && sentence(text)),
    ...lasts.flatMap((moment) => moment.warnings.map((text) => `${moment.run.role && `${moment.run.role}: `}${text}`)),
    hidden > 0 && `Massif’s threshold hid the callers of up to ${bytes(hidden)}. A path marked ? may have been among them, and changed less than it seems.`,
  ]);
  list('notes', [
    lead?.bill ? sentence(lead.bill) : false,
    ...selected.flatMap((moment) => moment.notes.map((text) => `Note: ${text}.`)),
    ...model.runs.map((run) => run.moments.length < run.tree_count &&
      `This page holds ${run.moments.length} of the ${run.tree_count} snapshots of ${run.source}; mtracer print reads any.`),
    model.data.matched_by === 'name' && 'The two runs are matched by function names.',
    `${counted(model.stackCount, 'stack')}. A path is the stacks that differ only in their callers’ lines. Written by mtracer ${model.data.version}.`,
  ]);
}

/** @param {App} app @param {string} advice from the view */
export function drawCaption({selection, found, state}, advice) {
  const {from, to, figure, partner, isChange, values, missing} = selection, error = selection.error();
  const size = (/** @type {number} */ value, of = figure) => of.is_bytes ? bytes(value, isChange) : counted(value, 'block', isChange);
  const filtered = selection.total() - selection.shownTotal();
  byId('caption').replaceChildren(
    html('b', {}, `${figure.title} `, html('span', {class: isChange ? ink(selection.total()) : ''}, size(selection.total()))),
    error ? ` ± ${bytes(error)}` : '',
    partner ? ` (${size(selection.total(partner.name), partner)})` : '',
    from ? ` from ${titleOf(from)} to ${titleOf(to)}` : ` at ${titleOf(to)}`,
    filtered ? `; filters left out ${size(filtered)}` : '',
    found ? `; ${size(values.reduce((sum, each, stack) => sum + each * found.stacks[stack], 0))} ${state.search ? 'matches the search' : 'is in the chosen path (Esc shows all)'}` : '',
    '. ', missing ? html('span', {class: 'caution'}, `${titleOf(missing.name in to.totals && from ? from : to)} ${
      missing.name.match(/^(unreachable|indirectly|held)/) ? 'holds no scan' : `does not record ${missing.name.replaceAll('_', ' ')}`
    }, so this shows ${figure.name.replaceAll('_', ' ')}. `) : '',
    faint(`${isChange && selection.sampleBytes ? 'Changes in grey, marked ~, are within the sampling error. ' : ''}${advice}`));
}
