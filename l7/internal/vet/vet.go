package vet

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"seawall/l7/internal/geo"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// place is a path in the policy file.
type place []string

func (p place) in(steps ...string) place { return slices.Concat(p, steps) }
func (p place) item(i int) place         { return p.in(strconv.Itoa(i)) }

type checker struct {
	*policy.Policy
	atlas *geo.Atlas
	fault *policy.Error
}

// Check returns nil or a *policy.Error.
func Check(p *policy.Policy) error {
	c := checker{Policy: p}
	c.geo(place{"geo"})
	c.rules(place{"rules"})
	c.jwt(place{"jwt"})
	for _, name := range names(p.Keys) {
		c.key(place{"keys", name}, name, p.Keys[name])
	}
	for _, name := range names(p.Limits) {
		c.limit(place{"limits", name}, name, p.Limits[name])
	}
	c.sites(place{"sites"})
	c.routes(place{"routes"})
	c.fields()
	c.members(place{"members"}, p.Members)
	c.crawlers(place{"crawlers"})
	return c.outcome()
}

func (c *checker) outcome() error {
	if c.fault != nil {
		return c.fault
	}
	return nil
}

func names[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func (c *checker) require(ok bool, at place, format string, args ...any) {
	if !ok && c.fault == nil {
		c.fault = &policy.Error{Path: at, Problem: fmt.Sprintf(format, args...)}
	}
}

func (c *checker) oneOf(at place, what, name string, known []string) {
	if c.fault == nil && !slices.Contains(known, name) {
		c.fault = &policy.Error{Path: at, Problem: fmt.Sprintf("there is no %s %q", what, name), Unknown: name, Known: known}
	}
}

// among is oneOf for names that are sorted, of which a policy with many sites has thousands.
func (c *checker) among(at place, what, name string, sorted []string) {
	if _, found := slices.BinarySearch(sorted, name); !found {
		c.oneOf(at, what, name, sorted)
	}
}

// name keeps to what can stand unescaped in a field, a URL, a log line and a Redis key.
func (c *checker) name(at place, name string) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
	c.require(name != "" && strings.Trim(name, allowed) == "", at, "the name %q must be of letters, digits, _, - and dots", name)
}

func (c *checker) fieldName(at place, name string) {
	c.require(wire.IsToken([]byte(name)), at, "%q is not the name of a header field", name)
}

// ownField checks a field that Seawall is to write.
func (c *checker) ownField(at place, name string, others ...string) {
	c.fieldName(at, name)
	reserved := append(others, "connection", "content-length", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade")
	c.require(!hasField(reserved, name), at, "Seawall manages %s itself", name)
}

func (c *checker) ownFields(at place, fields map[string]string, others ...string) {
	for _, name := range names(fields) {
		c.ownField(at.in(name), name, others...)
		c.require(wire.IsFieldValue([]byte(fields[name])), at.in(name), "the value must be one line with no control characters")
	}
}

func (c *checker) fields() {
	for i, pattern := range c.StripHeaders {
		c.fieldName(place{"strip_headers"}.item(i), pattern)
	}
	c.ownFields(place{"response_headers"}, c.ResponseHeaders, "date")
	for i, origin := range c.CORSOrigins {
		scheme, host, _ := strings.Cut(strings.TrimSuffix(origin, "/"), "://")
		c.require(origin == "*" || origin == "null" || scheme != "" && host != "" && !strings.ContainsAny(host, "/ ?"),
			place{"cors_origins"}.item(i), "%q is not an origin; write it like https://app.example", origin)
	}
}

func (c *checker) reply(at place, reply *policy.Reply) {
	c.require(reply.Status >= 200 && reply.Status <= 599, at.in("status"), "the status must be from 200 to 599, not %d", reply.Status)
	c.require(len(reply.Body) == 0 || reply.Status != 204 && reply.Status != 304, at.in("status"), "a %d reply cannot have a body", reply.Status)
	c.require(wire.IsFieldValue([]byte(reply.ContentType)), at, "the content type must be one line")
}

func count(flags ...bool) (n int) {
	for _, flag := range flags {
		if flag {
			n++
		}
	}
	return n
}
