import { count, percent, perSecond, plural, share, sum } from './format.js';

export const mayBan = client => ['normal', 'watched', 'tightened'].includes(client.state);

// usualRate is that of the middle client.
function usualRate(clients) {
  const rates = clients.map(c => c.requests).toSorted((a, b) => a - b);
  return rates[Math.floor((rates.length - 1) / 2)] ?? 0;
}

export const conductOf = (client, upstreamShare) => `sends ${count(client.requests)} requests/s, of which ${percent(share(client.refused, client.requests))} are refused, `
  + `and takes ${percent(upstreamShare)} of the upstream's time.`;

// culprit names a client only on evidence: to be the busiest on a quiet night is none, nor to be refused like everyone else.
export function culprit(view, isOverloaded) {
  const { staller } = view.status, everyone = view.busiest.clients;
  if (staller) return [staller.ip, `holds ${plural(staller.heads, 'connection')} on which it has not finished a request.`];
  const clients = [...everyone, ...view.top.clients, ...view.costliest.clients, ...view.watched.clients].filter(mayBan);
  const worst = measure => clients.reduce((a, b) => (a && a[measure] >= b[measure] ? a : b), undefined);
  const costliest = worst('upstream_time'), loudest = worst('refused'), highest = worst('score');
  const cost = client => share(client.upstream_time, view.busiest.upstream_time);
  if (isOverloaded && costliest && view.busiest.total > 2 && cost(costliest) >= 0.4) return [costliest.ip, conductOf(costliest, cost(costliest))];
  const standsOut = loudest?.refused >= 1 && (everyone.length < 2 || loudest.requests > 3 * usualRate(everyone) || loudest.requests > 20);
  if (standsOut && loudest.refused >= 0.1 * sum(everyone.filter(mayBan).map(c => c.refused))) return [loudest.ip, conductOf(loudest, cost(loudest))];
  if (highest?.score >= 50) return [highest.ip, `has a score of ${count(highest.score)} and holds ${plural(highest.connections, 'connection')}.`];
  return [];
}

// crowdedCohort returns a cohort of many addresses that sends much of the traffic, and of whose requests at least a part ends badly.
// To be large is no evidence: most honest visitors share a cohort too.
const crowdedCohort = ({ cohorts }, isHeld) => cohorts.groups.find(c => c.addresses > 20 && c.requests >= 0.25 * cohorts.requests && isHeld(c));
export const stoppedFleet = view => crowdedCohort(view, c => c.addresses >= c.requests / 4 && c.refused >= 0.9 * c.requests && !c.refused_by?.overload);
export const heldCohort = view => crowdedCohort(view, c => c.requests - c.served >= 0.5 * c.requests);

// A client that has asked only once has a rate below this, and no limit by address can have refused it.
const oneRequest = 0.1;

// harmer returns what refuses real people: a limit's name, rule:NAME or a reason. It is undefined if nothing does.
export function harmer({ status, samples, ranks, busiest }) {
  const causes = new Map();
  for (const group of ranks.groups.filter(g => g.name === 'member' || g.name === 'returning')) {
    for (const [cause, n] of Object.entries(group.refused_by ?? {})) causes.set(cause, (causes.get(cause) ?? 0) + n);
  }
  const refusing = Object.keys(status.limits).filter(name => samples.refusalShare(name, 10, 0) > 0);
  // Without ranks, people are those who ask no faster than the others, and no faster than the settings allow.
  const isOrdinary = (c, name) => c.refused > 0 && mayBan(c) && c.requests > oneRequest
    && c.requests <= Math.min(Math.max(5, 3 * usualRate(busiest.clients)), perSecond(status.limits[name].configured_rate ?? '5/s'));
  const changed = refusing.find(name => status.limits[name].configured_rate && (causes.has(name) || busiest.clients.some(c => isOrdinary(c, name))));
  if (changed) return changed;
  const hitsMost = name => busiest.clients.filter(c => isOrdinary(c, name)).length >= Math.max(3, busiest.total / 2);
  const [commonest] = [...causes.keys()].toSorted((a, b) => causes.get(b) - causes.get(a));
  if (commonest?.startsWith('rule:')) return commonest;
  // One refusal among many, as of a regular who begins to flood, is no headline.
  const recent = samples.over(10), isMany = recent?.good >= Math.max(2, 0.02 * recent?.passed * recent?.elapsed);
  return isMany ? commonest ?? refusing[0] : refusing.find(hitsMost);
}
