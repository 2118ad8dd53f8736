package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"seawall/cmd/internal/accesslog"
	"seawall/configs"
	"seawall/counters"
	"seawall/l7"
	"seawall/l7/policy"
)

func replayCommand() *cobra.Command {
	c := &cobra.Command{
		Use: "replay --config FILE [flags] LOG...", Short: "Show whom a policy would have refused in access logs; opens no port",
		Example: `  seawall replay --config policy.yaml /var/log/nginx/access.log.1

  # --attackers names a file of addresses and ranges; all others count as honest.
  # --top N is how many clients each list shows (default: 20); 0 shows all.
  seawall replay --config policy.yaml --attackers attackers.txt --top 50 access.log.gz
` + logFlagsHelp,
	}
	logs := addLogFlags(c)
	attackers := c.Flags().String("attackers", "", "a file of the addresses that ought to be refused")
	top := c.Flags().Uint("top", 20, "how many clients each list shows")
	return withSettings(c, func(loader *configs.Loader, names []string) error {
		return loader.Load(func(config *configs.Config) (err error) {
			report := newReplayReport(config.Policy.IPv6Prefix, *top)
			report.judged = *attackers != ""
			if report.judged {
				if report.attackers, err = configs.ReadAddresses(*attackers); err != nil {
					return fmt.Errorf("--attackers: %w", err)
				}
			}
			if err = replayLogs(config, logs, names, report); err != nil {
				return err
			}
			_, err = fmt.Fprint(c.OutOrStdout(), report)
			return failed(err)
		})
	})
}

func replayLogs(config *configs.Config, logs *logFlags, names []string, report *replayReport) error {
	first := slices.IndexFunc(config.Listeners, func(l configs.Listener) bool { return l.Relay == nil })
	if first < 0 {
		return errors.New("every listener has mode tcp, so the policy screens no requests")
	}
	rules := config.Listeners[first].Rules
	replay, err := l7.NewReplay(config.Policy, rules, config.Table.MaxKeys)
	if err != nil {
		return failed(err)
	}
	defer replay.Close()
	var fromProxies int64
	tally, err := logs.read(names, func(e *accesslog.Entry) {
		if len(e.Target) == 0 && len(e.Reason) == 0 {
			return // a connection that was never used
		}
		if rules.Trusted.Contains(e.Client) {
			fromProxies++
		}
		report.add(e, replay.Judge(&l7.LoggedRequest{
			At: counters.Instant(e.Clock), Client: e.Client, Method: e.Method, Target: e.Target, Host: e.Host, UserAgent: e.UserAgent,
			BodySize: e.BodySize - e.Excess, Status: e.Status, Duration: e.Duration, Reason: e.Reason,
		}))
	})
	if err != nil {
		return err
	}
	report.matches = replay.Matches()
	report.notes = slices.Concat(tally.Notes(), replay.Notes(), blindSpots(config.Policy, tally, fromProxies))
	return nil
}

// blindSpots are what this log in particular cannot show of the policy, and what none can.
func blindSpots(p *policy.Policy, tally *accesslog.Tally, fromProxies int64) (notes []string) {
	if fromProxies > 0 {
		notes = append(notes, fmt.Sprintf("%d requests name a trusted proxy as their client, and were limited as one visitor's; see --forwarded-for.", fromProxies))
	}
	if tally.WithSize == 0 {
		notes = append(notes, "Without sizes, neither the body caps nor the joint rule refused anyone.")
	}
	if tally.WithHost == 0 && slices.ContainsFunc(p.Routes, func(r policy.Route) bool { return len(r.Match.Hosts) > 0 }) {
		notes = append(notes, "The log names no hosts, so every request was taken as one for localhost.")
	}
	if tally.InWholeSeconds > 0 {
		notes = append(notes, "The log's times are whole seconds, so each second's requests came at once, which makes bursts look sharper.")
	}
	return append(notes, "A log cannot show tokens, bodies, connections, slow senders, the queue or the challenge, nor how a client reacts to a refusal. "+
		"Limits on concurrency need each request's duration, which not every log has.")
}
