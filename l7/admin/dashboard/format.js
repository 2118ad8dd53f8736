export const sum = values => values.reduce((a, b) => a + b, 0);
export const share = (part, whole) => (whole > 0 ? Math.min(1, part / whole) : 0);

// percent rounds neither a few to none, nor nearly all to all.
export const percent = x => (x > 0 && x < 0.005 ? '<1%' : `${x < 1 ? Math.min(99, Math.round(x * 100)) : 100}%`);
export const plural = (n, one, several = `${one}s`) => `${n.toLocaleString('en')} ${n === 1 ? one : several}`;

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
export const count = x => (x < 9.95 ? String(Number(x.toFixed(1))) : compact.format(Math.round(x)));

export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Math.round(bytes / 1024 ** power)} ${['B', 'KiB', 'MiB', 'GiB'][power]}`;
}

export function millis(ms) {
  if (ms === null) return '–';
  return ms < 1000 ? `${count(ms)} ms` : `${count(ms / 1000)} s`;
}

export function span(seconds) {
  const [length, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min']].find(([each]) => seconds >= 1.5 * each) ?? [1, 's'];
  return `${Math.max(0, Math.round(seconds / length))} ${unit}`;
}

// Ends are told by the proxy's clock, since the browser's may be wrong.
let clockLead = 0;
export const setClock = seconds => { clockLead = 1000 * seconds - performance.now(); };
export const secondsLeft = until => (Date.parse(until) - performance.now() - clockLead) / 1000;
export const remaining = until => (until ? `${span(secondsLeft(until))} left` : 'until undone');

// duration writes a time as the proxy reads it.
export function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (minutes >= 2880) return `${Number((minutes / 1440).toFixed(1))}d`;
  if (minutes >= 60) return `${Math.floor(minutes / 60)}h${minutes % 60 ? `${minutes % 60}m` : ''}`;
  return minutes > 1 ? `${minutes}m` : `${Math.max(1, Math.round(seconds))}s`;
}

// perSecond reads a rate such as 100/s, 5/10m or 20/day. One that is off has no bound.
export function perSecond(rate) {
  const [, times, length, unit] = /^(\d+)\/([\d.]*)(ms|[smhd])/.exec(rate) ?? [];
  return times ? times / ((length || 1) * { ms: 0.001, s: 1, m: 60, h: 3600, d: 86400 }[unit]) : Infinity;
}
