package screen

import (
	"crypto/sha256"
	"reflect"
	"testing"

	"seawall/l7/policy"
)

func TestASuccessorKeepsWhatHasNotChanged(t *testing.T) {
	newPolicy := func() *policy.Policy {
		p := basePolicy()
		p.JWT = &policy.JWT{Secret: secret, Forward: map[string]string{"sub": "X-User"}}
		p.Keys["user"] = policy.Key{Claim: "sub"}
		p.Keys["api"] = policy.Key{Header: "A", Listed: true, Digests: [][sha256.Size]byte{{1}}}
		p.Limits["x"] = window(2, "user")
		return p
	}
	for name, c := range map[string]struct {
		change       func(*policy.Policy)
		tokens, keys bool
	}{
		"a rate":     {func(p *policy.Policy) { p.Limits["x"] = window(3, "user") }, true, true},
		"the shield": {func(p *policy.Policy) { p.Shield = true }, true, true},
		"the secret": {func(p *policy.Policy) { p.JWT.Secret = append([]byte("new "), secret...) }, false, true},
		"a field":    {func(p *policy.Policy) { p.JWT.Forward["sub"] = "X-Name" }, false, true},
		"a claim":    {func(p *policy.Policy) { p.Keys["user"] = policy.Key{Claim: "email"} }, false, true},
		"a key":      {func(p *policy.Policy) { p.Keys["api"].Digests[0][0]++ }, true, false},
	} {
		before, changed := newRig(t, newPolicy()), newPolicy()
		c.change(changed)
		next, err := before.Successor(changed)
		if err != nil {
			t.Fatal(err)
		}
		sameKeys := reflect.ValueOf(next.keys["api"].listed).Pointer() == reflect.ValueOf(before.keys["api"].listed).Pointer()
		if sameTokens := next.tokens == before.tokens; sameTokens != c.tokens || sameKeys != c.keys {
			t.Errorf("after a change of %s: tokens kept %v, keys kept %v", name, sameTokens, sameKeys)
		}
	}
}
