package remote

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"seawall/l7"
	"seawall/l7/admin"
)

// sheet is text in columns. A blank line starts new ones.
type sheet struct{ *tabwriter.Writer }

func newSheet(out io.Writer) sheet { return sheet{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)} }

func (s sheet) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = fmt.Sprint(cell)
	}
	fmt.Fprintln(s, strings.TrimRight(strings.Join(texts, "\t"), "\t"))
}

// section starts a table, if it will have rows.
func (s sheet) section(rows int, titles ...any) {
	if rows > 0 {
		s.row()
		s.row(titles...)
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func term(until time.Time) string {
	if until.IsZero() {
		return "until it is undone"
	}
	return "until " + until.Local().Format("2006-01-02 15:04:05 MST")
}

func byName[V any](counts map[string]V) string {
	var parts []string
	for _, name := range sortedKeys(counts) {
		parts = append(parts, fmt.Sprint(name, " ", counts[name]))
	}
	return cmp.Or(strings.Join(parts, ", "), "none")
}

// PrintOutcome prints the answer to a change.
func PrintOutcome(out io.Writer, o admin.Outcome) error {
	s := newSheet(out)
	s.outcome(o)
	return s.Flush()
}

func (s sheet) outcome(o admin.Outcome) {
	if !o.Until.IsZero() {
		o.Result += " " + term(o.Until)
	}
	s.row(o.Result)
	for _, note := range o.Notes {
		s.row("note: " + note)
	}
}

// PrintStatus prints a node's state.
func PrintStatus(out io.Writer, status admin.Status) error {
	s, conns := newSheet(out), status.Connections
	s.row("process", fmt.Sprintf("%s, pid %d, up %v", status.Version, status.PID, max(0, time.Since(status.Started)).Round(time.Second)))
	if status.Draining {
		s.row("state", "draining")
	}
	s.switchRow("dry-run", status.DryRun, status.DryRunOverride)
	s.switchRow("shield", status.Shield, status.ShieldOverride)
	switch {
	case status.RedisHealthy == nil:
		s.row("redis", "none")
	case *status.RedisHealthy:
		s.row("redis", fmt.Sprint("healthy, nodes ", status.Nodes))
	default:
		s.row("redis", "down")
	}
	s.row("connections", fmt.Sprintf("%d: heads %d, serving %d, idle %d, closing %d", conns.Total, conns.Heads, conns.Serving, conns.Idle, conns.Closing))
	s.row("passed", status.Passed)
	s.row("refused", byName(status.Refused))
	s.row("good clients refused", status.GoodRefused)
	if len(status.WouldRefuse) > 0 {
		s.row("would refuse", byName(status.WouldRefuse))
	}
	s.row("bans", status.Bans)
	s.row("allows", status.Allows)
	s.row("rules", status.Rules)
	if status.Suggestion != nil {
		s.row("suggested", status.Suggestion.Command)
	}
	if status.Staller != nil {
		s.row("stalling", fmt.Sprintf("%s, with %d unfinished heads", status.Staller.IP, status.Staller.Heads))
	}
	for _, name := range sortedKeys(status.Down) {
		s.row("down", strings.Join(status.Down[name], ", ")+", of the upstream "+name)
	}
	s.row("table", fmt.Sprintf("about %d of %d keys", status.Table.Keys, status.Table.Capacity))
	if status.LogLinesDropped > 0 {
		s.row("access log", fmt.Sprint(status.LogLinesDropped, " lines dropped"))
	}
	s.limits(status.Limits)
	s.upstreams(status.Upstreams)
	s.ranks(status.Ranks, "RANK", "SERVED", "WAITED", "CHALLENGED", "REFUSED")
	s.ranks(status.DryRunRanks, "RANK (DRY RUN)", "WOULD SERVE", "WOULD WAIT", "WOULD CHALLENGE", "WOULD REFUSE")
	s.section(len(status.Warnings), "WARNINGS")
	for _, warning := range status.Warnings {
		s.row(warning)
	}
	return s.Flush()
}

// switchRow leaves out a switch that is off by the settings.
func (s sheet) switchRow(name string, isOn bool, override *admin.Switch) {
	switch {
	case override != nil && override.On:
		s.row(name, "on "+term(override.Until))
	case override != nil:
		s.row(name, "off "+term(override.Until))
	case isOn:
		s.row(name, "on")
	}
}

// ranks lists those that had requests, from the highest.
func (s sheet) ranks(ranks map[string]admin.Outcomes, titles ...any) {
	all := l7.RankNames()
	names := slices.DeleteFunc(all[:], func(name string) bool { return ranks[name] == admin.Outcomes{} })
	s.section(len(names), titles...)
	for _, name := range slices.Backward(names) {
		o := ranks[name]
		s.row(name, o.Served, o.Waited, o.Challenged, o.Refused)
	}
}

func (s sheet) limits(limits map[string]admin.Limit) {
	s.section(len(limits), "LIMIT", "ADMITS", "PASSED", "REFUSED", "OVERRIDE")
	for _, name := range sortedKeys(limits) {
		l := limits[name]
		admits, override := l.Rate, ""
		if l.Concurrent > 0 {
			admits = fmt.Sprint(l.Concurrent, " at once")
		} else if l.Credits > 0 {
			admits = fmt.Sprint("credits, ", l.Credits, " each")
		}
		if l.ConfiguredRate != "" {
			override = "in place of " + l.ConfiguredRate + " " + term(l.Until)
		}
		s.row(name, admits, l.Passed, l.Refused, cmp.Or(override, "-"))
	}
}

func (s sheet) upstreams(upstreams map[string]admin.Upstream) {
	s.section(len(upstreams), "UPSTREAM", "SEATS", "TAKEN", "QUEUED", "STREAMS", "OVERLOADED")
	for _, name := range sortedKeys(upstreams) {
		u := upstreams[name]
		seats := fmt.Sprint(u.Seats)
		if u.Auto && u.Seats == 0 {
			seats = "auto" // an older proxy answers 0 while it holds nothing back
		} else if u.Auto {
			seats = "auto, " + seats
		}
		s.row(name, seats, u.Taken, u.Queued, u.Streams, u.Overloaded)
	}
}

func describeRange(r admin.Range) string {
	if r.Automatic {
		return fmt.Sprintf("%s, automatic, strike %d", term(r.Until), r.Strikes)
	}
	return term(r.Until)
}

// PrintRanges prints bans or allows.
func PrintRanges(out io.Writer, ranges admin.Ranges) error {
	s, all := newSheet(out), slices.Concat(ranges.Bans, ranges.Allows)
	for _, r := range all {
		s.row(r.IP, describeRange(r))
	}
	if ranges.Total == 0 {
		s.row("none")
	} else if ranges.Total > len(all) {
		s.row(fmt.Sprintf("and %d more", ranges.Total-len(all)))
	}
	return s.Flush()
}

// PrintClient prints what is known of an address.
func PrintClient(out io.Writer, c admin.Client) error {
	s := newSheet(out)
	s.row("client", c.IP)
	s.row("state", c.State)
	for _, ban := range c.Bans {
		s.row("ban", ban.IP+" "+describeRange(ban))
	}
	s.row("score", c.Score)
	s.row("evidence", byName(c.Evidence))
	if c.Shared {
		s.row("shared", "by many verified users, so its score never bans it")
	}
	s.row("connections", c.Connections)
	s.row("traffic", fmt.Sprintf("%.1f requests/s, %.1f refused, %.0f%% of the upstream's time", c.Requests, c.Refused, 100*c.UpstreamShare))
	s.section(len(c.Limits), "LIMIT", "USED", "OF", "RETRY AFTER")
	for _, use := range c.Limits {
		if use.DryRun {
			use.Name += " (dry run)"
		}
		s.row(use.Name, use.Used, use.Quota, time.Duration(use.RetryAfter)*time.Second)
	}
	s.section(len(c.Routes), "ROUTE", "STATE", "REQUESTS/S", "OVERSIZE/S")
	for _, route := range c.Routes {
		s.row(route.Route, route.State, route.Rate, route.OversizeRate)
	}
	return s.Flush()
}
