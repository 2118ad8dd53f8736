// Package basicauth is the step that asks for a name and a password (RFC 7617).
//
//   - No hash is computed on a loop, and wrong passwords get at most a quarter of one core.
//   - Credentials that are in use are hashed once, however many requests bring them at a time.
//   - Only salted digests of credentials are kept.
package basicauth

import (
	"bytes"
	"encoding/base64"
	"slices"
	"time"

	"seawall/counters"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// maxCredentials bounds the work of the hashes whose cost grows with the password.
const maxCredentials = 512

// Screen is what the step asks of the screen's.
type Screen interface {
	Routes() []*screen.Route
	Parties() (address, client, tenant counters.Key)
	Allowed() bool
}

// Used reports whether any route needs a password.
func Used(routes []*screen.Route) bool {
	return slices.ContainsFunc(routes, func(route *screen.Route) bool { return route.BasicAuth != nil })
}

// Step returns nil without a checker. A path that can be read in several ways needs the password of each route.
func Step(c *Checker, s Screen) pipeline.Step {
	if c == nil {
		return nil
	}
	return func(r *pipeline.Request, _ pipeline.Steps) error {
		for _, route := range s.Routes() {
			if route.BasicAuth == nil {
				continue
			}
			if err := c.demand(r, s, route.BasicAuth); err != nil {
				return err
			}
		}
		return nil
	}
}

func (c *Checker) demand(r *pipeline.Request, s Screen, auth *policy.BasicAuth) error {
	var room [maxCredentials]byte
	name, password, ok := readCredentials(room[:], &r.Fields)
	if !ok {
		return r.RefuseFor(screen.Password)
	}
	hash, now := auth.Users[string(name)], r.Conn.Now()
	key := c.keyOf(name, password, hash)
	attempt := c.find(key, now)
	if attempt == nil {
		address, _, _ := s.Parties()
		if decision := c.tries.Take(address, now); !decision.Admitted() && !s.Allowed() {
			return r.Refuse(screen.Refusal{Reason: screen.Rate, Setting: "basic_auth", RetryAfter: decision.RetryAfter})
		}
		attempt = c.begin(key, string(password), hash, auth, now)
	}
	if attempt.verdict.Load() == pending {
		if err := r.Conn.Offload(&c.waiters, attempt.wait); err != nil {
			return err
		}
	}
	switch attempt.verdict.Load() {
	case right:
		return nil
	case dropped:
		return r.Refuse(screen.Refusal{Reason: screen.Overload, Setting: "basic_auth", RetryAfter: time.Second})
	}
	return r.RefuseFor(screen.Password)
}

// readCredentials decodes into room. It takes one line alone, since the upstream might read another of several.
func readCredentials(room []byte, fields *wire.Fields) (name, password []byte, ok bool) {
	lines := 0
	for range fields.Values(wire.Authorization) {
		lines++
	}
	scheme, encoded, _ := bytes.Cut(fields.First(wire.Authorization), []byte{' '})
	encoded = bytes.TrimRight(wire.TrimSpace(encoded), "=")
	if lines != 1 || !wire.EqualFold(scheme, "basic") || base64.RawStdEncoding.DecodedLen(len(encoded)) > len(room) {
		return nil, nil, false
	}
	size, err := base64.RawStdEncoding.Decode(room, encoded)
	if err != nil {
		return nil, nil, false
	}
	return bytes.Cut(room[:size], []byte{':'})
}
