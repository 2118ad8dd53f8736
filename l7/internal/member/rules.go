package member

import (
	"strings"

	"seawall/counters"
	"seawall/l7/internal/glob"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// Rules are a compiled [policy.Members]. Nil rules know no session.
type Rules struct {
	cookies, with glob.List
	check         string
	// checkKey ties what is known of a check to its target, so that a new target is tried afresh.
	checkKey counters.Key
	header   string // in lower case
}

// NewRules returns nil for nil.
func NewRules(members *policy.Members) *Rules {
	if members == nil {
		return nil
	}
	return &Rules{
		cookies:  glob.CompileList(members.Cookies, nil),
		with:     glob.CompileList(members.With, nil),
		check:    members.Check,
		checkKey: counters.TextKey([]byte(members.Check)),
		header:   strings.ToLower(members.Header),
	}
}

// Header returns the lower-case name of the field in which the upstream speaks of sessions, if it has one.
func (r *Rules) Header() string { return r.header }

// claim is what the header of a reply says of the session.
type claim struct {
	isSignedIn, isSignedOut bool
	// account is zero unless the header names one.
	account counters.Key
}

func parseClaim(value []byte) claim {
	switch {
	case wire.IsOneOf(value, "", "0", "false", "no", "off"):
		return claim{isSignedOut: true}
	case wire.IsOneOf(value, "1", "true", "yes", "on"):
		return claim{isSignedIn: true}
	}
	return claim{isSignedIn: true, account: namedAccounts.Join(counters.TextKey(value))}
}

// namedAccounts keeps their keys apart from those of other text, such as a token's subject.
var namedAccounts = counters.TextKey([]byte("member account"))

// takeClaim removes the header from a reply. Of several lines, the last counts.
func (r *Rules) takeClaim(reply *wire.Response) (c claim) {
	for i := 0; r.header != "" && i < reply.Len(); i++ {
		if wire.EqualFold(reply.Name(i), r.header) {
			reply.Remove(i)
			c = parseClaim(reply.Value(i))
		}
	}
	return c
}
