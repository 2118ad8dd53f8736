export const sum = values => values.reduce((a, b) => a + b, 0);
export const share = (part, whole) => (whole > 0 ? Math.min(1, part / whole) : 0);
export const percent = x => (x > 0 && x < 0.005 ? '<1%' : `${Math.round(x * 100)}%`);
export const plural = (n, noun) => `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;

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

export const remaining = until => (until ? `${span((Date.parse(until) - Date.now()) / 1000)} left` : 'until undone');
