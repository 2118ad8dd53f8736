import { share, sum } from './format.js';

// Readings older than fineSeconds are thinned to one for each step.
const keptSeconds = 3600, fineSeconds = 120, stepSeconds = 10;

const minus = (now, before) => Object.fromEntries(Object.entries(now).map(([name, n]) => [name, n - (before[name] ?? 0)]));
export const isFault = reason => reason.startsWith('upstream_');

// quantile interpolates within a histogram whose index i holds the values above 2^(i-1), up to 2^i.
export function quantile(counts, q) {
  let rank = q * sum(counts);
  for (const [i, n] of counts.entries()) {
    if (n > 0 && rank <= n) return 2 ** (i - 1 + rank / n);
    rank -= n;
  }
  return null;
}

// Samples holds the readings of the last hour. The proxy gives only totals; rates are their differences.
export class Samples {
  all = [];

  // A point is one of /api/history. run names the process, as a new one counts from zero.
  add(point, run, status) {
    if (point.time <= this.last?.time && run === this.last.run) return;
    const sample = { ...point, run, limits: status?.limits, linesDropped: status?.log_lines_dropped };
    let step;
    this.all = [...this.all.filter(s => {
      const isFirstOfStep = step !== Math.floor(s.time / stepSeconds), age = sample.time - s.time;
      step = Math.floor(s.time / stepSeconds);
      return age > 0 && age <= keptSeconds && (age <= fineSeconds || isFirstOfStep);
    }), sample];
    sample.rates = this.over(5);
  }

  get last() { return this.all.at(-1); }

  // before gives the latest of this process's samples that is at least that much older than the newest, or else the oldest.
  before(seconds, fits = () => true) {
    const run = this.all.filter(s => s.run === this.last.run && fits(s));
    return run.findLast(s => s.time <= this.last.time - seconds + 0.5) ?? run[0];
  }

  // over gives the rates of the last seconds, or null while there is only one sample.
  over(seconds) {
    const from = this.before(seconds), to = this.last, elapsed = to.time - from.time;
    if (elapsed <= 0) return null;
    const ratesOf = name => Object.fromEntries(Object.entries(minus(to[name], from[name])).map(([key, n]) => [key, Math.max(0, n) / elapsed]));
    const time = (name, q) => {
      const microseconds = quantile(to[name].map((n, i) => n - from[name][i]), q);
      return microseconds === null ? null : microseconds / 1000;
    };
    const reasons = ratesOf('refused'), classes = ratesOf('passed');
    const total = wanted => sum(Object.keys(reasons).filter(wanted).map(reason => reasons[reason]));
    return {
      elapsed, reasons, passed: sum(Object.values(classes)), errors: classes['5xx'],
      refused: total(reason => !isFault(reason)), faults: total(isFault), wouldRefuse: sum(Object.values(ratesOf('would_refuse'))),
      good: to.good_refused - from.good_refused, isStuck: to.ended === from.ended && to.waiting > from.waiting && from.waiting > 0,
      median: time('upstream_microseconds', 0.5), slow: time('upstream_microseconds', 0.95), wait: time('queue_microseconds', 0.95),
    };
  }

  // linesDropped is how many the access log has lost in the last minute.
  get linesDropped() { return this.last.linesDropped - this.before(60, s => s.limits).linesDropped; }

  // refusalShare is a limit's, between two moments that are given in seconds ago.
  refusalShare(name, from, to) {
    const [old, recent] = [from, to].map(ago => this.before(ago, s => s.limits).limits[name] ?? { passed: 0, refused: 0 });
    const refused = Math.max(0, recent.refused - old.refused);
    return share(refused, refused + Math.max(0, recent.passed - old.passed));
  }

  // isSteadilyHigh says that a limit refused a tenth or more in each part of the last half minute.
  isSteadilyHigh(name) {
    return this.last.time - this.before(30, s => s.limits).time >= 29.5 && [30, 20, 10].every(ago => this.refusalShare(name, ago, ago - 10) >= 0.1);
  }
}
