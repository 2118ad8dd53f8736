package policy

import (
	"cmp"
	"regexp"
)

// Site is a set of hosts, served by the routes whose Site names it. The last of those should match every request.
type Site struct {
	Name string
	// Hosts are names such as app.example, wildcards such as *.app.example, or * for all that no other site has.
	Hosts []string
	// Members, if set, replaces the policy's.
	Members *Members
	// HTTPS sends plain requests to their listener's SecurePort.
	HTTPS bool
}

// Redirect answers with a Location.
type Redirect struct {
	// To may hold the placeholders that RedirectPlaceholders returns.
	To string
	// Status, if zero, is 302, or 307 for a request that must be repeated as it was.
	Status int
}

// RedirectPlaceholders returns the words that stand for parts of the request in Redirect.To.
func RedirectPlaceholders() []string { return []string{"{host}", "{uri}", "{path}", "{query}"} }

// BasicAuth asks for a name and a password.
type BasicAuth struct {
	// Users holds each name's hash, in a form that IsPasswordHash takes.
	Users map[string]string
}

var passwordHash = regexp.MustCompile(`^(\$2[aby]\$(0[4-9]|1[0-7])\$[./A-Za-z0-9]{53}|\$(apr1|1)\$[^$]{1,8}\$[./A-Za-z0-9]{22}|` +
	`\$5\$(rounds=[1-9]\d{3,6}\$)?[^$=]{1,16}\$[./A-Za-z0-9]{43}|\$6\$(rounds=[1-9]\d{3,6}\$)?[^$=]{1,16}\$[./A-Za-z0-9]{86}|` +
	`\{SHA\}[+/A-Za-z0-9]{27}=|\{SSHA\}[+/A-Za-z0-9]{28,}=*)$`)

// IsPasswordHash takes what htpasswd writes, other than plain text and DES: bcrypt, MD5, SHA-1, SHA-256 and SHA-512.
func IsPasswordHash(text string) bool { return passwordHash.MatchString(text) }

// MembersOn returns how members are known on a route, or nil.
func (p *Policy) MembersOn(route *Route) *Members {
	if route.Site == 0 {
		return p.Members
	}
	return cmp.Or(p.Sites[route.Site-1].Members, p.Members)
}

// RateName is the name under which a route's own rate is counted and overridden, after "ip:".
func (r *Route) RateName() string { return cmp.Or(r.RateOf, r.Name) }

// AnswersItself reports whether the route needs no upstream.
func (r *Route) AnswersItself() bool {
	return r.Redirect != nil || r.Reply != nil || r.Deny && r.AllowFrom == nil
}
