import { button, byId, chip, empty, fill, html, table } from './dom.js';
import { count, percent, remaining, share, size } from './format.js';
import { mayBan } from './verdict.js';

const mostRanges = 100;

export const banButton = client => (client.state === 'banned' ? button('Unban', 'unban', client.ip) : mayBan(client) && button('Ban', 'ban', client.ip, 'danger'));
const address = client => [button(client.ip, 'client', client.ip, 'address'), ' ', chip(client.state)];
const refusals = client => html('span', { class: client.refused >= 0.05 ? 'alarm' : '' }, count(client.refused));
const more = (shown, total) => total > shown && html('small', {}, `${shown} of ${total.toLocaleString('en')}`);

// steady keeps rows in their places while a mouse is over them, so that a click meets the row that it was aimed at.
function steady(id, clients) {
  const box = byId(id);
  if (!matchMedia('(hover: hover)').matches || !box.matches(':hover')) return clients;
  const shown = [...box.querySelectorAll('.address')].map(cell => cell.dataset.subject);
  const place = client => (shown.includes(client.ip) ? shown.indexOf(client.ip) : shown.length);
  return clients.toSorted((a, b) => place(a) - place(b));
}

export function showTop({ top }) {
  // A phone has room for two figures.
  const lookOf = (...orders) => (orders.includes(top.by) ? 'number' : 'number detail');
  fill('top', top.clients.length === 0 ? empty('No requests in the last minute.') : table([
    ['Client', '', address],
    ['Req/s', 'number', c => count(c.requests)],
    ['Refused/s', lookOf('requests', 'refused'), refusals],
    ['Upstream', lookOf('upstream_time'), c => percent(share(c.upstream_time, top.upstream_time))],
    ['Body', 'number detail', c => (c.body_size ? size(c.body_size) : '–')],
    ['Conns', 'number detail', c => count(c.connections)],
    ['', 'number', banButton],
  ], steady('top', top.clients)), more(top.clients.length, top.total));
}

export const scoreMeter = score => html('meter', { min: 0, max: 100, low: 10, high: 50, optimum: 0, value: score, class: 'detail' });

export function showWatched({ watched }) {
  const clients = watched.clients.slice(0, 20);
  fill('watched', clients.length === 0 ? empty('Nobody is watched. A large body, or a slow, malformed or failed request, puts a client here.') : table([
    ['Client', '', address],
    ['Score', 'number', c => [count(c.score), scoreMeter(c.score)]],
    ['Refused/s', 'number detail', refusals],
    ['Body', 'number detail', c => (c.body_size ? size(c.body_size) : '–')],
    ['Conns', 'number', c => count(c.connections)],
    ['', 'number', banButton],
  ], steady('watched', clients)), more(clients.length, watched.total));
}

export function showLimits({ samples }) {
  const limits = Object.entries(samples.last.status.limits).map(([name, limit]) => ({ name, limit, refused: samples.refusalShare(name, 60, 0) }));
  const admits = limit => limit.rate ?? (limit.concurrent ? `${limit.concurrent} at once` : `credits, ${limit.credits} each`);
  fill('limits', table([
    ['Limit', '', ({ name }) => [name, samples.isSteadilyHigh(name) && html('small', { class: 'hint' }, 'Steadily high. Unless a few clients cause it, it is probably too strict.')]],
    ['Admits', '', ({ limit }) => [admits(limit), limit.configured_rate && html('small', {}, `in place of ${limit.configured_rate}, ${remaining(limit.until)}`)]],
    ['Refused', 'number', ({ refused }) => [percent(refused), html('meter', { low: 0.02, high: 0.1, optimum: 0, value: refused, class: 'detail' })]],
    ['', 'number', ({ name, limit }) => [limit.configured_rate && [button('Undo', 'restore', name), ' '], limit.rate && button('Edit', 'limit', name)]],
  ], limits));
}

export function showRanges({ bans, allows, samples }) {
  const rows = [
    ...(allows.allows ?? []).slice(0, mostRanges).map(range => ({ range, state: 'allowed', undo: button('Remove', 'disallow', range.ip) })),
    ...(bans.bans ?? []).slice(0, mostRanges).map(range => ({ range, state: 'banned', undo: button('Unban', 'unban', range.ip) })),
  ];
  fill('reach', samples.last.status.redis_healthy === null ? 'this node' : 'the whole cluster');
  fill('ranges', rows.length === 0 ? empty('None.') : table([
    ['Address', '', ({ range, state }) => [range.ip, ' ', chip(state), html('small', {}, range.automatic && 'automatic, ', remaining(range.until))]],
    ['', 'number', row => row.undo],
  ], rows), more(rows.length, bans.total + allows.total));
}
