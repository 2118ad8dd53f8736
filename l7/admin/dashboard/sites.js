import { chip, empty, fill, html, more, table } from './dom.js';
import { plural, remaining, secondsLeft } from './format.js';

const mostRows = 100, week = 7 * 86400;

function list(id, columns, rows, none) {
  fill(id, rows.length === 0 ? empty(none) : table(columns, rows.slice(0, mostRows), row => row.name), more(Math.min(rows.length, mostRows), rows.length));
}

const text = words => html('span', { class: 'text' }, words);

export function showSites({ sites, status }) {
  list('sites', [['Hosts', '', site => text(site.hosts.join(', '))], ['Upstream', '', site => text(site.upstreams.join(', ') || 'none')]],
    sites.sites, 'One site, for every host.');

  const down = upstream => status.down[upstream.name] ?? [];
  const state = upstream => {
    const load = status.upstreams[upstream.name];
    if (down(upstream).length > 0) return chip(down(upstream).length < upstream.servers.length ? `${down(upstream).length} down` : 'down', 'bad');
    return [load?.overloaded ? chip('overloaded', 'bad') : chip('no fault seen', 'good'), load && html('small', {}, `${load.taken} of ${plural(load.seats, 'seat')}`)];
  };
  list('upstreams', [['Upstream', '', upstream => [text(upstream.name), html('small', { class: 'text' }, upstream.servers.join(', '))]], ['State', 'number', state]],
    sites.upstreams.toSorted((a, b) => down(b).length - down(a).length), 'None.');

  const left = certificate => (certificate.until ? secondsLeft(certificate.until) : -Infinity);
  const ends = c => (left(c) > 0 ? chip(remaining(c.until), left(c) < week && !c.ordered || c.failure ? 'warn' : 'good') : chip(c.until ? 'expired' : 'none yet', 'bad'));
  list('certificates', [
    ['Name', '', c => [text(c.name), html('small', { class: 'text' }, [c.issuer, c.ordered ? 'renewed by Seawall' : 'from a file'].filter(Boolean).join(', ')),
      c.failure && html('small', { class: 'text alarm' }, c.failure)]],
    ['Ends', 'number', ends],
  ], sites.certificates.toSorted((a, b) => left(a) - left(b) || 0), 'None.');
}
