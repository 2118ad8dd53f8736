import { share, sum } from './format.js';

const keptSeconds = 300;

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

// Samples holds the readings of the last minutes. The proxy gives only totals; rates are their differences.
export class Samples {
  all = [];

  add(status, traffic) {
    const last = this.last;
    // A new process counts from zero.
    if (last && (last.status.pid !== status.pid || last.traffic.uptime >= traffic.uptime)) this.all = [];
    const sample = { status, traffic, time: traffic.uptime };
    this.all.push(sample);
    this.all = this.all.filter(s => s.time >= sample.time - keptSeconds);
    sample.rates = this.over(5);
  }

  get last() { return this.all.at(-1); }

  // before gives the latest sample that is at least that much older than the newest, or else the oldest.
  before(seconds) {
    return this.all.findLast(s => s.time <= this.last.time - seconds + 0.5) ?? this.all[0];
  }

  // over gives the rates of the last seconds, or null while there is only one sample.
  over(seconds) {
    const from = this.before(seconds), to = this.last, elapsed = to.time - from.time;
    if (elapsed <= 0) return null;
    const perSecond = (now, then) =>
      Object.fromEntries(Object.entries(minus(now, then)).map(([name, n]) => [name, Math.max(0, n) / elapsed]));
    const time = (name, q) => {
      const microseconds = quantile(to.traffic[name].map((n, i) => n - from.traffic[name][i]), q);
      return microseconds === null ? null : microseconds / 1000;
    };
    const reasons = perSecond(to.status.refused, from.status.refused), classes = perSecond(to.traffic.passed, from.traffic.passed);
    const total = wanted => sum(Object.keys(reasons).filter(wanted).map(reason => reasons[reason]));
    return {
      reasons, passed: sum(Object.values(classes)), errors: classes['5xx'],
      refused: total(reason => !isFault(reason)), faults: total(isFault),
      wouldRefuse: sum(Object.values(perSecond(to.status.would_refuse, from.status.would_refuse))),
      good: to.traffic.good_refused - from.traffic.good_refused,
      linesDropped: to.traffic.log_lines_dropped - from.traffic.log_lines_dropped,
      median: time('upstream_microseconds', 0.5), slow: time('upstream_microseconds', 0.95), wait: time('queue_microseconds', 0.95),
    };
  }

  // refusalShare is a limit's, between two moments that are given in seconds ago.
  refusalShare(name, from, to) {
    const [old, recent] = [from, to].map(ago => this.before(ago).status.limits[name] ?? { passed: 0, refused: 0 });
    const refused = Math.max(0, recent.refused - old.refused);
    return share(refused, refused + Math.max(0, recent.passed - old.passed));
  }

  // isSteadilyHigh says that a limit refused a tenth or more in each part of the last half minute.
  isSteadilyHigh(name) {
    return this.last.time - this.all[0].time >= 30 && [30, 20, 10].every(ago => this.refusalShare(name, ago, ago - 10) >= 0.1);
  }
}
