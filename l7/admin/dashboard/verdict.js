import { button, fill, html } from './dom.js';
import { count, percent, plural, share, sum } from './format.js';
import { isFault } from './history.js';

export const mayBan = client => ['normal', 'watched', 'tightened'].includes(client.state);

// culprit names a client only on evidence: to be the busiest on a quiet night is none.
function culprit(view, isStrained) {
  const clients = [...view.busiest.clients, ...view.top.clients, ...view.costliest.clients, ...view.watched.clients].filter(mayBan);
  const worst = measure => clients.reduce((a, b) => (a && a[measure] >= b[measure] ? a : b), undefined);
  const costliest = worst('upstream_time'), loudest = worst('refused'), highest = worst('score');
  const cost = client => share(client.upstream_time, view.busiest.upstream_time);
  const traffic = client => [client.ip, `sends ${count(client.requests)} requests/s, of which ${percent(share(client.refused, client.requests))} are refused, `
    + `and takes ${percent(cost(client))} of the upstream's time.`];
  if (isStrained && costliest && view.busiest.total > 2 && cost(costliest) >= 0.4) return traffic(costliest);
  if (loudest?.refused >= 1 && loudest.refused >= 0.1 * sum(view.busiest.clients.filter(mayBan).map(c => c.refused))) return traffic(loudest);
  if (highest?.score >= 50) return [highest.ip, `has a score of ${count(highest.score)} and holds ${plural(highest.connections, 'connection')}.`];
  return [];
}

function headline(status, rates) {
  const all = rates.passed + rates.refused + rates.faults, failed = share(rates.faults + rates.errors, rates.passed + rates.faults);
  const overloaded = Object.keys(status.upstreams).filter(name => status.upstreams[name].overloaded);
  const [reason] = Object.entries(rates.reasons).filter(([name]) => !isFault(name)).toSorted((a, b) => b[1] - a[1])[0] ?? [];
  if (failed >= 0.05 && rates.faults + rates.errors >= 0.5) return ['bad', `The upstream fails ${percent(failed)} of its requests`];
  if (overloaded.length > 0) return ['bad', `Upstream ${overloaded.join(', ')} is overloaded`];
  if (rates.refused >= 1) return ['warn', `Refusing ${percent(share(rates.refused, all))} of traffic, mostly for “${reason}”`];
  if (rates.wouldRefuse >= 1) return ['warn', `Dry-run lets ${count(rates.wouldRefuse)} requests/s pass that it would refuse`];
  return ['good', all > 0 ? 'All is calm' : 'No requests at present'];
}

export function announce(tone, title, detail, ...buttons) {
  document.title = tone === 'good' ? 'Seawall' : `${title} · Seawall`;
  fill('verdict', html('div', { class: `verdict ${tone}` }, html('div', {}, html('h2', {}, title), html('p', {}, detail)), buttons));
}

export function showVerdict(view) {
  const { rates } = view.samples.last;
  if (!rates) return announce('good', 'Measuring…', 'Rates need a second reading.');
  const [tone, title] = headline(view.samples.last.status, rates);
  const [ip, conduct] = culprit(view, tone === 'bad');
  if (ip) {
    return announce(tone === 'good' ? 'warn' : tone, tone === 'good' ? 'One client misbehaves' : title, [html('b', {}, ip), ` ${conduct}`],
      button('Evidence', 'client', ip), button(`Ban ${ip}`, 'ban', ip, 'primary danger'));
  }
  if (tone === 'good') return announce(tone, title, `${count(rates.passed)} requests/s pass.`);
  return announce(tone, title, `${count(rates.passed)} requests/s pass. No client that is still let in stands out.`,
    button('Change the rate per address', 'limit', 'ip'));
}
