package account

import (
	"math/rand/v2"
	"testing"
	"time"

	"seawall/counters"
)

func TestTimersAgreeWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	accounts, model := make([]Account, 50), map[*Account]counters.Instant{}
	var timers Deadlines
	for now := counters.Instant(0); now < 20000; now += counters.Instant(random.IntN(4)) {
		if s := &accounts[random.IntN(len(accounts))]; random.IntN(5) == 0 {
			timers.Cancel(s)
			delete(model, s)
		} else {
			model[s] = now + counters.Instant(random.IntN(200))
			timers.Set(s, model[s])
		}
		for s := timers.PopDue(now); s != nil; s = timers.PopDue(now) {
			if deadline, set := model[s]; !set || deadline > now {
				t.Fatalf("at %d a timer fired that is set for %d", now, deadline)
			}
			delete(model, s)
		}
		for _, deadline := range model {
			if deadline <= now || deadline < timers.Earliest() {
				t.Fatalf("at %d the timer for %d was missed", now, deadline)
			}
		}
	}
}

func TestGracesAgreeWithABalance(t *testing.T) {
	const minRate, grace = 256, 15 * time.Second
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 2))
		var sender SenderGrace
		var reader ReaderGrace
		const senderCap, readerCap = 15.0, 15.0 + 512
		senderBalance, readerBalance, total := senderCap, readerCap, int64(0)
		for range 200 {
			seconds, bytes := random.IntN(20), int64(random.IntN(1<<random.IntN(16)))
			total += bytes
			senderBalance = min(senderBalance-float64(seconds)+float64(bytes)/256, senderCap)
			readerBalance = min(readerBalance-float64(seconds)+float64(bytes)/256, readerCap)
			sender.Spent += time.Duration(seconds) * time.Second
			reader.Waited = time.Duration(seconds) * time.Second
			if left := sender.Left(total, minRate, grace); (left - time.Duration(senderBalance*float64(time.Second))).Abs() > time.Microsecond {
				t.Fatalf("seed %d: the sender has %v, want %v s", seed, left, senderBalance)
			}
			if reader.Settle(total, minRate, grace, 0) != (readerBalance > 0) {
				t.Fatalf("seed %d: wrong verdict on a reader with %v s", seed, readerBalance)
			}
		}
	}
}
