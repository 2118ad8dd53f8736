package vet

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"seawall/counters"
	"seawall/l7/internal/token"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

func (c *checker) keyName(at place, name string) {
	c.oneOf(at, "key", name, slices.Concat(policy.BuiltInKeys(), policy.FallbackKeys(), names(c.Keys)))
	if _, isOwn := c.Keys[name]; !isOwn {
		c.require(name != "asn" || c.atlas.HasASNs(), at, needsGeo, "ASNs")
		c.require(name != "country" || c.atlas.HasCountries(), at, needsGeo, "countries")
	}
}

func (c *checker) limit(at place, name string, l policy.Limit) {
	c.name(at, name)
	c.require(name != "ip", at, "ip is the name of the limit that rate sets; choose another")
	for i, key := range l.By {
		c.keyName(at.in("by").item(i), key)
	}
	isWindow := l.Algorithm == counters.SlidingWindow || l.Algorithm == counters.FixedWindow
	c.require(l.Concurrent >= 0, at.in("concurrent"), "it cannot be negative")
	c.require(l.Concurrent == 0 || l.Rate.Off() && l.AnonymousRate.Off(), at.in("concurrent"), "a limit has a rate or concurrent, not both")
	c.require(l.Credits >= 0 && l.Initial >= 0, at.in("credits"), "credits cannot be negative")
	c.require(l.Credits == 0 || l.Rate.Off() && l.AnonymousRate.Off() && l.Concurrent == 0, at.in("credits"), "a limit with credits has no rate and no concurrent")
	c.require(l.Credits > 0 || l.Initial == 0 && len(l.RefundOn) == 0, at.in("credits"), "initial and refund_on go with credits, the cost of a request")
	c.require(l.Burst == 0 || !isWindow, at.in("burst"), "a window has no burst; set algorithm to token_bucket or leaky_bucket")
	c.require(l.WarnAt >= 0 && l.WarnAt <= 100, at.in("warn_at"), "it must be from 1%% to 100%%")
	c.require(l.AnonymousRate.Off() || l.IfMissing == policy.CountByAddress, at.in("anonymous_rate"), "it applies only with if_missing: ip")
	if err := (counters.LimitSpec{Algorithm: l.Algorithm, Rate: l.Rate, Burst: l.Burst}).Check(); err != nil {
		c.require(false, at.in("burst"), "%v", err)
	}
	if l.Reply != nil {
		c.reply(at.in("reply"), l.Reply)
	}
}

func (c *checker) key(at place, name string, k policy.Key) {
	c.name(at, name)
	sources := count(k.Claim != "", k.Field != "", k.Header != "", k.Cookie != "", k.Query != "", k.PathSegment != 0, len(k.FirstOf) > 0)
	cleaned := k.Normalize != policy.AsSent || k.LastDigits != 0 || k.Listed
	if slices.Contains(policy.BuiltInKeys(), name) {
		c.require(sources == 0 && !cleaned && (name == "visitor" || name == "host" || name == "path"), at, "the key %s is built in; choose another name", name)
		return
	}
	c.require(sources == 1, at, "a key needs exactly one of claim, header, cookie, query, path_segment, field and first_of")
	c.require(k.Claim == "" || c.JWT != nil, at.in("claim"), "a claim needs the section jwt, which says how tokens are verified")
	c.require(k.PathSegment >= 0, at.in("path_segment"), "segments count from 1")
	c.require(k.LastDigits >= 0, at.in("last_digits"), "it cannot be negative")
	c.require(k.LastDigits == 0 || k.Normalize != policy.Lowercase, at.in("last_digits"), "it goes with normalize: digits")
	c.require(k.Cookie == "" || wire.IsToken([]byte(k.Cookie)), at.in("cookie"), "%q is not the name of a cookie", k.Cookie)
	if k.Header != "" {
		c.clientField(at.in("header"), k.Header)
	}
	c.require(len(k.FirstOf) == 0 || !cleaned, at.in("first_of"), "normalize, last_digits and values_file belong to the keys that it lists")
	for i, other := range k.FirstOf {
		c.keyName(at.in("first_of").item(i), other)
		c.require(!c.leadsTo(other, name, map[string]bool{}), at.in("first_of").item(i), "%s leads back to %s", other, name)
	}
}

func (c *checker) leadsTo(from, to string, seen map[string]bool) bool {
	if from == to || seen[from] {
		return from == to
	}
	seen[from] = true
	return slices.ContainsFunc(c.Keys[from].FirstOf, func(next string) bool { return c.leadsTo(next, to, seen) })
}

// readsBody follows first_of, which is safe only while no cycle has been found.
func (c *checker) readsBody(keys []string) bool {
	return c.fault == nil && slices.ContainsFunc(keys, func(name string) bool {
		return c.Keys[name].Field != "" || c.readsBody(c.Keys[name].FirstOf)
	})
}

// clientField checks a field that is read as the client sent it.
func (c *checker) clientField(at place, name string) {
	c.fieldName(at, name)
	if c.JWT == nil {
		return
	}
	verified := append(slices.Collect(maps.Values(c.JWT.Forward)), c.JWT.VerifiedHeader)
	c.require(!hasField(verified, name), at, "%s is set from the token later, so here it would be the client's own claim; use a key with claim", name)
}

// hasField compares names as CGI-style servers do, to which an underscore is a hyphen.
func hasField(names []string, name string) bool {
	name = strings.ReplaceAll(name, "_", "-")
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(strings.ReplaceAll(other, "_", "-"), name) })
}

func (c *checker) jwt(at place) {
	j := c.JWT
	if j == nil {
		return
	}
	given := []bool{len(j.Secret) > 0, len(j.PublicKey) > 0, len(j.JWKS) > 0, j.JWKSURL != ""}
	c.require(count(given...) == 1, at, "it needs exactly one of secret_file, public_key_file, jwks_file and jwks_url, and not an empty one")
	for i, algorithm := range j.Algorithms {
		c.oneOf(at.in("algorithms").item(i), "algorithm", algorithm, token.Algorithms())
	}
	for _, address := range append([]string{j.JWKSURL}, j.OtherJWKSURLs...) {
		u, err := url.Parse(address)
		c.require(j.JWKSURL == "" || err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http"), at.in("jwks_url"),
			"it is not a URL; write it like https://login.example/.well-known/jwks.json")
	}
	if err := token.CheckKeys(j); err != nil && c.fault == nil {
		c.require(false, at.in([]string{"secret_file", "public_key_file", "jwks_file", "jwks_url"}[slices.Index(given, true)]), "%v", err)
	}
	c.require(j.Cookie == "" || wire.IsToken([]byte(j.Cookie)), at.in("cookie"), "%q is not the name of a cookie", j.Cookie)
	var written []string
	write := func(at place, field string) {
		c.ownField(at, field, "host", "expect", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")
		c.require(!hasField(written, field), at, "%s is used twice", field)
		written = append(written, field)
	}
	for _, claim := range names(j.Forward) {
		write(at.in("forward", claim), j.Forward[claim])
	}
	if j.VerifiedHeader != "" {
		write(at.in("verified_header"), j.VerifiedHeader)
	}
}
