package remote

import (
	"cmp"
	"fmt"
	"io"
	"strings"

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

// PrintGroups prints the largest groups.
func PrintGroups(out io.Writer, top admin.Groups) error {
	s := newSheet(out)
	s.row(fmt.Sprintf("%d of %d groups on this node, by %s; %d requests in the last %v", len(top.Groups), top.Total, top.By, top.Requests, seconds(top.Seconds)))
	if top.Note != "" {
		s.row("note: " + top.Note)
	}
	s.section(len(top.Groups), "REQUESTS", "ADDRESSES", "UPSTREAM", "SERVED", "CHALLENGED", "REFUSED", "FAILED", strings.ToUpper(top.Group))
	for _, g := range top.Groups {
		s.row(g.Requests, g.Addresses, fmt.Sprintf("%.0f%%", 100*g.UpstreamTime/max(top.UpstreamTime, 0.001)), g.Served, g.Challenged, g.Refused, g.Failed,
			strings.TrimSpace(cmp.Or(g.Name, "(none)")+"  "+g.About))
	}
	return s.Flush()
}

// PrintSuggestion prints the rule, if there is one. The command ends with the given flags.
func PrintSuggestion(out io.Writer, found *admin.Suggestion, flags string) (err error) {
	if found != nil {
		_, err = fmt.Fprintf(out, "\nWhat has grown: %s.\nIt is %.0f%% of the requests, %.0f a second from %d addresses, and %.1f%% of the usual ones. To stop it:\n\n  %s%s\n",
			found.About, 100*found.Share, found.Rate, found.Addresses, 100*found.Usual, found.Command, flags)
	}
	return err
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
