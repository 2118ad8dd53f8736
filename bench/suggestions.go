package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"os/exec"
	"sync"
	"time"

	"seawall/bench/internal/fleet"
	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
)

// suggestionTrial follows one drill through the admin port. It tries the first rule that is suggested as a dry run,
// and counts with more dry runs whose requests that matches.
type suggestionTrial struct {
	rig
	node node
	plan fleet.Plan

	began   time.Time
	took    time.Duration
	rule    map[string]any
	matches map[string]int
	err     error
}

func (l *lab) suggestions(ctx context.Context) error {
	t := newTable(l.out, "Suggested rules", "The first rule that is suggested in each drill, with pages of 50 ms, and what it matches from then on.",
		"Fleet", "Start", "Proxy", "After", "Action", "Matchers", "The fleet's requests", "Honest requests")
	return l.eachBuild(func(build proxy.Contender) error {
		return l.onAllCores(func() (err error) {
			for _, f := range l.matrix.fleets {
				for _, start := range l.matrix.starts {
					trial := &suggestionTrial{rig: rig{lab: l, build: build, token: rand.Text()}, plan: l.matrix.plan(f, start, usualPageTime, 1)}
					if failure := trial.play(ctx); failure != nil {
						err = errors.Join(err, named(f.String(), failure))
						continue
					}
					t.row(append([]string{f.String(), string(start), build.Name}, trial.cells()...)...)
				}
			}
			return err
		})
	})
}

func (s *suggestionTrial) play(ctx context.Context) (err error) {
	if s.node.admin, err = loopback.Reserve(); err != nil {
		return err
	}
	defer s.node.admin.Close()
	following, stop := context.WithCancel(ctx)
	var follower sync.WaitGroup
	follower.Go(func() {
		for load.Sleep(following, 200*time.Millisecond) == nil {
			s.look(following)
		}
	})
	s.plan.Marked = true
	_, err = fleet.Run(ctx, func(listen, origin netip.AddrPort) (*exec.Cmd, error) {
		settings := shielded(proxy.Settings{Site: &proxy.Site{}, Flags: []string{"--challenge-bits", smallPuzzle}})
		settings.Policy += fmt.Sprintf("rules: [{name: began, headers: {%s: %s}, action: deny, dry_run: true}]\n", fleet.MarkField, fleet.BotMark)
		return s.proxyCommand(s.build, proxy.Place{Listen: listen, Origin: origin, Admin: s.node.admin.Addr(), AdminToken: s.token}, settings)
	}, s.plan)
	stop()
	follower.Wait()
	return errors.Join(err, s.err)
}

// look passes over a port that does not answer, as at the drill's start and end.
func (s *suggestionTrial) look(ctx context.Context) {
	var seen struct {
		Rules []struct {
			Name    string
			Matches int
		}
		Suggestion *struct{ Rule map[string]any }
	}
	for _, path := range []string{"/api/rules", "/api/top?limit=1"} {
		text, err := s.callAdmin(ctx, s.node, http.MethodGet, path, "")
		if err != nil || json.Unmarshal(text, &seen) != nil {
			return
		}
	}
	s.matches = map[string]int{}
	for _, rule := range seen.Rules {
		s.matches[rule.Name] = rule.Matches
	}
	if s.began.IsZero() && s.matches["began"] > 0 {
		s.began = time.Now()
	}
	if s.rule == nil && seen.Suggestion != nil {
		s.rule, s.took = seen.Suggestion.Rule, time.Since(s.began)
		s.err = s.try(ctx)
	}
}

// try makes each pair of counts in the order that can only worsen the rule's figures.
func (s *suggestionTrial) try(ctx context.Context) error {
	for _, count := range []struct {
		name, mark string
		rule       map[string]any
	}{{"bots", fleet.BotMark, nil}, {"caught", fleet.BotMark, s.rule}, {"harmed", fleet.VisitorMark, s.rule}, {"visitors", fleet.VisitorMark, nil}} {
		body := map[string]any{}
		maps.Copy(body, count.rule)
		maps.Copy(body, map[string]any{"name": count.name, "action": "deny", "dry_run": true, "headers": map[string]string{fleet.MarkField: count.mark}})
		text, err := json.Marshal(body)
		if err == nil {
			_, err = s.callAdmin(ctx, s.node, http.MethodPost, "/api/rules", string(text))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *suggestionTrial) cells() []string {
	if s.rule == nil {
		return []string{"-", "none", "-", "-", "-"}
	}
	var matchers string
	for _, name := range []string{"cohort", "agent", "ja4", "from", "path", "rank"} {
		if values, found := s.rule[name].([]any); found {
			matchers += fmt.Sprintf(", %s (%d)", name, len(values))
		}
	}
	of := func(part, whole string) string {
		return fmt.Sprintf("%.1f%% of %s", 100*float64(s.matches[part])/float64(cmp.Or(s.matches[whole], 1)), count(s.matches[whole]))
	}
	return []string{fmt.Sprintf("%.1f s", s.took.Seconds()), fmt.Sprint(s.rule["action"]), matchers[len(", "):], of("caught", "bots"), of("harmed", "visitors")}
}
