// The operator's words for the proxy's own names.

const reasonNames = {
  rate: 'too many requests', joint: 'large bodies at a high rate', denied: 'denied', banned: 'banned', overload: 'overload', challenge: 'challenged',
  slow_header: 'unfinished heads', slow_body: 'slow bodies', slow_read: 'slow reading', conn_rate: 'too many new connections',
  conns_per_ip: 'too many connections', max_conns: 'no free slot', size: 'too large', header_size: 'heads too large', no_route: 'unknown host or path',
};
export const reasonInWords = reason => reasonNames[reason] ?? reason.replaceAll('_', ' ');

const limitNames = {
  ip: 'Requests per address', conn_rate: 'New connections', reset_rate: 'Cancelled streams', cluster_conns: 'Connections to all nodes',
  'effort:ip': 'Costly requests', 'checks:ip': 'Steps of a challenge', 'stalls:ip': 'Stalls', 'basic_auth:ip': 'Passwords tried',
};

export function limitInWords(name) {
  if (name.endsWith('/48')) return `${limitInWords(name.slice(0, -3))}, for its /48`;
  if (name.startsWith('ip:')) return `Requests per address on ${name.slice(3)}`;
  const [plain, listener] = name.split(' ');
  return Object.hasOwn(limitNames, plain) ? limitNames[plain] + (listener ? ` on ${listener}` : '') : `The limit ${name}`;
}

export const evidenceNames = {
  joint: 'Large bodies at a high rate', unfinished: 'Requests begun and left unfinished', malformed: 'Malformed requests',
  failure: 'Failures, such as wrong passwords', flood: 'Ten times over a limit',
};

export const rankNames = { member: 'Members', returning: 'Returning visitors', crawler: 'Search engines', stranger: 'Strangers' };

// stateOf says of a client with a clean record that a limit is holding it.
export const stateOf = client => (client.state === 'normal' && client.refused >= 0.05 ? 'limited' : client.state);
