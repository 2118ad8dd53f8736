package netedge

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

// doorman refuses the line "no".
type doorman struct{ lines }

func (d doorman) Serve(c *Conn) Next {
	if bytes.HasPrefix(c.Buffered(), []byte("no\n")) {
		c.Report(&Refusal{Client: c.Peer(), Reason: "rate"})
	}
	return d.lines.Serve(c)
}

func (r *rig) sidelined() (count int) {
	r.onEachLoop(func(l *loop) {
		for c := range l.clients {
			if c.sidelined {
				count++
			}
		}
	})
	return count
}

func TestOnlyARunOfRefusalsSidelinesAConnection(t *testing.T) {
	withAndWithoutRing(t, Rules{Protocol: doorman{}, Trusted: set("127.0.1.9/32")}, func(t *testing.T, r *rig) {
		random := rand.New(rand.NewPCG(1, 2))
		callers := []caller{r.dial("127.0.1.1", ""), r.dial("127.0.1.1", ""), r.dial("127.0.1.1", "")}
		trusted, inARow, most := r.dial("127.0.1.9", ""), make([]int, len(callers)), 0
		for range 200 {
			trusted.send("no\n")
			for i, c := range callers {
				line := "no\n"
				if inARow[i]++; random.IntN(15) == 0 {
					line, inARow[i] = "yes\n", 0
				}
				c.send(line)
			}
			trusted.expect("127.0.1.9\n")
			want := 0
			for i, c := range callers {
				if c.expect("127.0.1.1\n"); inARow[i] >= sidelineAfter {
					want++
				}
			}
			if got := r.sidelined(); got != want {
				t.Fatalf("%d sidelined after runs of %v", got, inARow)
			}
			most = max(most, want)
		}
		if most != len(callers) {
			t.Errorf("at most %d were sidelined at once", most)
		}
	})
}

func TestSidelinedConnectionComesBackToWaitAndIsSeenToLeave(t *testing.T) {
	r := newRig(t, Options{Loops: 1}, Rules{Protocol: doorman{}})
	uploader, leaver := r.dial("127.0.1.1", ""), r.dial("127.0.1.1", "")
	for range sidelineAfter {
		for _, c := range []caller{uploader, leaver} {
			c.send("no\n")
			c.expect("127.0.1.1\n")
		}
	}
	uploader.send("upload\n")
	must(t, leaver.CloseWrite())
	leaver.expectEnd()
	if census := r.Census(); census.Serving != 1 || census.Idle != 0 || r.sidelined() != 0 {
		t.Errorf("%+v, and %d sidelined", census, r.sidelined())
	}
}
