package vet

import (
	"strings"

	"seawall/l7/internal/geo"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

const needsGeo = "it needs a file that knows %s; name one with --geo"

func (c *checker) geo(at place) {
	var fault *geo.FileError
	if c.atlas, fault = geo.Open(c.Geo); fault != nil {
		c.require(false, at.item(fault.Index), "%v", fault)
	}
}

func (c *checker) match(at place, m *policy.Match) {
	for i, host := range m.Hosts {
		_, afterAddress, bracketed := strings.Cut(host, "]")
		c.require(host != "" && !strings.ContainsAny(host, "/ ") && afterAddress == "" && (bracketed || !strings.Contains(host, ":")),
			at.in("host").item(i), "%q is not a host; write it like app.example or *.example, with no scheme or port", host)
		c.require(!strings.ContainsFunc(host, func(r rune) bool { return r > '~' }),
			at.in("host").item(i), "write %q as clients send it, in its xn-- form", host)
	}
	for i, path := range m.Paths {
		c.require(strings.HasPrefix(path, "/") || strings.HasPrefix(path, "*"), at.in("path").item(i), "the path %q must begin with / or *", path)
		c.require(!strings.ContainsAny(path, "?#"), at.in("path").item(i), "the path %q has a query; match that with the key query", path)
	}
	for i, method := range m.Methods {
		c.require(wire.IsToken([]byte(method)), at.in("methods").item(i), "%q is not a method; list several like [GET, POST]", method)
	}
	for _, name := range names(m.Query) {
		c.require(name != "" && len(m.Query[name]) > 0, at.in("query", name), `it needs a name and a pattern; "*" matches any value`)
	}
	for _, name := range names(m.Headers) {
		c.clientField(at.in("headers", name), name)
		c.require(len(m.Headers[name]) > 0, at.in("headers", name), `it needs a pattern; "*" matches any value`)
	}
	c.sender(at, m)
	for i := range m.Not {
		c.require(!m.Not[i].IsEmpty(), at.in("not").item(i), "it needs a matcher, as in {rank: [member, returning]}")
		c.match(at.in("not").item(i), &m.Not[i])
	}
}

func (c *checker) sender(at place, m *policy.Match) {
	for i, agent := range m.Agents {
		c.require(wire.IsFieldValue([]byte(agent)), at.in("agent").item(i), "the pattern must be one line with no control characters")
	}
	for i, ja4 := range m.JA4s {
		c.require(strings.Trim(strings.ToLower(ja4), "abcdefghijklmnopqrstuvwxyz0123456789_*") == "", at.in("ja4").item(i),
			"%q is not a fingerprint; write it like t13d1516h2_8daaf6152771_02713d6af862, with * for any part", ja4)
	}
	for i, asn := range m.ASNs {
		_, ok := policy.ParseASN(asn)
		c.require(ok, at.in("asn").item(i), "%q is not an ASN; write it like 64500 or AS64500", asn)
		c.require(c.atlas.HasASNs(), at.in("asn"), needsGeo, "ASNs")
	}
	for i, country := range m.Countries {
		_, ok := policy.ParseCountry(country)
		c.require(ok, at.in("country").item(i), "%q is not a country; write its two letters, like DE", country)
		c.require(!strings.EqualFold(country, "UK"), at.in("country").item(i), "the code of the United Kingdom is GB")
		c.require(c.atlas.HasCountries(), at.in("country"), needsGeo, "countries")
	}
	for i, cohort := range m.Cohorts {
		_, ok := policy.ParseCohort(cohort)
		c.require(ok, at.in("cohort").item(i), "%q is not a cohort; write its eight hex digits, as seawall top --group cohort shows them", cohort)
	}
	for i, rank := range m.Ranks {
		ranks := policy.Ranks()
		c.oneOf(at.in("rank").item(i), "rank", strings.ToLower(rank), ranks[:])
	}
}
