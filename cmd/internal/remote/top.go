package remote

import (
	"fmt"
	"io"

	"seawall/l7/admin"
)

// PrintTop prints the busiest clients.
func PrintTop(out io.Writer, top admin.Top) error {
	s := newSheet(out)
	s.row(fmt.Sprintf("%d of %d clients on this node, by %s; %.1f requests/s in all", len(top.Clients), top.Total, top.By, top.Requests))
	s.section(len(top.Clients), "CLIENT", "STATE", "REFUSED/S", "REQUESTS/S", "UPSTREAM", "BODY", "CONNS", "SCORE")
	for _, c := range top.Clients {
		share := 0.0
		if top.UpstreamTime > 0 {
			share = 100 * c.UpstreamTime / top.UpstreamTime
		}
		s.row(c.IP, c.State, fmt.Sprintf("%.1f", c.Refused), fmt.Sprintf("%.1f", c.Requests), fmt.Sprintf("%.0f%%", share),
			roughSize(c.BodySize), c.Connections, fmt.Sprintf("%.0f", c.Score))
	}
	return s.Flush()
}

// PrintSuspects prints the clients that have a score, if there are any.
func PrintSuspects(out io.Writer, top admin.Top) error {
	s := newSheet(out)
	for _, c := range top.Clients {
		s.row(c.State, c.IP, fmt.Sprintf("score %.0f", c.Score), fmt.Sprint("conns ", c.Connections))
	}
	if more := top.Total - len(top.Clients); more > 0 {
		s.row(fmt.Sprintf("and %d more: seawall top --by score", more))
	}
	if top.Total > 0 {
		s.row()
	}
	return s.Flush()
}

func roughSize(bytes int64) string {
	switch {
	case bytes == 0:
		return "-"
	case bytes < 10<<10:
		return fmt.Sprint(bytes, "B")
	case bytes < 10<<20:
		return fmt.Sprint(bytes>>10, "KiB")
	}
	return fmt.Sprint(bytes>>20, "MiB")
}
