import { button, chip, empty, fill, html, more, steady, table } from './dom.js';
import { count, percent, remaining, share } from './format.js';

const mostRules = 100;

export function showGroups({ groups }) {
  const key = group => `${groups.group} ${group.name}`, part = name => group => percent(share(group[name], group.requests));
  const people = group => group.ranks.member + group.ranks.returning;
  const name = group => [
    html('span', { class: 'text' }, group.name || '(none)'), groups.group !== 'rank' && people(group) > 0 && [' ', chip(`${percent(share(people(group), group.requests))} known`, 'good')],
    group.about && html('small', { class: 'text' }, group.about),
  ];
  fill('groups', groups.note ? empty(`${groups.note[0].toUpperCase()}${groups.note.slice(1)}.`) : groups.groups.length === 0 ? empty('No requests in that time.') : table([
    ['Group', '', name],
    ['Requests', 'number', group => count(group.requests)],
    ['Addresses', 'number', group => count(group.addresses)],
    ['Upstream', 'number detail', group => percent(share(group.upstream_time, groups.upstream_time))],
    ['Served', 'number detail', part('served')], ['Challenged', 'number detail', part('challenged')], ['Refused', 'number detail', part('refused')],
    ['', 'number', group => group.match && button('Rule…', 'rule', JSON.stringify(group.match))],
  ], steady('groups', groups.groups, key), key), !groups.note && more(groups.groups.length, groups.total));
}

export function showRules({ rules: { rules } }) {
  const lasts = rule => (rule.live || rule.until ? remaining(rule.until) : 'in the policy file');
  fill('rules', rules.length === 0 ? empty('None. Make one from a group.') : table([
    ['Rule', '', rule => [html('span', { class: 'text' }, rule.name), ' ', chip([rule.action, rule.rate, rule.dry_run && '(dry run)'].filter(Boolean).join(' '), rule.action === 'trust' ? 'good' : 'warn'),
      html('small', { class: 'text' }, rule.flags), html('small', {}, lasts(rule))]],
    ['Matched', 'number', rule => count(rule.matches)],
    ['', 'number', rule => rule.live && button('Undo', 'unrule', rule.name)],
  ], rules.slice(0, mostRules), rule => rule.name), more(Math.min(rules.length, mostRules), rules.length));
}
