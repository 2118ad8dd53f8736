package netedge

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"seawall/netedge/internal/account"
)

const floodedSlots = 8

func (r *rig) dialMany(n int, first string) {
	for range n {
		r.dial("127.0.0.2", first)
	}
}

// flooded returns an edge whose slots have just been turned over. One is a regular's, and the others have stalled.
func flooded(t *testing.T, first string) (r *rig, regular caller) {
	r = newRig(t, Options{Loops: 1, MaxConns: floodedSlots}, Rules{Allow: set("127.0.0.9/32")})
	regular = r.dial("127.0.0.3", "a\n").expect("127.0.0.3\n")
	for range 3 {
		r.dialMany(floodedSlots-1, first)
		r.advance(account.StallAge)
	}
	return r, regular
}

func TestAThickFloodLeavesIdleConnectionsAlone(t *testing.T) {
	for _, first := range []string{"unfinished", "upload\n"} {
		r, regular := flooded(t, first)
		r.dialMany(3*floodedSlots, first)
		regular.send("a\n")
		regular.expect("127.0.0.3\n")
	}
}

func TestIdleConnectionsMakeRoomAgainAfterAFlood(t *testing.T) {
	r, regular := flooded(t, "unfinished")
	r.advance(2 * account.TurnoverWindow)
	r.dialMany(floodedSlots, "work\n")
	regular.expectEnd()
}

func TestIdleConnectionsAreNotSparedMostOfTheSlots(t *testing.T) {
	r, _ := flooded(t, "unfinished")
	for range floodedSlots / 2 {
		r.dial("127.0.0.2", "a\n").expect("127.0.0.2\n")
	}
	r.dialMany(floodedSlots/2-1, "work\n")
	r.dial("127.0.0.4", "a\n").expect("127.0.0.4\n")
}

func TestIdleConnectionsMakeRoomOnceNothingStalls(t *testing.T) {
	r, regular := flooded(t, "upload\n")
	r.dialMany(floodedSlots-1, "work\n")
	r.dial("127.0.0.4", "a\n").expect("127.0.0.4\n")
	regular.expectEnd()
}

func TestTheAllowListPassesAThickFlood(t *testing.T) {
	r, _ := flooded(t, "upload\n")
	r.dialMany(3*floodedSlots, "upload\n")
	r.dial("127.0.0.9", "a\n").expect("127.0.0.9\n")
}

func (c caller) isAnswered() bool {
	if c.TCPConn == nil {
		return false
	}
	_, _ = c.Write([]byte("a\n"))
	n, _ := c.Read(make([]byte, 64))
	return n > 0
}

// crowd plays arrivals 10 ms apart on average. Honest ones send their request when lag others have come
// after them, and the rest are slow bodies. It returns the share served of the honest ones in the second half.
func (r *rig) crowd(arrivals, lag int, honestShare float64) float64 {
	random := rand.New(rand.NewPCG(1, 2))
	due, asked, served := map[int]caller{}, 0, 0
	for i := range arrivals {
		if c, ok := due[i]; ok {
			if answered := c.isAnswered(); i >= arrivals/2 {
				if asked++; answered {
					served++
				}
			}
		}
		if source := fmt.Sprintf("127.1.%d.%d", i/200, 1+i%200); random.Float64() < honestShare {
			due[i+lag] = r.dial(source, "")
		} else {
			r.dial(source, "upload\n")
		}
		r.advance(5*time.Millisecond + time.Duration(random.Int64N(int64(10*time.Millisecond))))
	}
	return float64(served) / float64(asked)
}

func TestAnHonestCrowdDoesNotKeepTheTurnoverUp(t *testing.T) {
	const slots = 16
	r := newRig(t, Options{Loops: 1, MaxConns: slots}, Rules{})
	r.dialMany(2*slots+4, "")
	if share := r.crowd(400, 10, 1); share != 1 {
		t.Errorf("%.2f were served", share)
	}
}

func TestNewcomersGetInAsOftenAsSlowBodies(t *testing.T) {
	r := newRig(t, Options{Loops: 1, MaxConns: 16}, Rules{})
	// Eight slots that are each held for account.StallAge admit a third of the arrivals.
	share := r.crowd(3000, 2, 0.2)
	if share < 0.25 {
		t.Errorf("%.2f were served", share)
	}
}
