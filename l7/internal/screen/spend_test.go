package screen

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"pgregory.net/rapid"

	"seawall/counters"
	"seawall/l7/policy"
)

func TestSeveralLimitsAgreeWithAPlainModel(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		p, quotas := basePolicy(), rapid.SliceOfN(rapid.Int64Range(1, 6), 3, 3).Draw(rt, "quotas")
		for i, name := range []string{"a", "b", "c"} {
			l := window(quotas[i], name)
			l.Algorithm = rapid.SampledFrom([]counters.Algorithm{counters.TokenBucket, counters.IntervalBucket, counters.FixedWindow, counters.SlidingWindow}).Draw(rt, "algorithm")
			p.Keys[name], p.Limits[name] = policy.Key{Query: name}, l
		}
		addRoute(p, "/*", "a", "b", "c")
		r := newRig(t, p)
		defer r.table.Close()
		var used [3][3]int64
		for range 40 {
			values := rapid.SliceOfN(rapid.IntRange(0, 2), 3, 3).Draw(rt, "values")
			want := used[0][values[0]] < quotas[0] && used[1][values[1]] < quotas[1] && used[2][values[2]] < quotas[2]
			if got := r.drive(&r.state, r.parse(fmt.Sprintf("GET /?a=%d&b=%d&c=%d", values[0], values[1], values[2]))) == Pass; got != want {
				rt.Fatalf("passed is %v after %v", got, used)
			}
			for i := 0; want && i < 3; i++ {
				used[i][values[i]]++
			}
		}
	})
}

func TestALostRaceIsRefunded(t *testing.T) {
	p := basePolicy()
	p.Limits = map[string]policy.Limit{"slot": {Concurrent: 1}, "own": window(1), "shared": window(1, "all")}
	addRoute(p, "/both", "shared", "own", "slot")
	addRoute(p, "/own", "own", "slot")
	addRoute(p, "/shared", "shared")
	r := newRig(t, p)
	c, racer := r.parse("GET /both"), new(State)
	racer.Begin(&c.Request, c.client)
	r.checkHead(racer, r.now)
	r.identify(racer, r.now)
	// The racer has checked all and taken its first, when another request takes the last of the shared limit.
	var d counters.Decision
	racer.charges[0].take(&d, false, r.now)
	r.noteAdmission(racer, &racer.charges[0], &d)
	racer.stage, racer.next = atLimits, 1
	r.expect(".", "GET /shared")
	if step := r.Check(racer, r.now); step != Refuse || racer.Refusal.Limit != "shared" {
		t.Fatalf("step %d, %+v", step, racer.Refusal)
	}
	r.expect(". own", "GET /own")
}

func TestRefusalNamesTheNarrowestLimitAndTheLongestWait(t *testing.T) {
	p := basePolicy()
	p.Limits["own"] = window(1)
	p.Limits["shared"] = policy.Limit{Rate: counters.Rate{Count: 1, Per: time.Hour}, Algorithm: counters.FixedWindow, By: []string{"all"}}
	addRoute(p, "/*", "shared", "own")
	r := newRig(t, p)
	r.expect(". own", "GET /")
	r.now = r.now.Add(r.state.Refusal.RetryAfter)
	r.expect(".", "GET /")
}

func TestCostlyWorkComesAfterTheLimitsByAddress(t *testing.T) {
	p := basePolicy()
	p.JWT, p.Keys["phone"] = &policy.JWT{Secret: secret}, policy.Key{Field: "phone"}
	p.Default.Rate, p.Limits["own"], p.Limits["sms"] = perMinute(4), window(1), window(9, "phone")
	addRoute(p, "/lead", "own", "sms")
	r := newRig(t, p)
	r.expect(". own", "POST /lead\n\nphone=1")
	if r.state.bodyAsked {
		t.Error("the body was read")
	}
	ann := "\n" + bearer(jwt.MapClaims{"sub": "ann"})
	r.expect("own . ip", "GET /lead"+ann, "GET /", "GET /"+ann)
	if token, _ := r.findToken(&r.parse("GET /" + ann).Request); r.tokens.Remembered(token, r.unixSeconds(r.now)) != nil {
		t.Error("the token was verified")
	}
}

