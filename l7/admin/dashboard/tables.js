import { mayBan } from './culprit.js';
import { button, chip, empty, fill, html, more, steady, table } from './dom.js';
import { count, percent, remaining, share, size } from './format.js';
import { stateOf } from './words.js';

const mostRanges = 100;

export const banButton = client => (client.state === 'banned' ? button('Unban', 'unban', client.ip) : mayBan(client) && button('Ban', 'ban', client.ip, 'danger'));
const address = client => [button(client.ip, 'client', client.ip, 'address'), ' ', chip(stateOf(client))];
const refusedRate = client => html('span', { class: client.refused >= 0.05 ? 'alarm' : '' }, count(client.refused));
const ipOf = client => client.ip;

export function showTop({ top }) {
  // A phone has room for two figures.
  const lookOf = (...orders) => (orders.includes(top.by) ? 'number' : 'number detail');
  fill('top', top.clients.length === 0 ? empty('No requests in the last minute.') : table([
    ['Client', '', address],
    ['Req/s', 'number', c => count(c.requests)],
    ['Refused/s', lookOf('requests', 'refused'), refusedRate],
    ['Upstream', lookOf('upstream_time'), c => percent(share(c.upstream_time, top.upstream_time))],
    ['Body', 'number detail', c => (c.body_size ? size(c.body_size) : '–')],
    ['Conns', 'number detail', c => count(c.connections)],
    ['', 'number', banButton],
  ], steady('top', top.clients, ipOf), ipOf), more(top.clients.length, top.total));
}

export const scoreMeter = score => html('meter', { min: 0, max: 100, low: 10, high: 50, optimum: 0, value: score, class: 'detail' });

export function showWatched({ watched }) {
  const clients = watched.clients.slice(0, 20);
  fill('watched', clients.length === 0 ? empty('Nobody is watched. A large body, or a slow, malformed or failed request, puts a client here.') : table([
    ['Client', '', address],
    ['Score', 'number', c => [count(c.score), scoreMeter(c.score)]],
    ['Refused/s', 'number detail', refusedRate],
    ['Body', 'number detail', c => (c.body_size ? size(c.body_size) : '–')],
    ['Conns', 'number', c => count(c.connections)],
    ['', 'number', banButton],
  ], steady('watched', clients, ipOf), ipOf), more(clients.length, watched.total));
}

export function showLimits({ samples, status }) {
  const limits = Object.entries(status.limits).map(([name, limit]) => ({ name, limit, refused: samples.refusalShare(name, 60, 0) }));
  const admits = limit => limit.rate ?? (limit.concurrent ? `${limit.concurrent} at once` : `credits, ${limit.credits} each`);
  fill('limits', table([
    ['Limit', '', ({ name }) => [name, samples.isSteadilyHigh(name) && html('small', { class: 'hint' }, 'Steadily high. Unless a few clients cause it, it is probably too strict.')]],
    ['Admits', '', ({ limit }) => [admits(limit), limit.configured_rate && html('small', {}, `in place of ${limit.configured_rate}, ${remaining(limit.until)}`)]],
    ['Refused', 'number', ({ refused }) => [percent(refused), html('meter', { low: 0.02, high: 0.1, optimum: 0, value: refused, class: 'detail' })]],
    ['', 'number', ({ name, limit }) => [limit.configured_rate && [button('Undo', 'restore', name), ' '], limit.rate && button('Edit', 'limit', name)]],
  ], limits, ({ name }) => name));
}

// What was changed from this page comes first, then bans by hand, allows, and the automatic bans.
export function showRanges({ bans, allows, status, changed }) {
  const all = [
    ...(bans.bans ?? []).map(range => ({ range, state: 'banned', order: range.automatic ? 2 : 0, undo: ['Unban', 'unban'] })),
    ...(allows.allows ?? []).map(range => ({ range, state: 'allowed', order: 1, undo: ['Remove', 'disallow'] })),
  ];
  const newness = row => changed.lastIndexOf(row.range.ip), key = row => `${row.state} ${row.range.ip} ${row.order}`;
  const rows = all.toSorted((a, b) => newness(b) - newness(a) || a.order - b.order).slice(0, mostRanges);
  fill('reach', status.redis_healthy === null ? 'this node' : 'the whole cluster');
  fill('ranges', rows.length === 0 ? empty('None.') : table([
    ['Address', '', ({ range, state }) => [range.ip, ' ', chip(state), html('small', {}, range.automatic && 'automatic, ', remaining(range.until))]],
    ['', 'number', row => [button('Edit', row.state === 'banned' ? 'ban' : 'allow', row.range.ip), ' ', button(...row.undo, row.range.ip)]],
  ], steady('ranges', rows, key), key), more(rows.length, bans.total + allows.total));
}
