package token

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/golang-jwt/jwt/v5"

	"seawall/l7/policy"
)

const (
	// maxSize is the longest token that is read at all.
	maxSize = 16 << 10
	// maxCandidates caps the signature checks for a token that names no key, where the keys are fetched.
	// Those of a file are all tried, since the operator has chosen how many there are.
	maxCandidates = 16
	// earlySeconds forgives an issuer whose clock is ahead, since its tokens are used at once.
	earlySeconds = 60
	// The cache holds groups × ways tokens. In a full group a newcomer replaces one at random,
	// which costs that one another signature check.
	groups, ways = 1 << 13, 4
)

var (
	errClaims = errors.New("wrong claims")
	errNoKey  = errors.New("no key")
)

// Verifier checks tokens, and keeps with each good one a T that is made from its claims.
type Verifier[T any] struct {
	Keys     Keys
	settings *policy.JWT
	derive   func(*T, Claims)
	parser   *jwt.Parser
	seeds    [2]maphash.Seed
	cache    [groups][ways]atomic.Pointer[entry[T]]
}

type entry[T any] struct {
	signature [2]uint64
	keys      *keySet
	expires   int64
	// signed is the header and the payload.
	signed string
	value  T
}

// registerEd25519 teaches the library the newer name. It has no table but the process's.
var registerEd25519 = sync.OnceFunc(func() {
	jwt.RegisterSigningMethod("Ed25519", func() jwt.SigningMethod { return jwt.SigningMethodEdDSA })
})

// New returns a verifier that calls derive once for each token that it comes to remember.
func New[T any](settings *policy.JWT, derive func(*T, Claims)) (*Verifier[T], error) {
	set, err := readKeys(settings)
	if err != nil {
		return nil, err
	}
	registerEd25519()
	algorithms := Algorithms()
	if len(settings.Algorithms) > 0 {
		algorithms = nil
		for _, name := range settings.Algorithms {
			algorithms = append(algorithms, usualName(name))
		}
	}
	v := &Verifier[T]{
		settings: settings, derive: derive, seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		parser: jwt.NewParser(jwt.WithValidMethods(algorithms), jwt.WithJSONNumber(), jwt.WithStrictDecoding(), jwt.WithoutClaimsValidation()),
	}
	v.Keys.sources = sourcesOf(settings)
	v.Keys.current.Store(set)
	return v, nil
}

// Token is text that has the shape of a token.
type Token struct {
	text []byte
	// dot is the one before the signature.
	dot int
}

// Parse fails for text that cannot be a token, such as an API key.
func Parse(text []byte) (t Token, ok bool) {
	first := bytes.IndexByte(text, '.')
	second := bytes.IndexByte(text[first+1:], '.')
	return Token{text, first + 1 + second}, first > 0 && second > 0 && len(text) <= maxSize
}

func (v *Verifier[T]) hash(t Token) [2]uint64 {
	return [2]uint64{maphash.Bytes(v.seeds[0], t.text[t.dot:]), maphash.Bytes(v.seeds[1], t.text[t.dot:])}
}

// Remembered returns the value of a token that was verified before and is still good, or nil.
func (v *Verifier[T]) Remembered(t Token, unixSeconds int64) *T {
	signature := v.hash(t)
	group := &v.cache[signature[0]%groups]
	for i := range group {
		if e := group[i].Load(); e != nil && e.signature == signature && e.signed == string(t.text[:t.dot]) && v.isValid(e, unixSeconds) {
			return &e.value
		}
	}
	return nil
}

func (v *Verifier[T]) isValid(e *entry[T], now int64) bool {
	return e != nil && now < e.expires && e.keys == v.Keys.current.Load()
}

// Verify checks a token in full and remembers it. It returns nil for a bad one.
func (v *Verifier[T]) Verify(t Token, unixSeconds int64) *T {
	e := &entry[T]{signature: v.hash(t), keys: v.Keys.current.Load()}
	claims := jwt.MapClaims{}
	_, err := v.parser.ParseWithClaims(string(t.text), claims, func(parsed *jwt.Token) (any, error) {
		// Claims come first, so that an expired token costs no signature check.
		e.expires = v.goodUntil(claims, unixSeconds)
		if unixSeconds >= e.expires || parsed.Header["crit"] != nil {
			return nil, errClaims
		}
		return v.candidates(e.keys, parsed)
	})
	if errors.Is(err, jwt.ErrTokenSignatureInvalid) {
		v.Keys.missed.Store(true) // the issuer may have changed the key and kept its name
	}
	if err != nil {
		return nil
	}
	e.signed = string(t.text[:t.dot])
	v.derive(&e.value, Claims(claims))
	group, way := &v.cache[e.signature[0]%groups], int((e.signature[1]+uint64(unixSeconds))%ways)
	for i := range group {
		if !v.isValid(group[i].Load(), unixSeconds) {
			way = i
			break
		}
	}
	group[way].Store(e)
	return &e.value
}

// goodUntil returns the expiry, or 0 if a claim is wrong.
func (v *Verifier[T]) goodUntil(claims jwt.MapClaims, now int64) int64 {
	expiry, _ := claims.GetExpirationTime()
	start, err := claims.GetNotBefore()
	issuer, _ := claims.GetIssuer()
	audiences, _ := claims.GetAudience()
	isOurs := func(audience string) bool { return slices.Contains(v.settings.Audiences, audience) }
	if expiry == nil || err != nil || start != nil && start.Unix() > now+earlySeconds ||
		v.settings.Issuer != "" && issuer != v.settings.Issuer && !slices.Contains(v.settings.OtherIssuers, issuer) ||
		len(v.settings.Audiences) > 0 && !slices.ContainsFunc(audiences, isOurs) {
		return 0
	}
	return expiry.Unix()
}

func (v *Verifier[T]) candidates(set *keySet, parsed *jwt.Token) (found jwt.VerificationKeySet, err error) {
	id, _ := parsed.Header["kid"].(string)
	issuer, _ := parsed.Claims.GetIssuer()
	for _, k := range set.keys {
		isNamed := (id == "" || k.id == "" || k.id == id) && (k.issuer == "" || k.issuer == issuer)
		if isNamed && k.accepts(parsed.Method.Alg()) && (len(found.Keys) < maxCandidates || !v.Keys.Remote()) {
			found.Keys = append(found.Keys, k.material)
		}
	}
	if len(found.Keys) == 0 {
		v.Keys.missed.Store(true)
		return found, errNoKey
	}
	return found, nil
}

// Claims are those of a verified token.
type Claims map[string]any

// Text returns a claim by its name or its path with dots. A list is joined with commas; an object,
// like a claim that is not there, is empty.
func (c Claims) Text(name string) string {
	if value, found := c[name]; found {
		return textOf(value)
	}
	for i := range len(name) {
		if inner, isObject := c[name[:i]].(map[string]any); isObject && name[i] == '.' {
			return Claims(inner).Text(name[i+1:])
		}
	}
	return ""
}

func textOf(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case json.Number:
		return value.String()
	case bool:
		return strconv.FormatBool(value)
	case []any:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = textOf(item)
		}
		return strings.Join(items, ",")
	}
	return ""
}
