package vet

import (
	"net/url"
	"regexp"
	"strings"

	"seawall/l7/internal/crawler"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

var (
	// originForm is a target that can stand in a request line as it is.
	originForm = regexp.MustCompile(`^/[!"$-~]*$`)
	// domainName wants two labels or more, since anyone can have a name under a single one.
	domainName = regexp.MustCompile(`(?i)^([a-z0-9_-]+\.)+[a-z][a-z0-9-]*$`)
)

func (c *checker) members(at place, m *policy.Members) {
	if m == nil {
		return
	}
	c.require(len(m.Cookies) > 0, at, `it needs cookies: the names of the application's session cookies, as in ["sid*"]`)
	for i, name := range m.Cookies {
		c.require(wire.IsToken([]byte(name)), at.in("cookies").item(i), "%q is not the name of a cookie; list several like [sid, token]", name)
	}
	for i, name := range m.With {
		c.require(wire.IsToken([]byte(name)), at.in("with").item(i), "%q is not the name of a cookie", name)
	}
	c.require(m.Check != "" || m.Header != "", at,
		"it needs check, a path that answers 2xx only to a signed-in user, or header, a field in which the upstream says so")
	c.require(m.Check == "" || originForm.MatchString(m.Check), at.in("check"),
		"%q is not a path; write it like /account, with no host, and spaces and other letters escaped", m.Check)
	if m.Header != "" {
		c.fieldName(at.in("header"), m.Header)
		c.require(!hasField(usualReplyFields, m.Header), at.in("header"), "%s would be removed from every reply; use a field of its own, such as X-Signed-In", m.Header)
	}
}

var usualReplyFields = []string{
	"cache-control", "connection", "content-encoding", "content-length", "content-type", "date", "keep-alive",
	"location", "set-cookie", "trailer", "transfer-encoding", "upgrade", "vary",
}

func (c *checker) crawlers(at place) {
	seen := map[string]bool{}
	for _, name := range names(c.Crawlers) {
		c.name(at.in(name), name)
		c.require(!seen[strings.ToLower(name)], at.in(name), "two crawlers are named %q", name)
		seen[strings.ToLower(name)] = true
		c.crawler(at.in(name), c.Crawlers[name])
	}
}

func (c *checker) crawler(at place, entry policy.Crawler) {
	hasProof := entry.Addresses != nil || entry.AddressesURL != "" || len(entry.Domains) > 0
	if !hasProof && len(entry.Agents) == 0 {
		c.oneOf(at, "built-in crawler", strings.ToLower(at[len(at)-1]), crawler.BuiltIn()) // which this switches off
		return
	}
	c.require(len(entry.Agents) > 0, at, `it needs an agent, as in "*examplebot*"`)
	for i, agent := range entry.Agents {
		c.require(strings.Trim(agent, "* ") != "", at.in("agent").item(i), `%q matches every client; name the crawler, as in "*examplebot*"`, agent)
	}
	c.require(hasProof, at, "anyone can send that agent, so it needs addresses or domains to verify it by")
	if entry.AddressesURL != "" {
		published, err := url.Parse(entry.AddressesURL)
		c.require(err == nil && published.Scheme == "https" && published.Hostname() != "", at.in("addresses"),
			"want an https URL, such as https://crawler.example/ranges.json")
	}
	for i, domain := range entry.Domains {
		c.require(domainName.MatchString(domain), at.in("domains").item(i), "%q is not a domain; write it like crawl.example.com, and several as a list", domain)
	}
}
