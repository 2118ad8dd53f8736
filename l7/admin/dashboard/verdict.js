import { culprit, harmer, stoppedFleet } from './culprit.js';
import { button, fill, html } from './dom.js';
import { count, percent, share } from './format.js';
import { isFault } from './history.js';
import { limitInWords, reasonInWords } from './words.js';

export function announce(tone, title, detail, ...buttons) {
  document.title = tone === 'good' ? 'Seawall' : `${title} · Seawall`;
  fill('verdict', html('div', { class: `verdict ${tone}` }, html('div', {}, html('h2', {}, title), html('p', {}, detail)), buttons));
}

export const overloadedOf = status => Object.keys(status.upstreams).filter(name => status.upstreams[name].overloaded);
export const stopButton = suggestion => button('Stop it…', 'rule', JSON.stringify(suggestion.rule), 'primary danger');

// Each of these returns the arguments of announce, if its trouble is at hand.

export function upstreamTrouble({ status, samples }) {
  const rates = samples.over(5), failures = rates.faults + rates.errors, failed = share(failures, rates.passed + rates.faults);
  const down = Object.entries(status.down).map(([name, servers]) => `${servers.join(', ')} of the upstream ${name} is down.`);
  const advice = [[...down, 'The fault is behind the proxy; no limit or ban will mend it.'].join(' '), button('Show the upstreams', 'show', 'upstreams')];
  if (rates.faults > 0 && rates.passed === 0) return ['bad', 'The upstream is not answering', ...advice];
  if (failed >= 0.05 && failures >= 0.5) return ['bad', `The upstream fails ${percent(failed)} of its requests`, ...advice];
  if (samples.over(3).isStuck) return ['bad', 'The upstream is not answering', `${count(samples.last.waiting)} requests wait for it.`, advice[1]];
  return down.length > 0 && ['warn', 'A server of the upstream is down', ...advice];
}

function harm(view) {
  const cause = harmer(view), title = 'Real people are being refused', limit = view.status.limits[cause];
  if (cause?.startsWith('rule:')) {
    const name = cause.slice('rule:'.length), rule = view.rules.rules.find(r => r.name === name);
    return rule && ['bad', title, `The rule ${name} turns away members or returning visitors.`, rule.live && button('Undo', 'unrule', name, 'primary')];
  }
  if (limit?.configured_rate) {
    return ['bad', title, `${limitInWords(cause)} was changed from ${limit.configured_rate} to ${limit.rate}, which is too low for ordinary visitors.`, button('Undo', 'restore', cause, 'primary')];
  }
  if (limit) return ['bad', title, `${limitInWords(cause)} is too strict for ordinary visitors.`, limit.rate && button('Raise it…', 'limit', cause, 'primary')];
  return cause && cause !== 'overload' && ['bad', title, `The reason given is: ${reasonInWords(cause)}.`];
}

function fleet({ status }) {
  const found = status.suggestion;
  return found && ['bad', found.addresses > 20 ? 'A fleet is overloading the site' : 'A flood is overloading the site', `${found.about}.`, stopButton(found)];
}

const blame = ([ip, conduct]) => [[html('b', {}, ip), ` ${conduct}`], button('Evidence', 'client', ip), button(`Ban ${ip}`, 'ban', ip, 'primary danger')];

function overload(view) {
  const names = overloadedOf(view.status), found = culprit(view, true), title = `Upstream ${names.join(', ')} is overloaded`;
  if (names.length === 0 && !view.status.warnings.some(warning => warning.includes('is falling behind'))) return false;
  const heading = names.length > 0 ? title : 'The upstream is falling behind';
  if (stoppedFleet(view) && view.samples.last.queued === 0) return ['warn', 'The fleet is being refused', 'Nothing waits for the upstream. The overload counts as over after some calm seconds.'];
  if (found.length > 0) return ['bad', heading, ...blame(found)];
  if (!view.status.shield) return ['bad', heading, 'No client stands out. The shield keeps its time for members and returning visitors.', button('Turn the shield on…', 'shield', 'on', 'primary')];
  return ['warn', heading, 'The shield puts members and returning visitors first. No rule tells the rest of the traffic from real newcomers.'];
}

function refusals(view) {
  const { rates } = view.samples.last, found = culprit(view, false), all = rates.passed + rates.refused + rates.faults;
  const [reason] = Object.entries(rates.reasons).filter(([name]) => !isFault(name)).toSorted((a, b) => b[1] - a[1])[0] ?? [];
  const title = rates.refused >= 1 && `Refusing ${percent(share(rates.refused, all))} of traffic, mostly as ${reasonInWords(reason)}`;
  if (view.status.staller) return ['warn', 'One client holds many unfinished requests', ...blame(found)];
  if (found.length > 0) return ['warn', title || 'One client misbehaves', ...blame(found)];
  if (title) return ['warn', title, `${count(rates.passed)} requests/s pass. No client that is still let in stands out.`, button('Show the groups', 'show', 'groups')];
  return rates.wouldRefuse >= 1 && ['warn', `Dry runs let ${count(rates.wouldRefuse)} requests/s pass that they would refuse`, `${count(rates.passed)} requests/s pass.`];
}

export function showVerdict(view) {
  const { rates } = view.samples.last;
  if (!rates) return announce('good', 'Measuring…', 'Rates need a second reading.');
  const failing = upstreamTrouble(view), isSevere = failing[0] === 'bad' && !view.status.suggestion;
  const calm = ['good', rates.passed + rates.refused > 0 ? 'All is calm' : 'No requests at present', `${count(rates.passed)} requests/s pass.`];
  return announce(...harm(view) || isSevere && failing || fleet(view) || overload(view) || refusals(view) || failing || calm);
}
