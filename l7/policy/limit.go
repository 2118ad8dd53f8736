package policy

import "seawall/counters"

// Limit is a rate, a number of requests at once or a balance of credits, for each value of a key.
type Limit struct {
	Rate      counters.Rate
	Algorithm counters.Algorithm
	// Burst belongs to the buckets; zero takes it from the rate.
	Burst int64
	// Concurrent is set in place of Rate.
	Concurrent int
	// Credits is the cost of a request, in place of Rate. Initial is the balance of a new key, and RefundOn
	// lists the statuses for which the cost is given back.
	Credits, Initial int64
	RefundOn         []int
	// By names the keys that are joined into one; ip if empty.
	By        []string
	IfMissing IfMissing
	// AnonymousRate replaces Rate for the requests that are counted by address for want of the key.
	AnonymousRate counters.Rate
	// WarnAt is a percentage of the limit.
	WarnAt       int
	DryRun       bool
	Sync         counters.SyncMode
	OnRedisError counters.FailMode
	// Reply is sent in place of the refusal.
	Reply *Reply
}

// IfMissing is what a limit does with a request that lacks its key.
type IfMissing uint8

// The ways to treat a missing key.
const (
	CountByAddress IfMissing = iota
	Skip
	Refuse
)

// BuiltInKeys returns the names of the keys that every policy has.
func BuiltInKeys() []string { return []string{"ip", "subnet", "host", "path", "all", "visitor"} }

// FallbackKeys returns the names of the keys that a policy has unless it gives the name to one of its own.
func FallbackKeys() []string { return []string{"asn", "country", "cohort"} }

// UsualValuesPerIP is Key.ValuesPerIP unless an operator says otherwise.
const UsualValuesPerIP = 16

// Key says where in a request a client's name is found. It has exactly one source.
type Key struct {
	// Claim and Field are names, or paths with dots, in a verified token and in the body.
	Claim, Field          string
	Header, Cookie, Query string
	// PathSegment counts from 1.
	PathSegment int
	// FirstOf names other keys.
	FirstOf []string

	// Normalize and then LastDigits make one value of its many spellings.
	Normalize  Normalize
	LastDigits int
	// Listed makes a value count as missing unless its SHA-256 is in Digests.
	Listed  bool
	Digests [][32]byte
	// ValuesPerIP caps the values from one address that get counts of their own, unless a token or
	// Digests vouches for them.
	ValuesPerIP int
}

// Normalize is a way to clean a key's value.
type Normalize uint8

// The ways to clean a value.
const (
	AsSent Normalize = iota
	Digits
	Lowercase
)
