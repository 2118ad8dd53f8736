package cluster

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"

	"seawall/counters"
)

var tokens = CreditSpec{Name: "ai", Cost: 2, Initial: 100}

func openCreditsWith(t *testing.T, o CreditsOptions) *Credits {
	c, err := OpenCredits(o)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func openCredits(t *testing.T, n *node) *Credits {
	return openCreditsWith(t, CreditsOptions{Table: n.table, Sync: n.Sync})
}

func pay(c *Credits, spec CreditSpec, k counters.Key) *Receipt {
	r := new(Receipt)
	await(func(w counters.Waker) { c.Debit(spec, k, c.now(), r, w) })
	return r
}

func balance(t *testing.T, c *Credits, spec CreditSpec, k counters.Key) int64 {
	t.Helper()
	b, err := c.Balance(context.Background(), spec, k)
	must(t, err)
	return b
}

// eachBank runs a test on two nodes that share Redis, and on two processes that share a state folder.
func eachBank(t *testing.T, test func(t *testing.T, both [2]*Credits)) {
	t.Parallel()
	t.Run("redis", func(t *testing.T) {
		all := startNodes(t, 2, Options{URL: startServer(t).url()})
		test(t, [2]*Credits{openCredits(t, all[0]), openCredits(t, all[1])})
	})
	t.Run("folder", func(t *testing.T) {
		o := CreditsOptions{Table: openTable(t, ""), Dir: t.TempDir()}
		test(t, [2]*Credits{openCreditsWith(t, o), openCreditsWith(t, o)})
	})
}

func TestParallelDebitsStopAtZero(t *testing.T) {
	eachBank(t, func(t *testing.T, both [2]*Credits) {
		var receipts [200]*Receipt
		firsts := 0
		want(t, "paid", inParallel(len(receipts), func(i int) int {
			receipts[i] = pay(both[i%2], tokens, client7())
			return int(oneIf(receipts[i].Decision.Admitted()))
		}), 50)
		want(t, "balance", balance(t, both[0], tokens, client7()), 0)
		for _, r := range receipts {
			firsts += int(oneIf(r.Decision.First))
			both[0].Refund(r)
			both[0].Refund(r)
		}
		want(t, "balance after refunds", balance(t, both[0], tokens, client7()), 100)
		want(t, "one event on each node that refused", firsts == 1 || firsts == 2, true)
		eventually(t, "the other node admits again", func() bool { return pay(both[1], tokens, client7()).Decision.Admitted() })
	})
}

func TestCreditsAgreeWithAPlainModel(t *testing.T) {
	eachBank(t, func(t *testing.T, both [2]*Credits) {
		random := rand.New(rand.NewPCG(1, 2))
		spec, c := CreditSpec{Name: "model", Cost: 3, Initial: 7}, both[0]
		model := []int64{7, 7, 7}
		for i := range 300 {
			k := random.IntN(len(model))
			if amount := random.Int64N(30) - 10; random.IntN(4) == 0 {
				_, err := c.Add(context.Background(), spec, numbered(k), amount)
				must(t, err)
				model[k] = max(0, model[k]+amount)
			} else if r := pay(c, spec, numbered(k)); r.Decision.Admitted() != (model[k] >= 3) {
				t.Fatalf("step %d: %+v with a balance of %d", i, r.Decision, model[k])
			} else if random.IntN(3) == 0 {
				c.Refund(r)
			} else if model[k] >= 3 {
				model[k] -= 3
			}
			want(t, "balance", balance(t, c, spec, numbered(k)), model[k])
		}
		want(t, "balance on the other", balance(t, both[1], spec, numbered(0)), model[0])
	})
}

func TestLostRepliesDebitAndRefundOnce(t *testing.T) {
	t.Parallel()
	relay := startRelay(t, startServer(t))
	all := startNodes(t, 1, Options{URL: relay.url})
	c := openCredits(t, all[0])
	balance(t, c, tokens, client7()) // loads the script
	losing := func(verb string, action func()) int64 {
		ups := all[0].events.count("Redis is up")
		relay.lose.Store(&verb)
		action()
		eventually(t, "Redis is back", func() bool { return all[0].events.count("Redis is up") > ups })
		return balance(t, c, tokens, client7())
	}
	closed := tokens
	closed.OnRedisError = counters.FailClosed
	var r *Receipt
	want(t, "after a debit", losing("debit", func() { r = pay(c, tokens, client7()) }), 98)
	want(t, "its outcome", r.Decision.Outcome, counters.Pass)
	want(t, "after its refund", losing("cancel", func() { c.Refund(r) }), 100)
	want(t, "after a debit that fails closed", losing("debit", func() { r = pay(c, closed, client7()) }), 100)
	want(t, "its outcome", r.Decision.Outcome, counters.Unavailable)
	r = pay(c, tokens, client7())
	want(t, "after a plain refund", losing("refund", func() { c.Refund(r) }), 100)
	want(t, "after an addition that reports failure", losing("add", func() {
		_, err := c.Add(context.Background(), tokens, client7(), 50)
		want(t, "it fails", err != nil, true)
	}), 100)
}

func TestCreditsInAnOutage(t *testing.T) {
	t.Parallel()
	redis := startServer(t)
	all := startNodes(t, 1, Options{URL: redis.url()})
	c := openCredits(t, all[0])
	paid := func(tries int) int {
		return inParallel(tries, func(int) int { return int(oneIf(pay(c, tokens, client7()).Decision.Admitted())) })
	}
	paid(40)
	r := pay(c, tokens, client7())
	redis.do("SAVE")
	redis.kill()
	all.awaitOutage(t)
	want(t, "paid from the last known balance", paid(30), 9)
	c.Refund(r)
	redis.start()
	all.awaitHealth(t)
	want(t, "balance once Redis has caught up", balance(t, c, tokens, client7()), 2)
}

const childLedger = "CLUSTER_TEST_LEDGER"

var plenty = CreditSpec{Name: "ai", Cost: 1, Initial: 1 << 40}

// debitUntilKilled prints the balance after each debit.
func debitUntilKilled(dir string) {
	table, err := counters.Open(counters.Options{MaxKeys: 1})
	if err != nil {
		panic(err)
	}
	c, err := OpenCredits(CreditsOptions{Table: table, Dir: dir})
	if err != nil {
		panic(err)
	}
	for began := time.Now(); time.Since(began) < time.Minute; {
		fmt.Println(pay(c, plenty, client7()).Decision.Remaining)
	}
	os.Exit(1)
}

func TestKilledProcessLosesNoDebit(t *testing.T) {
	t.Parallel()
	o := CreditsOptions{Table: openTable(t, ""), Dir: t.TempDir()}
	for round := range 5 {
		child := exec.Command(os.Args[0])
		child.Env, child.Stderr = append(os.Environ(), childLedger+"="+o.Dir), os.Stderr
		out, err := child.StdoutPipe()
		must(t, err)
		must(t, child.Start())
		var last int64
		for lines, n := bufio.NewScanner(out), 0; lines.Scan(); n++ {
			if _, err := fmt.Sscan(lines.Text(), &last); err != nil || n == 5*round {
				_ = child.Process.Kill()
			}
		}
		_ = child.Wait()
		if got := balance(t, openCreditsWith(t, o), plenty, client7()); got != last && got != last-1 {
			t.Errorf("the child last saw %d, and the ledger holds %d", last, got)
		}
	}
}

func TestDebitAfterCloseIsTurnedAway(t *testing.T) {
	c := openCreditsWith(t, CreditsOptions{Table: openTable(t, ""), Dir: t.TempDir()})
	c.Close()
	want(t, "outcome", pay(c, tokens, client7()).Decision.Outcome, counters.Unavailable)
	r, w := new(Receipt), make(waker, 1)
	want(t, "allocations", testing.AllocsPerRun(100, func() {
		c.Debit(tokens, client7(), 0, r, w)
		<-w
	}), 0)
}

func TestAFullLedgerSaysSoOnce(t *testing.T) {
	t.Parallel()
	redis := startServer(t)
	all := startNodes(t, 1, Options{URL: redis.url()})
	c := openCreditsWith(t, CreditsOptions{Table: all[0].table, Sync: all[0].Sync, Log: all[0].options.Log})
	redis.do("EVAL", "for i = 1, ARGV[1] do redis.call('HSET', KEYS[1], i, 0) end return 1", "1",
		all[0].keys.grouped(groupOf(client7()), "credits:ai"), fmt.Sprint(maxAccounts/keyGroups))
	for range 2 {
		want(t, "a new key", pay(c, tokens, client7()).Decision.Outcome, counters.Refuse)
	}
	want(t, "events", all[0].events.count("ledger is full"), 1)
	_, err := c.Add(context.Background(), tokens, client7(), 1)
	must(t, err)
	want(t, "once it is given credits", pay(c, tokens, client7()).Decision.Outcome, counters.Pass)
}
