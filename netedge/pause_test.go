package netedge

import (
	"testing"
	"time"

	"seawall/counters"
)

// run lets time pass in steps that are too short for pauses.
func (r *rig) run(d time.Duration) {
	for ; d > 0; d -= shortestPause / 2 {
		r.advance(shortestPause / 2)
	}
}

func TestPeersGetTimeToCatchUpAfterAPause(t *testing.T) {
	r := newRig(t, Options{Loops: 1, watchPauses: true}, Rules{HeaderTimeout: time.Second, MinRate: 256, MinRateGrace: 8 * time.Second})
	late, slow := r.dial("127.0.0.2", "a"), r.dial("127.0.0.3", "a")
	r.dial("127.0.0.4", "upload\n")
	r.advance(time.Minute)
	r.run(longestRecovery - time.Second)
	late.send("\n") // as TCP does with what a frozen machine has lost
	late.expect("127.0.0.2\n")
	if census := r.Census(); len(census.Refused) > 0 || census.Serving != 1 {
		t.Fatalf("while peers catch up: %+v", census)
	}
	r.run(time.Second)
	slow.expect("slow\n")
	r.run(3 * time.Second)
	if census := r.Census(); census.Serving != 0 {
		t.Errorf("the upload has outlasted its grace: %+v", census)
	}
}

func TestEndlessPausesDoNotPutADeadlineOffForEver(t *testing.T) {
	p, now := pauses{watched: true}, counters.Instant(time.Hour)
	deadline := now.Add(time.Millisecond)
	for p.postpone(deadline) > now {
		p.note(now, now.Add(time.Second), 0)
		now = now.Add(time.Second)
		if now.Sub(deadline) > 2*longestPostponement {
			t.Fatal("the deadline never comes")
		}
	}
	if waited := now.Sub(deadline); waited < longestPostponement {
		t.Errorf("it came after %v", waited)
	}
}
