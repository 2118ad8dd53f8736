package screen

import (
	"maps"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"seawall/counters"
	"seawall/l7/internal/params"
	"seawall/l7/internal/token"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// identity is all that requests need of a verified token, worked out once.
type identity struct {
	// keys go with Screen.claimKeys. The zero key stands for a missing claim.
	keys []counters.Key
	// lines are the fields for the upstream.
	lines []byte
	user  counters.Key
	// vouched marks the address and the minute for which the user was last vouched.
	vouched atomic.Uint64
}

// tokens is a verifier, and the settings from which it derives identities.
type tokens struct {
	*token.Verifier[identity]
	settings  policy.JWT
	claimKeys []*key
}

// bindTokens keeps the verifier before, with the tokens that it remembers, if it derives the same identities.
func (s *Screen) bindTokens(before *tokens) (err error) {
	if s.policy.JWT == nil {
		return nil
	}
	sameKey := func(a, b *key) bool { return a.name == b.name && reflect.DeepEqual(a.Key, b.Key) }
	if before != nil && reflect.DeepEqual(&before.settings, s.policy.JWT) && slices.EqualFunc(before.claimKeys, s.claimKeys, sameKey) {
		s.tokens = before
		return nil
	}
	s.tokens = &tokens{settings: *s.policy.JWT, claimKeys: s.claimKeys}
	s.tokens.Verifier, err = token.New(&s.tokens.settings, s.tokens.derive)
	return err
}

func (t *tokens) derive(id *identity, claims token.Claims) {
	var text []byte
	id.keys = make([]counters.Key, len(t.claimKeys))
	for i, k := range t.claimKeys {
		id.keys[i], _ = k.digest(&text, []byte(claims.Text(k.Claim)))
	}
	if subject := claims.Text("sub"); subject != "" {
		id.user = counters.TextKey([]byte(subject))
	} else if len(id.keys) > 0 {
		id.user = id.keys[0]
	}
	settings := &t.settings
	for _, claim := range slices.Sorted(maps.Keys(settings.Forward)) {
		// The upstream would trim the spaces off "admin ", and take it for someone else.
		if value := []byte(claims.Text(claim)); len(value) > 0 && wire.IsFieldValue(value) && len(wire.TrimSpace(value)) == len(value) {
			id.lines = wire.AppendField(id.lines, settings.Forward[claim], value)
		}
	}
	if settings.VerifiedHeader != "" {
		id.lines = wire.AppendField(id.lines, settings.VerifiedHeader, "true")
	}
}

func (s *Screen) findToken(request *wire.Request) (t token.Token, found bool) {
	const scheme = "bearer "
	if value := request.First(wire.Authorization); len(value) > len(scheme) && wire.EqualFold(value[:len(scheme)], scheme) {
		t, found = token.Parse(wire.TrimSpace(value[len(scheme):]))
	}
	if cookie := s.policy.JWT.Cookie; !found && cookie != "" {
		t, found = token.Parse(params.Cookie(&request.Fields, cookie))
	}
	return t, found
}

// checkToken leaves a request with a missing or bad token anonymous.
func (s *Screen) checkToken(p *State, now counters.Instant) Step {
	if s.tokens == nil {
		return Pass
	}
	t, found := s.findToken(p.Request)
	if !found {
		return Pass
	}
	seconds := s.unixSeconds(now)
	p.identity = s.tokens.Remembered(t, seconds)
	if p.identity == nil {
		if step := s.peekByAddress(p, now); step != Pass {
			return step
		}
		if !p.Route.Exempt || s.affords(p, now) {
			p.identity = s.tokens.Verify(t, seconds)
		}
	}
	return Pass
}

// recognize is checkToken for a rank that is needed before the limits.
func (s *Screen) recognize(p *State, now counters.Instant) {
	if s.tokens == nil {
		return
	}
	if t, found := s.findToken(p.Request); found {
		p.identity = s.tokens.Remembered(t, s.unixSeconds(now))
		if p.identity == nil && s.affords(p, now) {
			p.identity = s.tokens.Verify(t, s.unixSeconds(now))
		}
	}
}

// vouch tells the score that a real user is at this address, about once a minute.
func (s *Screen) vouch(p *State, now counters.Instant) {
	id := p.identity
	if id == nil || id.user == (counters.Key{}) {
		return
	}
	if mark := p.key.Hash() + uint64(now/counters.Instant(time.Minute)); id.vouched.Load() != mark {
		id.vouched.Store(mark)
		s.score.Vouch(p.key, id.user, now)
	}
}

// Verified reports whether a request that has passed has a good token, or a key from a values file.
func (s *Screen) Verified(p *State) bool {
	r := reader{Screen: s, p: p}
	return p.identity != nil || slices.ContainsFunc(s.listedKeys, func(k *key) bool {
		_, result := r.read(k)
		return result == found
	})
}

// Vouches is Verified for a request that has only been described.
func (s *Screen) Vouches(p *State, now counters.Instant) bool {
	s.checkToken(p, now)
	return s.Verified(p)
}

// AppendRequestFields appends the lines that tell the upstream who the verified client is.
func (p *State) AppendRequestFields(dst []byte) []byte {
	if p.identity == nil {
		return dst
	}
	return append(dst, p.identity.lines...)
}
