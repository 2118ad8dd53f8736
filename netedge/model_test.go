package netedge

import (
	"math/rand/v2"
	"testing"
	"time"

	"seawall/counters"
)

func TestTimersAgreeWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	sockets, model := make([]Socket, 50), map[*Socket]counters.Instant{}
	var timers timerHeap
	for now := counters.Instant(0); now < 20000; now += counters.Instant(random.IntN(4)) {
		if s := &sockets[random.IntN(len(sockets))]; random.IntN(5) == 0 {
			timers.cancel(s)
			delete(model, s)
		} else {
			model[s] = now + counters.Instant(random.IntN(200))
			timers.set(s, model[s])
		}
		for s := timers.popDue(now); s != nil; s = timers.popDue(now) {
			if deadline, set := model[s]; !set || deadline > now {
				t.Fatalf("at %d a timer fired that is set for %d", now, deadline)
			}
			delete(model, s)
		}
		for _, deadline := range model {
			if deadline <= now || deadline < timers.earliest() {
				t.Fatalf("at %d the timer for %d was missed", now, deadline)
			}
		}
	}
}

func TestCreditsAgreeWithABalance(t *testing.T) {
	rules := &Rules{MinRate: 256, MinRateGrace: 15 * time.Second}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 2))
		var sender senderCredit
		var reader readerCredit
		const senderCap, readerCap = 15.0, 15.0 + 512
		senderBalance, readerBalance, total := senderCap, readerCap, int64(0)
		for range 200 {
			seconds, bytes := random.IntN(20), int64(random.IntN(1<<random.IntN(16)))
			total += bytes
			senderBalance = min(senderBalance-float64(seconds)+float64(bytes)/256, senderCap)
			readerBalance = min(readerBalance-float64(seconds)+float64(bytes)/256, readerCap)
			sender.spend(time.Duration(seconds) * time.Second)
			reader.unsettled = time.Duration(seconds) * time.Second
			if left := sender.left(total, rules); (left - time.Duration(senderBalance*float64(time.Second))).Abs() > time.Microsecond {
				t.Fatalf("seed %d: the sender has %v, want %v s", seed, left, senderBalance)
			}
			if reader.settle(total, rules) != (readerBalance > 0) {
				t.Fatalf("seed %d: wrong verdict on a reader with %v s", seed, readerBalance)
			}
		}
	}
}
