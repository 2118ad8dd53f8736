// The dialog that tells of one client, or of one refusal.
import { get } from './api.js';
import { conductOf } from './culprit.js';
import { button, byId, chip, fill, html, table } from './dom.js';
import { toast } from './form.js';
import { count, plural, remaining } from './format.js';
import { banButton, scoreMeter } from './tables.js';
import { evidenceNames, limitInWords, stateOf } from './words.js';

let inspected;

function conduct(client, staller) {
  if (staller?.ip === client.ip) return `It holds ${plural(staller.heads, 'connection')} on which it has not finished a request.`;
  if (client.requests > 0) return `It ${conductOf(client, client.upstream_share)}`;
  return client.state === 'banned' ? 'Its connections are reset, so none of its requests arrive.' : 'It has sent this node no request lately.';
}

function showClient(client, staller) {
  const part = (title, rows, columns) => rows.length > 0 && [html('h3', {}, title), table(columns, rows)];
  const risky = client.routes.filter(route => route.state !== 'normal'), isAllowed = client.state === 'allowed';
  fill('client-body',
    html('h2', {}, client.ip, ' ', chip(staller?.ip === client.ip && client.state === 'normal' ? 'stalling' : stateOf(client))),
    html('p', {}, conduct(client, staller), ` ${plural(client.connections, 'connection')} to this node.`),
    client.shared && html('p', { class: 'hint' }, 'Several verified users share this address. A ban turns them all away.'),
    client.bans.map(ban => html('p', { class: isAllowed ? 'quiet' : 'alarm' },
      `${ban.ip} is banned ${ban.automatic ? 'automatically' : 'by hand'}, ${remaining(ban.until)}${isAllowed ? ', but the allow beats that' : ''}.`)),
    client.allows.map(allow => html('p', {}, `${allow.ip} is allowed, ${remaining(allow.until)}. `, button('Stop allowing', 'disallow', allow.ip))),
    isAllowed && client.allows.length === 0 && html('p', {}, 'The settings allow it, under --allow.'),
    client.state === 'denied' && html('p', { class: 'alarm' }, 'The settings deny it, under --deny.'),
    part('Limits', client.limits, [['Limit', '', use => limitInWords(use.name) + (use.dry_run ? ' (dry run)' : '')], ['Used', 'number', use => `${use.used} of ${use.quota}`]]),
    client.score > 0 && [
      part('Towards an automatic ban', Object.entries(client.evidence).toSorted((a, b) => b[1] - a[1]),
        [['Conduct', '', ([kind]) => evidenceNames[kind] ?? kind], ['Points', 'number', ([, points]) => count(points)]]),
      html('p', { class: 'quiet' }, `${count(client.score)} points`, scoreMeter(client.score), '. Watched from 10, tightened from 50, banned from 100. They halve each minute.'),
    ],
    part('Large bodies', risky, [
      ['Route', '', route => [route.route, ' ', chip(route.state)]], ['Requests/s', 'number', route => count(route.rate)], ['Oversize/s', 'number', route => count(route.oversize_rate)],
    ]),
    html('div', { class: 'buttons' }, button('Close', 'close', ''), !isAllowed && button('Allow', 'allow', client.ip), banButton(client)));
}

function showRefusal({ reference, time, why, setting, request, note }) {
  const line = (name, ...content) => html('p', { class: 'text' }, html('b', {}, `${name}: `), content);
  fill('client-body', html('h2', {}, `Refusal ${reference}`), line('When', new Date(time).toLocaleString([], { dateStyle: 'medium', timeStyle: 'short' })),
    line('Why', why), setting && line('Set by', setting),
    request ? [
      line('Client', button(request.client, 'client', request.client, 'address'), `, rank ${request.rank}`),
      line('Request', `${request.method ?? ''} ${request.host ?? ''}${request.path ?? ''}`), line('Agent', request.agent ?? 'none'),
    ] : html('p', { class: 'quiet' }, note),
    html('div', { class: 'buttons' }, button('Close', 'close', '')));
}

// inspect takes an address, or the reference on a refusal's page.
export async function inspect(text, staller) {
  const isReference = /^[0-9a-z]{4}[- ]?[0-9a-z]{4}[- ]?[0-9a-z]{4}$/i.test(text);
  if (!/[0-9a-z]/i.test(text)) return toast('Type an address, or the reference on a refusal’s page.');
  inspected = !isReference && text;
  try {
    if (isReference) showRefusal(await get(`refusals/${encodeURIComponent(text)}`));
    else showClient(await get(`clients/${encodeURIComponent(text)}`), staller);
    return byId('client').open || byId('client').showModal();
  } catch (error) {
    return toast(error.status ? error.message : 'The proxy did not answer.');
  }
}

export async function refreshClient(staller) {
  const ip = inspected, client = ip && byId('client').open && await get(`clients/${encodeURIComponent(ip)}`);
  if (client && ip === inspected) showClient(client, staller);
}
