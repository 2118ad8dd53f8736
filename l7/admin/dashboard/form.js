// The one dialog in which every change is confirmed.
import { hasToken, useToken } from './api.js';
import { byId, fill } from './dom.js';
import { duration, remaining, secondsLeft } from './format.js';

let toastTimer;

export function toast(text, ...buttons) {
  fill('toast', text, buttons);
  byId('toast').hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => { byId('toast').hidden = !byId('toast').contains(document.activeElement); }, 15000);
}

// A change has a title, a verb, a note, the fields that it shows with their values, and send. It may also have:
//   present(values)  what it would replace, whose end is then shown and kept;
//   preview(values)  the content that must be seen before it is sent;
//   next(outcome)    a button for afterwards.
let pending;

const field = name => byId('change-form').elements[name];

function valuesOf() {
  const { token: _, ...values } = Object.fromEntries(new FormData(byId('change-form')));
  return values;
}

function showFields() {
  for (const row of document.querySelectorAll('[data-field]')) {
    const name = row.dataset.field, isNeeded = name === 'rate' && 'action' in pending.fields ? field('action').value === 'limit' : name in pending.fields;
    row.hidden = !isNeeded && (name !== 'token' || hasToken());
    field(name).disabled = row.hidden;
  }
  fill('confirm', pending.isSaving ? 'Saving…' : pending.preview && !pending.isPreviewed ? 'Preview' : pending.verb);
  // A change that is on its way cannot be called back.
  byId('confirm').disabled = byId('cancel').disabled = Boolean(pending.isSaving);
}

const focusFirst = () => (document.querySelector('#change input:invalid, #change [name=rate]:enabled') ?? byId('confirm')).focus();

function showPresent() {
  const present = pending.present?.(valuesOf());
  fill('change-present', present && `In force now, ${remaining(present.until)}.`);
  if (pending.isDurationTyped || !('duration' in pending.fields)) return;
  pending.keptEnd = present?.until;
  field('duration').value = present ? present.until ? duration(secondsLeft(present.until)) : '' : pending.fields.duration;
}

const failure = error => (error.status ? error.message : 'The proxy did not answer, so the change may or may not have been made.');

async function showPreview(change) {
  const asked = JSON.stringify(valuesOf());
  change.asked = asked;
  try {
    const content = await change.preview(valuesOf());
    if (change !== pending || change.asked !== asked) return;
    change.isPreviewed = true;
    fill('change-preview', content);
  } catch (error) {
    if (change === pending) fill('change-error', error.status ? error.message : 'The proxy did not answer.');
  }
  if (change === pending) showFields();
}

export function propose(change) {
  pending = change;
  for (const [name, value] of Object.entries({ token: '', ...change.fields })) field(name).value = value;
  fill('change-title', change.title);
  fill('change-note', change.note);
  for (const id of ['change-error', 'change-preview']) fill(id);
  byId('confirm').classList.toggle('danger', Boolean(change.danger));
  byId('client').close();
  if (!byId('change').open) byId('change').showModal();
  showFields();
  showPresent();
  focusFirst();
  if (change.preview && hasToken()) showPreview(change);
}

export function noteInput({ target }) {
  pending.isDurationTyped ||= target.name === 'duration';
  fill('change-error');
  if (target.name === 'ip') showPresent();
  if (target.name !== 'action') return;
  showFields();
  if (hasToken()) showPreview(pending);
}

// submitChange returns what was sent, if that worked. The dialog may meanwhile have been closed, and opened for another change.
export async function submitChange() {
  const change = pending, values = valuesOf(), typed = !field('token').disabled && field('token').value;
  if (change.keptEnd && !change.isDurationTyped) values.duration = `${Math.max(1, Math.round(secondsLeft(change.keptEnd)))}s`;
  const isReady = !change.preview || change.isPreviewed;
  field('token').value = '';
  change.isSaving = true;
  showFields();
  try {
    if (typed !== false) await useToken(typed);
    if (!isReady) return await showPreview(change);
    const outcome = await change.send(values);
    if (change === pending) byId('change').close();
    toast([outcome.result + (outcome.until ? ` (${remaining(outcome.until)})` : ''), ...outcome.notes ?? []].join('; '), change.next?.(outcome));
    return values;
  } catch (error) {
    if (change === pending && byId('change').open) fill('change-error', failure(error));
    else toast(`${change.title}: ${failure(error)}`);
    return undefined;
  } finally {
    change.isSaving = false;
    if (change === pending && byId('change').open) {
      showFields();
      focusFirst();
    }
  }
}

export function holdWhileSaving(event) {
  if (pending.isSaving) event.preventDefault();
}
