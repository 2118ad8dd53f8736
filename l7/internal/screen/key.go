package screen

import (
	"crypto/sha256"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"seawall/counters"
	"seawall/l7/internal/params"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// source is where a key's value comes from.
type source uint8

// The first are in the order of policy.BuiltInKeys, and then of policy.FallbackKeys.
const (
	fromAddress source = iota
	fromSubnet
	fromHost
	fromPath
	fromNowhere
	fromVisitor
	fromASN
	fromCountry
	fromCohort
	fromClaim
	fromHeader
	fromCookie
	fromQuery
	fromSegment
	fromField
	fromFirstOf
)

// key is a key of the policy, ready to be read from requests.
type key struct {
	policy.Key
	name   string
	source source
	header string
	param  params.Name
	// claim is the key's place in an identity.
	claim   int
	firstOf []*key
	listed  map[[sha256.Size]byte]counters.Key
	// conflict counts all requests that give the key two different values, of which the upstream may
	// read either. A decoy value thus buys nothing.
	conflict counters.Key
	// period is the longest of the limits that use the key.
	period time.Duration
	values *counters.Values
}

// bindKey returns the one key of that name, and notes that a limit with that period uses it.
func (s *Screen) bindKey(name string, period time.Duration) *key {
	k := s.keys[name]
	if k == nil {
		k = s.newKey(name)
		s.keys[name] = k
	}
	k.period, k.firstOf = max(k.period, period), nil
	for _, other := range k.FirstOf {
		k.firstOf = append(k.firstOf, s.bindKey(other, period))
	}
	return k
}

func (s *Screen) newKey(name string) *key {
	settings, given := s.policy.Keys[name]
	k := &key{Key: settings, name: name, conflict: counters.TextKey([]byte(name))}
	switch builtIn := slices.Index(policy.BuiltInKeys(), name); {
	case builtIn >= 0:
		// People visit any number of paths, so those have no cap unless one is asked for.
		k.source = source(builtIn)
		if !given && (k.source == fromVisitor || k.source == fromHost) {
			k.ValuesPerIP = policy.UsualValuesPerIP
		}
	case !given:
		k.source = fromASN + source(slices.Index(policy.FallbackKeys(), name))
		if k.source == fromCohort {
			k.ValuesPerIP = policy.UsualValuesPerIP
		}
	case k.Claim != "":
		k.source, k.claim, s.claimKeys = fromClaim, len(s.claimKeys), append(s.claimKeys, k)
	case k.Header != "":
		k.source, k.header = fromHeader, strings.ToLower(k.Header)
	case k.Cookie != "":
		k.source = fromCookie
	case k.Query != "":
		k.source, k.param = fromQuery, params.NewName(k.Query)
	case k.Field != "":
		k.source, k.param = fromField, params.NewName(k.Field)
	case k.PathSegment > 0:
		k.source = fromSegment
	default:
		k.source = fromFirstOf
	}
	return k
}

// bindList indexes the key's digests, unless the key before it has done that for the same ones.
func (k *key) bindList(before *key) {
	switch {
	case !k.Listed:
	case before != nil && before.Listed && slices.Equal(before.Digests, k.Digests):
		k.listed = before.listed
	default:
		var text []byte
		k.listed = make(map[[sha256.Size]byte]counters.Key, len(k.Digests))
		for _, digest := range k.Digests {
			k.listed[digest] = k.salted(&text, digest[:])
		}
	}
}

// isCapped reports whether clients can invent the key's values, and may have only so many.
func (k *key) isCapped() bool {
	return k.ValuesPerIP > 0 && !k.Listed && k.source != fromClaim && k.source != fromFirstOf
}

func (k *key) readsBody() bool {
	return k.source == fromField || slices.ContainsFunc(k.firstOf, (*key).readsBody)
}

func (k *key) readsToken() bool {
	return k.source == fromClaim || slices.ContainsFunc(k.firstOf, (*key).readsToken)
}

// salted keeps a cookie with the value 42 from being counted as user 42.
func (k *key) salted(room *[]byte, value []byte) counters.Key {
	*room = append(append(append((*room)[:0], k.name...), 0), value...)
	return counters.TextKey(*room)
}

// digest cleans a value in place and gives its key.
func (k *key) digest(room *[]byte, value []byte) (counters.Key, bool) {
	if k.Normalize == policy.Digits || k.LastDigits > 0 {
		value = keepDigits(value)
		if k.LastDigits > 0 {
			value = value[max(0, len(value)-k.LastDigits):]
		}
	} else if k.Normalize == policy.Lowercase {
		for i, c := range value {
			value[i] = wire.Lower(c)
		}
	}
	switch {
	case len(value) == 0:
		return counters.Key{}, false
	case k.Listed:
		known, ok := k.listed[sha256.Sum256(value)]
		return known, ok
	}
	return k.salted(room, value), true
}

// keepDigits reads the digits of every script, as libraries for phone numbers do. It works in place.
func keepDigits(text []byte) []byte {
	digits := text[:0]
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		text = text[size:]
		if !unicode.IsDigit(r) {
			continue
		}
		zero := r
		for unicode.IsDigit(zero - 1) {
			zero--
		}
		digits = append(digits, '0'+byte((r-zero)%10))
	}
	return digits
}
