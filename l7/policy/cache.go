package policy

import "time"

// Cache is how a route uses the cache, which Policy.CacheSize turns on.
type Cache struct {
	Off bool
	// KeepQuery holds patterns for the query parameters that count; nil keeps them all. The others
	// are left out of the key and of the upstream's request.
	KeepQuery []string
	// BypassCookies holds patterns for the names of cookies that take a request past the cache.
	BypassCookies []string
	// MissLimit is a key of Policy.Limits, which only requests that reach the upstream spend.
	MissLimit string
	// TTL is how long a reply that states no lifetime is fresh, if its request had neither cookies nor credentials.
	TTL time.Duration
}

// Challenge is when a browser has to show proof of work.
type Challenge uint8

// The times for a challenge.
const (
	// ChallengeUnset is off in a policy, or auto under its shield, and in a route whatever its policy says.
	ChallengeUnset Challenge = iota
	ChallengeOff
	// ChallengeAuto asks strangers during an overload, and tightened clients.
	ChallengeAuto
	ChallengeAlways
)

// The difficulties of a challenge. The usual one is about a second's work for a browser.
const (
	UsualChallengeBits = 16
	MaxChallengeBits   = 24
)

// ChallengeOn returns the challenge that is in force on a route; never ChallengeUnset.
func (p *Policy) ChallengeOn(route *Route) Challenge {
	if route.Challenge != ChallengeUnset {
		return route.Challenge
	}
	if p.Shield && p.Challenge == ChallengeUnset {
		return ChallengeAuto
	}
	return max(p.Challenge, ChallengeOff)
}

// Challenges reports whether any route or rule may challenge, which takes the Secret.
func (p *Policy) Challenges() bool {
	for i := range p.Routes {
		if p.ChallengeOn(&p.Routes[i]) != ChallengeOff {
			return true
		}
	}
	return p.ChallengeOn(&p.Default) != ChallengeOff || RulesChallenge(p.Rules)
}
