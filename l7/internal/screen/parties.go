package screen

import "seawall/counters"

// tenantKey is the name of the key among whose values the queue shares an upstream.
const tenantKey = "tenant"

func (s *Screen) bindTenant() {
	if _, given := s.policy.Keys[tenantKey]; given {
		if k := s.bindKey(tenantKey, 0); !k.readsBody() {
			s.tenant = k
		}
	}
}

// Parties returns whom a request that has passed is charged to: its address, its verified user or else
// that address again, and its tenant or else the zero key.
func (s *Screen) Parties(p *State, now counters.Instant) (address, client, tenant counters.Key) {
	client = p.key
	if p.identity != nil && p.identity.user != (counters.Key{}) {
		client = p.identity.user
	}
	if s.tenant != nil {
		r := reader{Screen: s, p: p, now: now}
		if value, result := r.read(s.tenant); result == found {
			tenant = value
		}
	}
	return p.key, client, tenant
}

// HasToken reports whether the screen got as far as verifying a token, and found it good.
func (p *State) HasToken() bool { return p.identity != nil }
