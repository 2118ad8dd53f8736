package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"seawall/counters"
	"seawall/counters/cluster"
	"seawall/l7"
	"seawall/l7/policy"
)

// termsOf lists a policy's limits by the names that counts and overrides go by.
func termsOf(p *policy.Policy) map[string]Limit {
	terms := map[string]Limit{"ip": {Rate: p.Default.Rate.String()}}
	for _, route := range p.Routes {
		if route.OwnRate {
			terms["ip:"+route.RateName()] = Limit{Rate: route.Rate.String()}
		}
	}
	for name, l := range p.Limits {
		if l.Concurrent > 0 || l.Credits > 0 {
			terms[name] = Limit{Concurrent: l.Concurrent, Credits: l.Credits}
		} else {
			terms[name] = Limit{Rate: l.Rate.String()}
		}
	}
	return terms
}

func (s *Server) limits(state *State, proxy l7.Status) map[string]Limit {
	limits, configured := termsOf(state.InForce), termsOf(state.Configured)
	for name, l := range limits {
		l.Passed, l.Refused = proxy.Limits[name].Passed, proxy.Limits[name].Refused
		limits[name] = l
	}
	for _, o := range s.options.Changes.InForce().Overrides {
		if l := limits[o.Name]; l.Rate != "" {
			l.ConfiguredRate, l.Until = configured[o.Name].Rate, wholeSeconds(o.Until)
			limits[o.Name] = l
		}
	}
	return limits
}

func (s *Server) listLimits(c call) (any, error) {
	return limitsReply{s.limits(c.State, s.options.Proxy.Status())}, nil
}

func findLimit(p *policy.Policy, name string) (Limit, error) {
	terms := termsOf(p)
	l, found := terms[name]
	if !found {
		return l, problemf(http.StatusNotFound, "no limit is named %q; there are: %s", name, strings.Join(slices.Sorted(maps.Keys(terms)), ", "))
	}
	return l, nil
}

func (s *Server) override(c call) (any, error) {
	name := c.subject
	configured, err := findLimit(c.Configured, name)
	if err != nil {
		return nil, err
	}
	if configured.Rate == "" {
		return nil, problemf(http.StatusBadRequest, "%s has no rate to override; change it in the policy file", name)
	}
	var change RateChange
	if err = decode(c.body, &change, `{"rate":"5/m","duration":"30m"}`); err != nil {
		return nil, err
	}
	rate, err := counters.ParseRate(change.Rate)
	if err != nil {
		return nil, badRequest(err)
	}
	d, err := decodeDuration(change.Duration)
	if err != nil {
		return nil, err
	}
	if err := s.options.Changes.Override(name, rate, d); err != nil {
		return nil, err
	}
	return s.done(fmt.Sprintf("%s is %v in place of %s", name, rate, configured.Rate), d), nil
}

// removeOverride also takes the name of a limit that the policy has lost, if its override is left.
func (s *Server) removeOverride(c call) (any, error) {
	name := c.subject
	isOverridden := slices.ContainsFunc(s.options.Changes.InForce().Overrides, func(o cluster.Override) bool { return o.Name == name })
	if _, err := findLimit(c.Configured, name); err != nil && !isOverridden {
		return nil, err
	}
	if _, err := s.options.Changes.RemoveOverride(name); err != nil {
		return nil, err
	}
	return s.done(name+" follows the settings", 0), nil
}

func (s *Server) reload(call) (any, error) {
	err := s.options.Reload()
	if errors.Is(err, ErrBusy) {
		return nil, problemf(http.StatusServiceUnavailable, "%v", err)
	}
	if err != nil {
		return nil, problemf(http.StatusUnprocessableEntity, "the old policy stays: %v", err)
	}
	return Outcome{Result: "reloaded", Notes: s.options.State().Warnings}, nil
}

const ledgerTimeout = 5 * time.Second

// findAccount returns the limit and the key of one balance.
func (s *Server) findAccount(c call) (spec cluster.CreditSpec, key counters.Key, err error) {
	name := c.parts[0]
	if _, err = findLimit(c.InForce, name); err != nil {
		return spec, key, err
	}
	limit := c.InForce.Limits[name]
	if limit.Credits == 0 || c.Credits == nil {
		return spec, key, problemf(http.StatusBadRequest, "the limit %s has no credits", name)
	}
	if key, err = s.options.Proxy.KeyOf(name, c.parts[1:]); err != nil {
		return spec, key, badRequest(err)
	}
	return cluster.CreditSpec{Name: name, Cost: limit.Credits, Initial: limit.Initial, OnRedisError: limit.OnRedisError}, key, nil
}

func balanceReply(limit string, balance int64, err error) (any, error) {
	if err != nil {
		return nil, problemf(http.StatusServiceUnavailable, "the ledger did not answer; read the balance before you repeat a change: %v", err)
	}
	return map[string]any{"limit": limit, "balance": balance}, nil
}

func (s *Server) balance(c call) (any, error) {
	spec, key, err := s.findAccount(c)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), ledgerTimeout)
	defer cancel()
	balance, err := c.Credits.Balance(ctx, spec, key)
	return balanceReply(spec.Name, balance, err)
}

func (s *Server) addCredits(c call) (any, error) {
	const example, most = `{"add":100}`, 1_000_000_000_000
	spec, key, err := s.findAccount(c)
	if err != nil {
		return nil, err
	}
	var change struct {
		Add *int64 `json:"add"`
	}
	if err = decode(c.body, &change, example); err != nil {
		return nil, err
	}
	if change.Add == nil || *change.Add > most || *change.Add < -most {
		return nil, problemf(http.StatusBadRequest, "add must be a whole number from -10^12 to 10^12, as in %s", example)
	}
	ctx, cancel := context.WithTimeout(context.Background(), ledgerTimeout)
	defer cancel()
	balance, err := c.Credits.Add(ctx, spec, key, *change.Add)
	if err == nil {
		s.options.Log.Info("credits added", "limit", spec.Name, "key", key.String(), "add", *change.Add, "balance", balance)
	}
	return balanceReply(spec.Name, balance, err)
}
