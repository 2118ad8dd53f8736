// What each button proposes, given its subject and the view.
import { call, get } from './api.js';
import { button, html, table } from './dom.js';
import { count, plural, span } from './format.js';
import { limitInWords, rankNames } from './words.js';

const escaped = encodeURIComponent;
const listed = (ranges, ip) => ranges?.find(range => range.ip === ip.trim() && !range.automatic);

function previewOf(found) {
  const ranks = Object.keys(rankNames).filter(rank => found.ranks[rank] > 0);
  return [
    html('p', {}, html('code', { class: 'text' }, found.flags)),
    html('p', {}, `In the last ${span(found.seconds)} it would have matched `, html('b', {}, `${count(found.matched)} of ${count(found.total)} requests`),
      `, from ${plural(found.addresses, 'address', 'addresses')}.`),
    ranks.length > 0 && table([['Rank', '', rank => rankNames[rank]], ['Requests', 'number', rank => count(found.ranks[rank])]], ranks),
    found.warnings.map(warning => html('p', { class: 'alarm' }, `Careful: ${warning}.`)),
  ];
}

// A rule's subject is its keys in JSON: a group's matchers, or a suggested rule.
function proposeRule(subject) {
  const { action = 'deny', duration = '1h', ...matchers } = JSON.parse(subject);
  const body = values => ({ ...matchers, ...values, ...values.action === 'limit' && !values.rate && { rate: '1/s' } });
  return {
    title: 'Make a rule', verb: 'Apply', danger: true, fields: { action, rate: '30/m', duration }, note: 'It acts on every node, before the rules of the policy file.',
    preview: async values => previewOf(await call('POST', 'rules/preview', { ...body(values), duration: '' })),
    send: values => call('POST', 'rules', body(values)), next: outcome => button('Undo', 'unrule', outcome.name),
  };
}

// An address may be blocked as part of a range, and then only the range can be unbanned.
async function proposeUnban(ip) {
  const client = await get(`clients/${escaped(ip)}`).catch(() => ({ bans: [] }));
  const wider = !client.bans.some(ban => ban.ip === client.ip || ban.ip === ip) && client.bans[0]?.ip, subject = wider || ip;
  return {
    title: `Unban ${subject}`, verb: 'Unban', fields: {},
    note: wider ? `${ip} is blocked as part of this range, and all of it is let in again. To let in that address alone, allow it.` : 'Its score is cleared too.',
    send: () => call('DELETE', `bans/${escaped(subject)}`), next: outcome => outcome.unban && button(`Unban ${outcome.unban}`, 'unban', outcome.unban),
  };
}

const removal = (title, verb, note, path) => ({ title, verb, note, fields: {}, send: () => call('DELETE', path) });

function proposeShield(state, { status }) {
  const on = state === 'on';
  return {
    title: `Turn the shield ${state}`, verb: `Turn ${state}`, danger: !on, fields: { duration: '' },
    note: on ? 'Members and returning visitors go first whenever an upstream is short. This applies to every node.' : 'Nothing then holds a fleet back. This applies to every node.',
    // Going back to what the settings say leaves no override behind.
    send: async values => {
      const undone = status.shield_override && !values.duration && await call('DELETE', 'shield');
      return undone && (await get('status')).shield === on ? undone : call('PUT', 'shield', { on, ...values });
    },
  };
}

export const changes = {
  ban: (ip, view) => ({
    title: 'Ban', verb: 'Ban', danger: true, fields: { ip, duration: '1h' }, note: 'Everyone behind this address is turned away.',
    present: values => listed(view.bans.bans, values.ip), send: values => call('POST', 'bans', values),
    next: outcome => outcome.disallow && button(`Stop allowing ${outcome.disallow}`, 'disallow', outcome.disallow),
  }),
  allow: (ip, view) => ({
    title: 'Allow', verb: 'Allow', fields: { ip, duration: '1h' }, note: 'No limit, rule or ban applies to an allowed address.',
    present: values => listed(view.allows.allows, values.ip), send: values => call('POST', 'allows', values),
  }),
  limit: (name, { status }) => ({
    title: limitInWords(name), verb: 'Apply', fields: { rate: status.limits[name]?.rate ?? '', duration: '1h' },
    note: 'This applies to every client of the limit. The policy file stays as it is.',
    present: () => status.overrides[name], send: values => call('PUT', `limits/${escaped(name)}`, values), next: () => button('Undo', 'restore', name),
  }),
  unban: proposeUnban,
  rule: proposeRule,
  shield: proposeShield,
  disallow: ip => removal(`Stop allowing ${ip}`, 'Remove', 'Limits apply to it again.', `allows/${escaped(ip)}`),
  restore: name => removal(`Undo the override of ${name}`, 'Undo', 'The settings decide again.', `limits/${escaped(name)}`),
  unrule: name => removal(`Remove the rule ${name}`, 'Remove', 'The requests that it matches are treated like any others again.', `rules/${escaped(name)}`),
  token: () => ({
    title: 'Admin token', verb: 'Use', fields: { token: '' }, note: 'Changes need it, and so does this page from beyond loopback.',
    send: () => ({ result: 'The token is right' }),
  }),
};
