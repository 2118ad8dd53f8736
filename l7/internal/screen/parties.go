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

// Senders returns the request's address, and its verified user or else that address again.
func (p *State) Senders() (address, client counters.Key) {
	if p.identity != nil && p.identity.user != (counters.Key{}) {
		return p.key, p.identity.user
	}
	return p.key, p.key
}

// Tenant returns that of a request that has passed, or else the zero key.
func (s *Screen) Tenant(p *State, now counters.Instant) counters.Key {
	if s.tenant != nil {
		r := reader{Screen: s, p: p, now: now}
		if value, result := r.read(s.tenant); result == found {
			return value
		}
	}
	return counters.Key{}
}

// HasToken reports whether the screen got as far as verifying a token, and found it good.
func (p *State) HasToken() bool { return p.identity != nil }
