package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/load"
)

// After each wave the proxy rests. It collects its garbage 30 s after a crowd has left.
const shortestRest, longestRest = 45 * time.Second, 5 * time.Minute

// usage is the proxy's metrics, summed over their labels, and its private memory.
type usage map[string]float64

const privateMemory = "private memory, in bytes"

func (s *soakRun) usage(ctx context.Context) (usage, error) {
	pid, err := s.pid(ctx, s.node)
	if err != nil {
		return nil, err
	}
	memory, err := child.MemoryOf(pid)
	if err != nil {
		return nil, err
	}
	text, err := s.callAdmin(ctx, s.node, http.MethodGet, "/metrics", "")
	if err != nil {
		return nil, err
	}
	held := usage{privateMemory: float64(memory.Private)}
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) == 2 {
			name, _, _ := strings.Cut(words[0], "{")
			n, _ := strconv.ParseFloat(words[1], 64)
			held[name] += n
		}
	}
	return held, nil
}

// soakGauges say by how much a rested proxy may exceed what it held at its start, and after its first wave.
//
// Connections to Redis come and go. Memory grows once: fixed tables, such as the queue's history, are made at their
// first use, and the Go runtime keeps its own at the size that the largest heap needed. A leak grows with every wave.
var soakGauges = []struct {
	name                 string
	overStart, overFirst float64
}{
	{name: "seawall_connections"}, {name: "seawall_http2_streams"}, {name: "seawall_upstream_seats_taken"},
	{name: "seawall_upstream_queued"}, {name: "seawall_upstream_streams"}, {name: "seawall_spool_bytes"},
	{"seawall_process_open_fds", 8, 8}, {"seawall_goroutines", 4, 4},
	{"seawall_heap_live_bytes", 10 << 20, 2 << 20}, {privateMemory, 32 << 20, 8 << 20},
}

// rest waits until every gauge has been within its bounds. It keeps the lowest readings, since even
// an idle proxy's garbage, that of these readings included, fills the heap to twice what is live.
func (s *soakRun) rest(ctx context.Context) error {
	lowest, base := usage{}, maps.Clone(s.start)
	base["seawall_heap_live_bytes"] += s.moreTables
	s.rested = append(s.rested, lowest)
	for start := time.Now(); ; {
		held, err := s.usage(ctx)
		if err != nil {
			return err
		}
		for name, n := range held {
			if old, seen := lowest[name]; !seen || n < old {
				lowest[name] = n
			}
		}
		err = lowest.check(base, s.rested[0])
		if rested := time.Since(start); rested > longestRest || rested > shortestRest && err == nil {
			return err
		}
		if err := load.Sleep(ctx, time.Second); err != nil {
			return err
		}
	}
}

func (u usage) check(start, first usage) (err error) {
	for _, g := range soakGauges {
		bound := min(start[g.name]+g.overStart, first[g.name]+g.overFirst)
		if n, known := u[g.name]; !known || n > bound {
			err = errors.Join(err, fmt.Errorf("%s is missing, or has stayed over %s", g.name, count(bound)))
		}
	}
	return err
}

func (s *soakRun) printUsage(title string) {
	t := newTable(s.out, title, "", "Held", "At the start", "At most", "After wave 1", "After wave 2", "After wave 3")
	for _, g := range soakGauges {
		cells := []string{g.name}
		for _, u := range append([]usage{s.start, s.peak}, s.rested...) {
			cells = append(cells, count(u[g.name]))
		}
		t.row(cells...)
	}
}
