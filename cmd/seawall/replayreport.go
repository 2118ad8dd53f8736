package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"seawall/cmd/internal/accesslog"
	"seawall/counters"
	"seawall/l7"
	"seawall/netedge"
)

// maxReplayedClients caps the honest clients that are listed, and the attackers. Beyond it requests are only counted.
const maxReplayedClients = 100_000

// replayReport sums up the verdicts of a replay.
type replayReport struct {
	// judged says that there is a list of attackers, even if it is empty.
	judged     bool
	attackers  *netedge.AddrSet
	ipv6Prefix int
	top        uint
	notes      []string
	// matches go by rule.
	matches map[string]uint64

	first, last     int64
	honest, hostile replayedSide
	causes          map[l7.Verdict]*replayedCause
}

type replayedSide struct {
	requests, refused int64
	// clients are the honest ones that were refused, or all attackers.
	clients map[counters.Key]*replayedClient
	full    bool
}

type replayedClient struct {
	key               counters.Key
	requests, refused int64
	first, last       int64
	causes            []*replayedCause
}

type replayedCause struct {
	l7.Verdict
	requests, honest, clients int64
}

func newReplayReport(ipv6Prefix int, top uint) *replayReport {
	r := &replayReport{ipv6Prefix: ipv6Prefix, top: top, first: math.MaxInt64, causes: map[l7.Verdict]*replayedCause{}}
	r.honest.clients, r.hostile.clients = map[counters.Key]*replayedClient{}, map[counters.Key]*replayedClient{}
	return r
}

func (r *replayReport) add(e *accesslog.Entry, verdict l7.Verdict) {
	r.first, r.last = min(r.first, e.Time), max(r.last, e.Time)
	side := &r.honest
	if r.attackers.Contains(e.Client) {
		side = &r.hostile
	}
	side.requests++
	if verdict.Reason == "" && side == &r.honest {
		return
	}
	client := side.client(counters.AddrKey(e.Client, r.ipv6Prefix))
	client.requests++
	if verdict.Reason == "" {
		return
	}
	cause := r.causes[verdict]
	if cause == nil {
		cause = &replayedCause{Verdict: verdict}
		r.causes[verdict] = cause
	}
	side.refused++
	client.refused++
	client.first, client.last = cmp.Or(client.first, e.Time), e.Time
	cause.requests++
	if side == &r.honest {
		cause.honest++
	}
	if side.clients[client.key] == client && !slices.Contains(client.causes, cause) {
		client.causes = append(client.causes, cause)
		cause.clients++
	}
}

func (s *replayedSide) client(key counters.Key) *replayedClient {
	client := s.clients[key]
	if client == nil {
		client = &replayedClient{key: key}
		s.full = len(s.clients) == maxReplayedClients
		if !s.full {
			s.clients[key] = client
		}
	}
	return client
}

func (s *replayedSide) list(refused bool) []*replayedClient {
	return slices.DeleteFunc(slices.Collect(maps.Values(s.clients)), func(c *replayedClient) bool { return c.refused > 0 != refused })
}

func (r *replayReport) String() string {
	var text strings.Builder
	out := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	requests, refused := r.honest.requests+r.hostile.requests, r.honest.refused+r.hostile.refused
	if requests > 0 {
		fmt.Fprintf(out, "Replayed %s to %s UTC.\n", logTime(r.first), logTime(r.last))
	}
	fmt.Fprintf(out, "Refused: %s.\n", shareOf(refused, requests, "requests"))
	for _, name := range slices.Sorted(maps.Keys(r.matches)) {
		fmt.Fprintf(out, "The rule %s matched %s.\n", name, shareOf(int64(r.matches[name]), requests, "requests"))
	}
	wronged, stopped, missed := r.honest.list(true), r.hostile.list(true), r.hostile.list(false)
	if r.judged {
		fmt.Fprintf(out, "False positives: %s.\n", shareOf(r.honest.refused, r.honest.requests, "honest requests"))
		fmt.Fprintf(out, "Misses: %d of %d attackers in the log were never refused; %s passed.\n",
			len(missed), len(r.hostile.clients), shareOf(r.hostile.requests-r.hostile.refused, r.hostile.requests, "attackers' requests"))
		r.writeCauses(out)
		r.writeClients(out, "Honest clients refused", wronged)
		r.writeClients(out, "Attackers refused", stopped)
		r.writeClients(out, "Attackers never refused", missed)
	} else {
		r.writeCauses(out)
		r.writeClients(out, "Clients refused", wronged)
	}
	fmt.Fprintln(out, "\nNotes:")
	if r.honest.full || r.hostile.full {
		fmt.Fprintf(out, "- The lists and counts of clients stop at the first %d. The counts of requests are whole.\n", maxReplayedClients)
	}
	for _, note := range r.notes {
		fmt.Fprintln(out, "-", note)
	}
	out.Flush()
	return text.String()
}

func (r *replayReport) writeCauses(out io.Writer) {
	for i, c := range slices.SortedFunc(maps.Values(r.causes), func(a, b *replayedCause) int {
		return cmp.Or(cmp.Compare(b.requests, a.requests), strings.Compare(a.name()+" "+a.Route, b.name()+" "+b.Route))
	}) {
		heading, honest := "", ""
		if r.judged {
			heading, honest = "\tHONEST REQUESTS", fmt.Sprint("\t", c.honest)
		}
		if i == 0 {
			fmt.Fprintf(out, "\nREASON\tLIMIT\tROUTE\tCLIENTS\tREQUESTS%s\n", heading)
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t%d\t%d%s\n", c.Reason, cmp.Or(c.Limit, "-"), cmp.Or(c.Route, "-"), c.clients, c.requests, honest)
	}
}

func (c *replayedCause) name() string {
	if c.Limit == "" {
		return c.Reason
	}
	return c.Reason + " (" + c.Limit + ")"
}

func (r *replayReport) writeClients(out io.Writer, title string, clients []*replayedClient) {
	if len(clients) == 0 {
		return
	}
	slices.SortFunc(clients, func(a, b *replayedClient) int {
		first, _ := a.key.Addr()
		second, _ := b.key.Addr()
		return cmp.Or(cmp.Compare(b.refused, a.refused), cmp.Compare(b.requests, a.requests), first.Compare(second))
	})
	heading := "REFUSED\tFIRST\tLAST\tBY"
	if clients[0].refused == 0 {
		heading = "REQUESTS"
	}
	fmt.Fprintf(out, "\n%s: %d\nCLIENT\t%s\n", title, len(clients), heading)
	for i, c := range clients {
		if r.top > 0 && uint(i) == r.top {
			fmt.Fprintf(out, "and %d more; --top 0 shows all\n", len(clients)-i)
			break
		}
		name := c.key.String()
		if strings.Contains(name, ":") {
			name += fmt.Sprint("/", r.ipv6Prefix)
		}
		if c.refused == 0 {
			fmt.Fprintf(out, "%s\t%d\n", name, c.requests)
			continue
		}
		var causes []string
		for _, cause := range c.causes {
			if !slices.Contains(causes, cause.name()) {
				causes = append(causes, cause.name())
			}
		}
		fmt.Fprintf(out, "%s\t%d\t%s\t%s\t%s\n", name, c.refused, logTime(c.first), logTime(c.last), strings.Join(causes, ", "))
	}
}

func logTime(nanos int64) string { return time.Unix(0, nanos).UTC().Format(time.DateTime) }

func shareOf(part, whole int64, what string) string {
	return fmt.Sprintf("%d of %d %s (%.3f%%)", part, whole, what, 100*float64(part)/float64(max(whole, 1)))
}
