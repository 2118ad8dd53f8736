package netedge

import "testing"

const floodedSlots = 8

func (r *rig) dialMany(n int, first string) {
	for range n {
		r.dial("127.0.0.2", first)
	}
}

// flooded returns an edge whose slots have just been turned over. One is a regular's, and the others have stalled.
func flooded(t *testing.T, first string) (r *rig, regular caller) {
	r = newRig(t, Options{Loops: 1, MaxConns: floodedSlots}, Rules{})
	regular = r.dial("127.0.0.3", "a\n").expect("127.0.0.3\n")
	for range 3 {
		r.dialMany(floodedSlots-1, first)
		r.advance(stallAge)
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
	r.advance(2 * turnoverWindow)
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