func TestAnAmbiguousPathMeetsEveryRoute(t *testing.T) {
	p := basePolicy()
	p.Limits["x"] = window(2)
	addRoute(p, "/open/*").Exempt = true
	addRoute(p, "/closed/*").Deny = true
	addRoute(p, "/small/*").MaxBody = 2
	addRoute(p, "/limited/*", "x")
	addRoute(p, "/too/*", "x")
	hook := addRoute(p, "/hook")
	hook.Exempt, hook.Signature = true, &policy.Signature{Scheme: "github", Secret: secret}
	newRig(t, p).expect("denied denied size bad_signature . . x malformed",
		"GET /open/..;/closed/", "GET /closed/../open/", "POST /small/%2e%2e/x\n\nabc", "POST //hook",
		"GET /limited/../too/", "GET /open/..%5climited", "GET /limited/../x", `GET //a/%2f/%2e/%2541/b\c;d/..//../e./%00`)
}

func TestWorkBeforeTheLimitsIsRationed(t *testing.T) {
	p := basePolicy()
	p.JWT, p.Default.Rate = &policy.JWT{Secret: secret}, perMinute(2)
	addRoute(p, "/health").Exempt = true
	addRoute(p, "/fast/*").OwnRate = true
	p.Routes[1].Rate = perMinute(100)
	r := newRig(t, p)
	tokens := []string{bearer(jwt.MapClaims{"sub": "a"}), bearer(jwt.MapClaims{"sub": "b"}), bearer(jwt.MapClaims{"sub": "c"})}
	for i, want := range []bool{true, true, false, true} {
		if step := r.drive(&r.state, r.parse("GET /health\n"+tokens[i%3])); step != Pass || r.Verified(&r.state) != want {
			t.Fatalf("token %d: step %d, verified is not %v", i, step, want)
		}
	}
	r.expect(". .", "GET /")
	r.client = "198.51.100.1"
	r.expect(". . . .", "GET /fast/group%2Fproject")
	r.expect(". .", "GET /fast/a%2f%25;%3f"+strings.Repeat("x", 2000))
	if c := r.parse("GET /fast/a%2f%25;%3f" + strings.Repeat("x", 2000)); r.drive(&r.state, c) != Refuse || r.state.Refusal.RetryAfter != 30*time.Second {
		t.Fatalf("%+v", r.state.Refusal)
	}
}

func TestMissLimit(t *testing.T) {
	p := basePolicy()
	p.Limits["all"], p.Limits["miss"] = window(4), window(1)
	addRoute(p, "/*", "all").Cache.MissLimit = "miss"
	r := newRig(t, p)
	r.expect(".", "GET /")
	for _, want := range []Step{Pass, Refuse} {
		if r.drive(&r.state, r.parse("GET /")) != Pass || r.CheckMiss(&r.state, r.now) != want {
			t.Fatalf("%+v, want step %d", r.state.Refusal, want)
		}
	}
	if fields := string(r.AppendReplyFields(nil, &r.state, true)); !strings.Contains(fields, `"miss";r=0`) {
		t.Errorf("fields %q", fields)
	}
	r.expect(". all", "GET /")
}

func TestCountsOutliveThePolicy(t *testing.T) {
	p := basePolicy()
	p.Limits["x"] = window(2)
	addRoute(p, "/*", "x").OwnRate = true
	r := newRig(t, p)
	r.expect(". . x", "GET /")
	next, err := r.Successor(p)
	if err != nil {
		t.Fatal(err)
	}
	defer next.Close()
	r.Screen = next
	r.expect("x", "GET /")
	if got := fmt.Sprint(r.Counts()); got != "map[ip:{0 0} ip:r0:{4 0} x:{2 2}]" {
		t.Errorf("counts %s", got)
	}
}

func TestVerified(t *testing.T) {
	p := basePolicy()
	p.JWT = &policy.JWT{Secret: secret}
	p.Keys["api"] = policy.Key{Header: "A", Listed: true, Digests: [][32]byte{sha256.Sum256([]byte("1"))}}
	r := newRig(t, p)
	for line, want := range map[string]bool{"A: 1": true, "A: 2": false, bearer(jwt.MapClaims{}): true, "Authorization: Bearer a.b.c": false} {
		if r.drive(&r.state, r.parse("GET /\n"+line)); r.Verified(&r.state) != want {
			t.Errorf("%.30s: verified is not %v", line, want)
		}
	}
}
