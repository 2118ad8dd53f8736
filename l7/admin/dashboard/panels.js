import { clientPlot, sizeHistogram, timeChart } from './charts.js';
import { button, byId, chip, empty, fill, html } from './dom.js';
import { count, millis, percent, plural, remaining, share, span, sum } from './format.js';
import { overloadedOf } from './verdict.js';

export function showNode({ samples, status, restartedAt }) {
  const full = share(status.table.keys, status.table.capacity);
  const redis = { null: chip('one node, no Redis', ''), true: chip(`Redis healthy, ${plural(status.nodes, 'node')}`, 'good'), false: chip('Redis down', 'bad') };
  fill('node', redis[status.redis_healthy], chip(`shield ${status.shield ? 'on' : 'off'}${status.shield_override?.until ? `, ${remaining(status.shield_override.until)}` : ''}`, status.shield ? 'good' : ''),
    status.dry_run && chip('dry-run: limits refuse nobody', 'warn'), status.draining && chip('draining', 'warn'));
  fill('switch', status.shield ? button('Shield off…', 'shield', 'off') : button('Shield on…', 'shield', 'on'));
  fill('warnings', [
    samples.last.time - restartedAt < 120 && `The proxy restarted ${span(samples.last.time - restartedAt)} ago. Its counts and lists began anew; the charts go on.`,
    ...status.warnings,
    full >= 0.85 && `The counter table is ${percent(full)} full; raise --max-keys.`,
    samples.linesDropped > 0 && `The access log has dropped ${plural(samples.linesDropped, 'line')} in the last minute.`,
  ].filter(Boolean).map(warning => html('li', {}, warning)));
  fill('about', `${status.version} · pid ${status.pid} · up ${span(samples.last.time - Date.parse(status.started) / 1000)} · table ${percent(full)} full · `,
    status.redis_healthy === null ? 'All figures are this node\'s.' : 'Traffic and scores are this node\'s. Rules, bans, allows, overrides and the count of nodes are the cluster\'s.');
}

export function showFigures({ samples, status }) {
  const { rates, queued } = samples.last, minute = samples.over(60);
  const figure = (name, value, note, tone) => html('div', { class: tone || '' }, html('dt', {}, name), html('dd', {}, html('b', {}, rates ? value : '–'), html('small', {}, note)));
  const { passed = 0, refused = 0, errors = 0, faults = 0, median = null, slow = null } = rates ?? {};
  const hasSeats = Object.keys(status.upstreams).length > 0;
  fill('figures',
    figure('Passed', `${count(passed)}/s`, `${count(errors + faults)}/s fail at the upstream`),
    figure('Refused', `${count(refused)}/s`, `${percent(share(refused, passed + refused + faults))} of traffic`, refused >= 1 && 'warn'),
    figure('Real people refused', count(minute?.good ?? 0), `last minute; ${count(status.good_refused)} since start`, minute?.good > 0 && 'bad'),
    figure('Upstream P95', millis(slow), `median ${millis(median)}`),
    figure('Queued', hasSeats ? count(queued) : 'off', hasSeats ? `P95 wait ${millis(rates?.wait ?? null)}` : 'no shield, so no queue', overloadedOf(status).length > 0 && 'bad'),
    figure('Connections', count(status.connections.total), `${count(status.connections.heads)} await a head`));
}

const colorOf = new Map();

// reasonSeries gives the commonest reasons a color each, which a reason keeps while it is among them.
function reasonSeries(samples) {
  const colors = 5, totals = new Map();
  for (const [reason, rate] of samples.flatMap(s => Object.entries(s.rates.reasons))) if (rate > 0) totals.set(reason, (totals.get(reason) ?? 0) + rate);
  const ranked = [...totals.keys()].toSorted((a, b) => totals.get(b) - totals.get(a));
  const of = reasons => s => sum(reasons.map(reason => s.rates.reasons[reason] ?? 0));
  const shown = ranked.slice(0, colors);
  for (const name of colorOf.keys()) if (!shown.includes(name)) colorOf.delete(name);
  for (const name of shown) if (!colorOf.has(name)) colorOf.set(name, [1, 2, 3, 4, 5].find(color => ![...colorOf.values()].includes(color)));
  const series = shown.toSorted().map(name => ({ name, color: colorOf.get(name), value: of([name]) }));
  return ranked.length > colors ? [...series, { name: 'other', color: 6, value: of(ranked.slice(colors)) }] : series;
}

export function showCharts({ samples, status }) {
  const rated = samples.all.filter(s => s.rates);
  timeChart('traffic', rated, [{ name: 'passed', color: 0, value: s => s.rates.passed }, ...reasonSeries(rated)], { stacked: true });
  timeChart('connections', samples.all, Object.entries({ idle: 6, serving: 0, heads: 2, closing: 3 })
    .map(([name, color]) => ({ name, color, value: s => s.connections[name] })), { stacked: true });
  timeChart('latency', rated, [
    { name: 'median', color: 0, value: s => s.rates.median }, { name: 'P95', color: 4, value: s => s.rates.slow },
    { name: 'queue P95', color: 2, value: s => s.rates.wait },
  ], { format: millis });
  if (Object.keys(status.upstreams).length === 0) {
    fill('queue', empty('Nothing queues. Turn the shield on to share an overloaded upstream fairly.'));
  } else {
    timeChart('queue', samples.all, Object.entries({ seats: 6, taken: 0, queued: 1 })
      .map(([name, color]) => ({ name, color, value: s => s[name] })));
  }
}

export function showRisk({ traffic, busiest, watched }) {
  const { baselines, body_bytes: sizes } = traffic, choice = byId('baseline');
  fill('baseline', baselines.map(({ route }) => html('option', { value: route }, route)));
  choice.hidden = baselines.length < 2;
  const baseline = baselines.find(({ route }) => route === choice.value);
  const clients = new Map([...watched.clients, ...busiest.clients].filter(c => c.requests > 0).map(c => [c.ip, c]));
  clientPlot('plot', [...clients.values()], baseline);
  sizeHistogram('sizes', sizes, baseline);
}
