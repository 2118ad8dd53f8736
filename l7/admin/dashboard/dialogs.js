import { call, get, hasToken, setToken } from './api.js';
import { button, byId, chip, fill, html, table } from './dom.js';
import { count, plural, remaining } from './format.js';
import { banButton, scoreMeter } from './tables.js';

const escaped = encodeURIComponent;

// Each change is confirmed in one dialog, which shows the fields that it names.
export const changes = {
  ban: ip => ({
    title: 'Ban', verb: 'Ban', danger: true, fields: { ip, duration: '1h' }, note: 'Everyone behind this address is turned away.',
    send: values => call('POST', 'bans', values),
  }),
  allow: ip => ({
    title: 'Allow', verb: 'Allow', fields: { ip, duration: '1h' }, note: 'No limit or ban applies to an allowed address.',
    send: values => call('POST', 'allows', values),
  }),
  unban: ip => ({ title: `Unban ${ip}`, verb: 'Unban', fields: {}, note: 'Its score is cleared too.', send: () => call('DELETE', `bans/${escaped(ip)}`) }),
  disallow: ip => ({ title: `Stop allowing ${ip}`, verb: 'Remove', fields: {}, note: 'Limits apply to it again.', send: () => call('DELETE', `allows/${escaped(ip)}`) }),
  limit: (name, limits) => ({
    title: `Limit ${name}`, verb: 'Apply', fields: { rate: limits[name]?.rate ?? '', duration: '1h' }, note: 'This applies to every client of the limit. The policy file stays as it is.',
    send: values => call('PUT', `limits/${escaped(name)}`, values),
  }),
  restore: name => ({ title: `Undo the override of ${name}`, verb: 'Undo', fields: {}, note: 'The settings decide again.', send: () => call('DELETE', `limits/${escaped(name)}`) }),
  token: () => ({
    title: 'Admin token', verb: 'Use', fields: { token: '' }, note: 'Changes need it, and so does this page from beyond loopback.',
    send: async () => { await get('limits'); },
  }),
};

let toastTimer;

export function toast(text) {
  fill('toast', text);
  byId('toast').hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => { byId('toast').hidden = true; }, 10000);
}

let pending;

function showFields() {
  for (const row of document.querySelectorAll('[data-field]')) {
    const name = row.dataset.field;
    row.hidden = !(name in pending.fields) && (name !== 'token' || hasToken());
    byId('change-form').elements[name].disabled = row.hidden;
  }
  (document.querySelector('#change input:invalid, #change [name=rate]:enabled') ?? byId('confirm')).focus();
}

export function propose(change) {
  pending = change;
  for (const [name, value] of Object.entries({ token: '', ...change.fields })) byId('change-form').elements[name].value = value;
  fill('change-title', change.title);
  fill('change-note', change.note);
  fill('change-error');
  fill('confirm', change.verb);
  byId('confirm').classList.toggle('danger', Boolean(change.danger));
  byId('client').close();
  if (!byId('change').open) byId('change').showModal();
  showFields();
}

export async function submitChange() {
  const { token: typed, ...values } = Object.fromEntries(new FormData(byId('change-form')));
  if (typed !== undefined) setToken(typed);
  byId('change-form').elements.token.value = '';
  byId('confirm').disabled = true;
  try {
    const outcome = await pending.send(values);
    byId('change').close();
    if (outcome) toast([outcome.result + (outcome.until ? ` (${remaining(outcome.until)})` : ''), ...outcome.notes ?? []].join('; '));
  } catch (error) {
    fill('change-error', error.status ? error.message : 'The proxy did not answer, so the change may or may not have been made.');
  }
  byId('confirm').disabled = false;
  if (byId('change').open) showFields();
}

const evidenceNames = {
  joint: 'Large bodies at a high rate', unfinished: 'Requests begun and left unfinished', malformed: 'Malformed requests',
  failure: 'Failures, such as wrong passwords', flood: 'Ten times over a limit',
};

let inspected;

function showClient(client) {
  const part = (title, rows, columns) => rows.length > 0 && [html('h3', {}, title), table(columns, rows)];
  fill('client-body',
    html('h2', {}, client.ip, ' ', chip(client.state)),
    html('p', {}, `Score ${count(client.score)}`, scoreMeter(client.score), ` · ${plural(client.connections, 'connection')} to this node`),
    html('p', { class: 'quiet' }, 'Watched from 10, tightened from 50, banned from 100. It halves each minute. A route’s joint rule can also watch or tighten.'),
    client.shared && html('p', { class: 'hint' }, 'Several verified users share this address. A ban turns them all away.'),
    client.bans.map(ban => html('p', { class: 'alarm' }, `${ban.ip} is banned ${ban.automatic ? 'automatically' : 'by hand'}, ${remaining(ban.until)}.`)),
    part('Evidence', Object.entries(client.evidence).toSorted((a, b) => b[1] - a[1]),
      [['Conduct', '', ([kind]) => evidenceNames[kind] ?? kind], ['Points', 'number', ([, points]) => count(points)]]),
    part('Limits', client.limits, [['Limit', '', use => use.name + (use.dry_run ? ' (dry run)' : '')], ['Used', 'number', use => `${use.used} of ${use.quota}`]]),
    part('Routes', client.routes, [
      ['Route', '', route => [route.route, ' ', chip(route.state)]], ['Requests/s', 'number', route => count(route.rate)], ['Oversize/s', 'number', route => count(route.oversize_rate)],
    ]),
    html('div', { class: 'buttons' }, button('Close', 'close', ''), client.state !== 'allowed' && button('Allow', 'allow', client.ip), banButton(client)));
}

export async function inspect(ip) {
  inspected = ip;
  try {
    showClient(await get(`clients/${escaped(ip)}`));
    if (!byId('client').open) byId('client').showModal();
  } catch (error) {
    toast(error.message);
  }
}

export async function refreshClient() {
  const ip = inspected, client = byId('client').open && await get(`clients/${escaped(ip)}`);
  if (client && ip === inspected) showClient(client);
}
