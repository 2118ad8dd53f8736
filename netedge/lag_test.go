package netedge

import (
	"bufio"
	"fmt"
	"sync/atomic"
	"testing"
	"time"
)

// laggard takes a millisecond for each line, and answers with the lag.
type laggard struct {
	lines
	now *atomic.Int64
}

func (p laggard) Serve(c *Conn) Next {
	c.Discard(len(c.Buffered()))
	p.now.Add(int64(time.Millisecond))
	_, _ = c.Send(fmt.Appendln(nil, c.TakeLag().Milliseconds()))
	return KeepAlive
}

func TestLagIsTheWaitOfEventsAtABusyLoop(t *testing.T) {
	r := newRig(t, Options{Loops: 1}, Rules{})
	r.listener.SetRules(Rules{Protocol: laggard{now: &r.now}, IPv6Prefix: 64})
	callers := make([]caller, 4*eventBatch)
	for i := range callers {
		callers[i] = r.dial("127.0.0.2", "")
	}
	r.Visit(0, func() {
		for _, c := range callers {
			c.send("\n")
		}
	})
	for i, c := range callers {
		var lag int
		_, err := fmt.Fscanln(bufio.NewReader(c), &lag)
		must(t, err)
		// It has waited for the i before it. Its own round is not counted, nor the one in which the loop fell behind.
		if lag > i || lag <= i-2*eventBatch {
			t.Fatalf("request %d has a lag of %d ms", i, lag)
		}
	}
	r.Census()
	r.Census()
	callers[0].send("\n")
	callers[0].expect("0\n")
}
