package remote

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"seawall/l7"
	"seawall/l7/admin"
)

// PrintRules prints the rules in the order in which they are tried.
func PrintRules(out io.Writer, list admin.Rules) error {
	s := newSheet(out)
	if len(list.Rules) == 0 {
		s.row("none")
	} else {
		s.row("RULE", "ACTION", "MATCHED", "LASTS", "MATCHES")
	}
	for _, r := range list.Rules {
		action, lasts := strings.TrimSpace(r.Action+" "+r.Rate), term(r.Until)
		if r.DryRun {
			action += " (dry run)"
		}
		if !r.Live && r.Until.IsZero() {
			lasts = "in the policy file"
		}
		s.row(r.Name, action, r.Matches, lasts, r.Flags)
	}
	return s.Flush()
}

// PrintPreview prints what a rule would have matched.
func PrintPreview(out io.Writer, p admin.Preview) error {
	s := newSheet(out)
	s.preview(&p)
	for _, warning := range p.Warnings {
		s.row("warning: " + warning)
	}
	return s.Flush()
}

func (s sheet) preview(p *admin.Preview) {
	s.row(fmt.Sprintf("it would have matched %d of %d requests in the last %v on this node, from %d addresses", p.Matched, p.Total, seconds(p.Seconds), p.Addresses))
	ranks := l7.RankNames()
	for _, rank := range slices.Backward(ranks[:]) {
		s.row("  "+rank, p.Ranks[rank])
	}
}

func seconds(n float64) time.Duration { return time.Duration(n+0.5) * time.Second }

// PrintRuleOutcome prints the answer to a new rule, and how to undo it.
func PrintRuleOutcome(out io.Writer, o admin.RuleOutcome) error {
	s := newSheet(out)
	s.preview(&o.Preview)
	s.outcome(o.Outcome)
	s.row("to undo it: seawall rule " + o.Name + " --remove")
	return s.Flush()
}

// PrintRequest prints a line of the tail.
func PrintRequest(out io.Writer, r admin.Request) (err error) {
	at := r.Time.Local().Format("15:04:05.000")
	if r.Lost > 0 {
		_, err = fmt.Fprintf(out, "%s %d lines were lost, as they came faster than they were read; a filter would leave fewer\n", at, r.Lost)
		return err
	}
	verdict := r.Verdict
	if r.Cause != "" {
		verdict += " (" + r.Cause + ")"
	}
	_, err = fmt.Fprintf(out, "%s %-15s %-9s %-8s %d %s %s %s%s %q\n", at, r.Client, r.Rank, cmp.Or(r.Cohort, "-"), r.Status, verdict, r.Method, r.Host, r.Path, r.Agent)
	return err
}

// PrintRefusal prints what a reference tells.
func PrintRefusal(out io.Writer, r admin.Refusal) error {
	s := newSheet(out)
	s.row("reference", r.Reference)
	s.row("when", r.Time.Local().Format("2006-01-02 15:04 MST"))
	s.row("why", r.Why+" ("+r.Reason+")")
	if r.Setting != "" {
		s.row("set by", r.Setting)
	}
	if q := r.Request; q != nil {
		s.row("cause", q.Cause)
		s.row("client", q.Client+", rank "+q.Rank+", cohort "+cmp.Or(q.Cohort, "none"))
		s.row("request", q.Method+" "+q.Host+q.Path)
		s.row("agent", cmp.Or(q.Agent, "none"))
	} else {
		s.row("note", r.Note)
	}
	return s.Flush()
}
