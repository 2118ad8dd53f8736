// The three questions at the top.
import { culprit, harmer, heldCohort, stoppedFleet } from './culprit.js';
import { button, fill, html, table } from './dom.js';
import { count, millis, percent, plural, share } from './format.js';
import { overloadedOf, stopButton, upstreamTrouble } from './verdict.js';
import { rankNames } from './words.js';

const answer = (tone, text) => html('p', { class: `answer ${tone}` }, text);

function pressure(view) {
  const { status, samples } = view, { rates, seats, taken, queued } = samples.last;
  const facts = html('p', {}, `${count(rates.passed)} requests/s pass, and ${count(rates.refused)} are refused. Upstream P95 ${millis(rates.slow)}.`,
    seats > 0 && ` ${taken} of ${plural(seats, 'seat')} taken, ${count(queued)} waiting.`);
  if (overloadedOf(status).length > 0 || status.suggestion) return [answer('bad', 'Yes, it is overloaded'), facts];
  if (upstreamTrouble(view)[0] === 'bad') return [answer('bad', 'The upstream is failing'), facts];
  if (rates.refused >= 1 || status.staller) return [answer('warn', 'Yes, and it is held off'), facts];
  return [answer('good', 'No'), facts];
}

// A challenge is a step on the way to a page, and a client that left was not refused.
const servedShare = group => share(group.served, group.served + group.refused + group.failed);

function people(view) {
  const rows = Object.keys(rankNames).flatMap(rank => view.ranks.groups.filter(group => group.name === rank));
  const known = rows.filter(group => group.name === 'member' || group.name === 'returning'), judged = known.length > 0 ? known : rows;
  const worst = Math.min(...judged.filter(group => group.served + group.refused + group.failed > 0).map(servedShare));
  let verdict = answer('good', rows.length > 0 ? 'Yes' : 'Nobody is asking');
  if (harmer(view) || worst < 0.9 && (known.length > 0 || rows.some(group => group.failed > 0))) verdict = answer('bad', 'Not all of them');
  else if (worst < 0.99) verdict = answer('warn', known.length > 0 ? 'Most of them' : 'Only strangers are asking');
  return [verdict, rows.length > 0 && table([
    ['Rank', '', group => rankNames[group.name]], ['Requests', 'number', group => count(group.requests)],
    ['Served', 'number', group => percent(share(group.served, group.requests))], ['Challenged', 'number', group => percent(share(group.challenged, group.requests))],
  ], rows, group => group.name), !view.status.shield && html('small', {}, 'Without the shield, nearly everyone is a stranger.')];
}

function cause(view) {
  const found = view.status.suggestion, isOverloaded = overloadedOf(view.status).length > 0, [ip, conduct] = culprit(view, isOverloaded);
  const stopped = stoppedFleet(view), cohort = stopped ?? (isOverloaded && !ip && heldCohort(view));
  if (found) {
    return [answer('bad', `${plural(found.addresses, 'address', 'addresses')} that act alike`), html('p', {}, `${found.about}.`),
      html('p', {}, `${count(found.rate)} requests/s, ${percent(found.share)} of all. ${percent(found.usual)} of the usual traffic looks like it. `, stopButton(found))];
  }
  const isPressed = isOverloaded || view.samples.last.rates.refused >= 1;
  if (cohort) {
    return [answer('warn', stopped ? 'A fleet, which is being refused' : 'Mostly one cohort'), html('p', {}, `${cohort.about}.`),
      html('p', {}, `${percent(share(cohort.requests, view.cohorts.requests))} of all requests. `, !stopped && cohort.match && button('Make a rule…', 'rule', JSON.stringify(cohort.match)))];
  }
  if (ip) return [answer('warn', 'One client'), html('p', {}, button(ip, 'client', ip, 'address'), ` ${conduct}`)];
  return isPressed ? [answer('warn', 'Nobody stands out'), html('p', {}, 'The groups below say more.')] : answer('good', 'Nobody');
}

export function showAnswers(view) {
  for (const [id, show] of Object.entries({ pressure, people, cause })) fill(id, view.samples.last.rates ? show(view) : answer('', '…'));
}
