package screen

import (
	"fmt"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"seawall/counters"
	"seawall/counters/cluster"
	"seawall/l7/policy"
)

// tab is a ledger that grants every debit, and notes whose it was.
type tab struct {
	debits  map[counters.Key]int
	refunds int
	// slow leaves the waking to the test.
	slow    bool
	waiting counters.Waker
}

func (l *tab) Debit(_ cluster.CreditSpec, k counters.Key, _ counters.Instant, _ *cluster.Receipt, w counters.Waker) {
	if l.debits[k]++; l.slow {
		l.waiting = w
	} else {
		w.Wake()
	}
}

func (l *tab) Refund(*cluster.Receipt) { l.refunds++ }

func paying(t *testing.T, initial int64, by ...string) (*rig, *tab) {
	p := basePolicy()
	p.JWT = &policy.JWT{Secret: secret}
	p.Keys = map[string]policy.Key{
		"session": {Cookie: "sid", ValuesPerIP: 16}, "user": {Claim: "sub"}, "who": {FirstOf: []string{"user", "session"}},
	}
	p.Limits["x"] = policy.Limit{Credits: 1, Initial: initial, By: by}
	addRoute(p, "/*", "x")
	r, ledger := newRig(t, p), &tab{debits: map[counters.Key]int{}}
	r.UseLedger(ledger)
	return r, ledger
}

func TestAClientOpensOnlySoManyFreeBalances(t *testing.T) {
	session := func(i int) string { return fmt.Sprint("GET /\nCookie: sid=", i) }
	bare := func(int) string { return "GET /" }
	user := func(i int) string { return "GET /\n" + bearer(jwt.MapClaims{"sub": fmt.Sprint(i)}) }
	for name, c := range map[string]struct {
		initial int64
		by      string
		hops    bool
		request func(int) string
		want    int
	}{
		"invented values":               {100, "session", false, session, 16 + 1},
		"invented values in a first_of": {100, "who", false, session, 16 + 1},
		"invented values in a /48":      {100, "session", true, session, 1024 + 1},
		"no key in a /48":               {100, "user", true, bare, 1024 + 1},
		"addresses of a /48":            {100, "ip", true, bare, 1024 + 1},
		"verified users":                {100, "who", true, user, 1100},
		"an office whose keys are paid": {0, "session", false, session, 1100},
	} {
		r, ledger := paying(t, c.initial, c.by)
		for i := range 1100 {
			if r.now = r.now.Add(3 * time.Second); c.hops {
				r.client = fmt.Sprintf("2001:db8:0:%x::1", i+1)
			}
			r.expect(".", c.request(i))
		}
		if len(ledger.debits) != c.want {
			t.Errorf("%s: %d balances, want %d", name, len(ledger.debits), c.want)
		}
	}
}

func TestADebitIsUndoneIfItsRequestEndsBeforeTheAnswerIsRead(t *testing.T) {
	for _, answeredFirst := range []bool{false, true} {
		r, ledger := paying(t, 1, "all")
		ledger.slow = true
		p := &r.state
		if r.drive(p, r.parse("GET /")) != Await || r.Check(p, r.now) != Await {
			t.Fatal("the request does not wait")
		}
		late := ledger.waiting
		if answeredFirst {
			late.Wake()
		}
		r.Finish(p, 0, r.now)
		if r.drive(p, r.parse("GET /")); !answeredFirst {
			late.Wake()
		}
		if r.Check(p, r.now) != Await {
			t.Error("the next request took the answer")
		}
		if debits := ledger.debits[counters.Key{}]; debits != 2 || ledger.refunds != 1 {
			t.Errorf("%d debits and %d refunds", debits, ledger.refunds)
		}
	}
}
