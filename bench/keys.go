package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/fleet"
	"seawall/counters"
)

const (
	distinctKeys = 10_000_000
	// At this pace and limit 1.2 million keys are live at once, so that the
	// default table must evict, and is not just reusing expired cells.
	keyInterval = 5 * time.Microsecond
	keyLimit    = 10 // requests a minute
	// The offender asks at ten times the limit.
	offenderEvery = int(time.Minute / (10 * keyLimit) / keyInterval)
)

// churn is a stream of addresses that each ask once, with one steady offender among them.
type churn struct {
	limit           *counters.Limit
	start           counters.Instant
	others, refused int
	asked, admitted int // the offender's
}

func (c *churn) elapsed() time.Duration { return time.Duration(c.others) * keyInterval }

// allowed is what an exact bucket would have admitted of the offender's requests.
func (c *churn) allowed() int {
	lastAsked := time.Duration((c.asked-1)*offenderEvery) * keyInterval
	return min(c.asked, keyLimit+int(lastAsked*keyLimit/time.Minute))
}

func (c *churn) runTo(keys int) {
	for ; c.others < keys; c.others++ {
		now := c.start.Add(c.elapsed())
		if !c.limit.Take(nthAddress(1+c.others), now).Admitted() {
			c.refused++
		}
		if c.others%offenderEvery == 0 {
			c.asked++
			if c.limit.Take(nthAddress(0), now).Admitted() {
				c.admitted++
			}
		}
	}
}

func nthAddress(n int) counters.Key { return counters.AddrKey(fleet.NthAddress(n), 0) }

func (l *lab) keys(ctx context.Context) error {
	cells, err := counters.Open(counters.Options{Path: filepath.Join(l.dir, "keys"), Log: slog.New(slog.NewTextHandler(l.progress, nil))})
	if err != nil {
		return err
	}
	defer cells.Close()
	c := churn{start: cells.Now(), limit: cells.Limit(counters.LimitSpec{
		Name: "ip", Rate: counters.Rate{Count: keyLimit, Per: time.Minute}, IPv6Sites: true,
	})}
	t := newTable(l.out, "Keys",
		fmt.Sprintf("Distinct addresses through a table of %s cells, under a limit of %d a minute, in simulated time.", count(cells.Stats(c.start).Capacity), keyLimit),
		"Keys", "Time", "Process memory", "Evicted", "Offender asked", "Offender admitted", "An exact limit admits", "Others refused")
	debug.FreeOSMemory() // of earlier sections
	for _, keys := range []int{0, l.scaled(distinctKeys) / 10, l.scaled(distinctKeys)} {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		c.runTo(keys)
		memory, err := child.MemoryOf(os.Getpid())
		if err != nil {
			return err
		}
		t.row(count(keys), c.elapsed().String(), mebibytes(memory.Total), count(cells.Stats(c.start.Add(c.elapsed())).Evicted),
			count(c.asked), count(c.admitted), count(c.allowed()),
			fmt.Sprintf("%s (%.4f%%)", count(c.refused), 100*float64(c.refused)/float64(max(1, keys))))
	}
	return nil
}
