package screen

import (
	"testing"
	"time"

	"seawall/counters"
)

func TestOnePageLoadPastTheBurstIsNoFlood(t *testing.T) {
	p := basePolicy()
	p.Default.Rate, p.Default.Burst = counters.Rate{Count: 5, Per: time.Second}, 20
	r := newRig(t, p)
	load := func(files int) counters.State {
		for request := r.parse("GET /photo"); files > 0; files-- {
			r.drive(&r.state, request)
			r.Finish(&r.state, 0, r.now)
		}
		return r.score.State(r.state.key, r.now)
	}
	if state := load(300); state >= counters.Tightened {
		t.Errorf("after a gallery of 300 the client is %v", state)
	}
	if state := load(300); state != counters.Banned {
		t.Errorf("after 600 requests at once the client is %v", state)
	}
}

// stall has that many of the client's requests end together, for that reason.
func (r *rig) stall(reason Reason, requests int) counters.State {
	for request := r.parse("POST /\n\nx"); requests > 0; requests-- {
		r.drive(&r.state, request)
		r.state.Refusal.Reason = reason
		r.Finish(&r.state, 0, r.now)
	}
	return r.score.State(r.state.key, r.now)
}

func TestOneOutageOfManyUploadsIsNoBan(t *testing.T) {
	r := newRig(t, basePolicy())
	if state := r.stall(SlowBody, 100); state != counters.Watched {
		t.Errorf("after one outage the client is %v", state)
	}
	for round := 0; r.stall(SlowBody, 100) != counters.Banned; round++ {
		if r.now = r.now.Add(15 * time.Second); round == 8 {
			t.Fatal("a client that stalls again and again is never banned")
		}
	}
}

func TestAddressesThatMayHideAProxyAreNotBanned(t *testing.T) {
	for client, want := range map[string]counters.State{
		"100.64.0.1": counters.Tightened, "100.127.255.255": counters.Tightened, "fd00::1": counters.Tightened,
		"100.63.255.255": counters.Banned, "100.128.0.0": counters.Banned,
	} {
		r := newRig(t, basePolicy())
		if r.client = client; r.stall(Malformed, 40) != want {
			t.Errorf("%s is not %v", client, want)
		}
	}
}
