package vet

import (
	"regexp"
	"slices"
	"strings"

	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

var (
	siteHost    = regexp.MustCompile(`(?i)^(\*|(\*\.)?([a-z0-9_-]+\.)*[a-z0-9_-]+\.?|\[[0-9a-f:.]+\])$`)
	hostAndPort = regexp.MustCompile(`^[\w.~:\[\]%-]+$`)
	placeholder = regexp.MustCompile(`\{[^{}]*\}?|\}`)
	// location begins so that nothing in a request can choose the scheme or lengthen the host.
	location = regexp.MustCompile(`^(/|\{uri\}|\{path\}|[a-zA-Z][a-zA-Z0-9+.-]*://([\w.:\[\]-]|\{host\})+($|[/?#]|\{uri\}|\{path\}))`)
)

func (c *checker) sites(at place) {
	owners, seen := map[string]string{}, map[string]bool{}
	for i, site := range c.Sites {
		at := at.item(i)
		c.require(len(site.Hosts) > 0, at, "it needs hosts, as in [app.example]")
		for j, host := range site.Hosts {
			at, plain := at.in("hosts").item(j), strings.ToLower(strings.TrimSuffix(host, "."))
			c.require(!strings.ContainsFunc(host, func(r rune) bool { return r > '~' }), at, "write %q as clients send it, in its xn-- form", host)
			c.require(siteHost.MatchString(host), at, `%q is not a host; write it like app.example, "*.example" or "*", with no scheme or port`, host)
			c.require(owners[plain] == "", at, "the site %s has the host %s already", owners[plain], host)
			owners[plain] = site.Name
		}
		c.name(at.in("name"), site.Name)
		c.require(!seen[site.Name], at.in("name"), "two sites are named %q", site.Name)
		seen[site.Name] = true
		c.members(at.in("members"), site.Members)
	}
}

// answers checks what a route says in place of its upstream.
func (c *checker) answers(at place, route *policy.Route) {
	c.require(route.Redirect == nil || route.Reply == nil, at.in("reply"), "a route has a redirect or a reply, not both")
	if route.Reply != nil {
		c.reply(at.in("reply"), route.Reply)
	}
	if route.Redirect != nil {
		c.redirect(at.in("redirect"), route.Redirect)
	}
	for status, page := range route.ErrorPages {
		c.require(status >= 400 && page != nil && page.Status == status, at.in("error_pages"), "%d is not the status of an error; want 400 to 599", status)
		if page != nil {
			c.reply(at.in("error_pages"), page)
		}
	}
	if route.BasicAuth != nil {
		for name, hash := range route.BasicAuth.Users {
			c.require(policy.IsPasswordHash(hash), at.in("basic_auth"), "the hash of the user %q is of no known form", name)
		}
	}
}

func (c *checker) redirect(at place, r *policy.Redirect) {
	c.require(slices.Contains([]int{0, 301, 302, 303, 307, 308}, r.Status), at.in("status"), "the status must be 301, 302, 303, 307 or 308, not %d", r.Status)
	for _, word := range placeholder.FindAllString(r.To, -1) {
		c.oneOf(at.in("to"), "placeholder", word, policy.RedirectPlaceholders())
	}
	c.require(location.MatchString(r.To) && wire.IsFieldValue([]byte(r.To)) && !strings.Contains(r.To, " ") && !strings.HasPrefix(r.To, "/{query}"),
		at.in("to"), `%q is not a location; write it like "https://example.com{uri}" or /new`, r.To)
}

// changes checks what a route does to requests and replies.
func (c *checker) changes(at place, route *policy.Route) {
	c.ownFields(at.in("response_headers"), route.ResponseHeaders, "date")
	c.ownFields(at.in("request_headers"), route.RequestHeaders, "expect", "x-forwarded-for", "x-real-ip")
	for name, value := range route.RequestHeaders {
		c.require(!strings.EqualFold(name, "host") || hostAndPort.MatchString(value), at.in("request_headers", name), "%q is not a host; write it like api.internal", value)
	}
	prefix := route.StripPrefix
	c.require(prefix == "" || originForm.MatchString(prefix) && !strings.ContainsAny(prefix, "*?"), at.in("strip_prefix"),
		"%q is not the start of a path; write it like /api, with no wildcard", prefix)
}
