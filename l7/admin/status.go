package admin

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"time"

	"seawall/counters"
	"seawall/l7"
	"seawall/netedge"
)

func (s *Server) health(call) (any, error) { return map[string]string{"status": "ok"}, nil }

func (s *Server) status(c call) (any, error) {
	census, proxy, changes := s.options.Edge.Census(), s.options.Proxy.Status(), s.options.Changes.InForce()
	table := s.options.Table.Stats(s.options.Table.Now())
	status := Status{
		PID: os.Getpid(), Version: s.options.Version, Started: wholeSeconds(s.started), Draining: c.Draining, DryRun: c.InForce.DryRun, Nodes: 1,
		Connections: connectionsOf(&census), Rules: len(c.InForce.Rules), Suggestion: s.suggestion(), Down: map[string][]string{},
		Refused: withoutZeros(census.Refused), WouldRefuse: withoutZeros(census.WouldRefuse),
		Limits: s.limits(c.State, proxy), Overrides: map[string]Override{}, Upstreams: map[string]Upstream{},
		Bans: len(changes.Bans), Allows: len(changes.Allows),
		Table:    Table{Capacity: table.Capacity, Keys: table.Live, Evicted: table.Evicted, Overflowed: table.Overflowed},
		Warnings: s.warnings(c.State, proxy),
	}
	traffic := s.options.Proxy.Traffic()
	status.GoodRefused, status.LogLinesDropped = traffic.GoodRefused, traffic.LinesDropped
	for _, n := range traffic.Passed {
		status.Passed += n
	}
	status.Bans += s.score(c.State).CountBans(s.options.Table.Now())
	for _, o := range changes.Overrides {
		status.Overrides[o.Name] = Override{Rate: o.Rate.String(), Until: wholeSeconds(o.Until)}
	}
	status.DryRunOverride = switchOf(changes.DryRun)
	status.Shield, status.ShieldOverride = c.InForce.Shield, switchOf(changes.Shield)
	status.Ranks, status.DryRunRanks = byRank(traffic.Ranks), byRank(traffic.DryRanks)
	for name, load := range proxy.Upstreams {
		status.Upstreams[name] = Upstream{
			Seats: load.Seats, Auto: load.Auto, Taken: load.Taken, Queued: load.Queued, Streams: load.Streams, Overloaded: load.Overloaded,
		}
	}
	for name, health := range proxy.Health {
		if health.Down != nil {
			status.Down[name] = health.Down
		}
	}
	if census.StallerHeads >= manyHeads {
		status.Staller = &Staller{formatClients(rangeOf(census.Staller, c.InForce.IPv6Prefix)), census.StallerHeads}
	}
	s.addCluster(&status)
	return status, nil
}

// manyHeads is more connections than a few browsers open ahead of need.
const manyHeads = 32

func connectionsOf(census *netedge.Census) Connections {
	return Connections{
		Total: census.Heads + census.Serving + census.Idle + census.Closing,
		Heads: census.Heads, Serving: census.Serving, Idle: census.Idle, Closing: census.Closing,
	}
}

func (s *Server) warnings(state *State, proxy l7.Status) []string {
	warnings := append([]string{}, slices.Concat(state.Warnings, proxy.Warnings, s.options.Table.Warnings())...)
	if s.options.Files != nil {
		warnings = append(warnings, s.options.Files.List()...)
	}
	return warnings
}

func (s *Server) addCluster(status *Status) {
	if s.options.Sync == nil {
		return
	}
	redis := s.options.Sync.Status()
	status.RedisHealthy, status.Nodes = &redis.Healthy, redis.Nodes
	if !redis.Healthy {
		status.Warnings = append(status.Warnings, "Redis is down, so shared limits follow on_redis_error: "+redis.Cause)
	}
	if redis.OtherSecret > 0 {
		status.Warnings = append(status.Warnings,
			fmt.Sprintf("%d of the other nodes sign with another secret; give all the same --secret-file", redis.OtherSecret))
	}
}

func byRank(counts [4]l7.Outcomes) map[string]Outcomes {
	ranks := map[string]Outcomes{}
	for i, name := range l7.RankNames() {
		ranks[name] = Outcomes(counts[i])
	}
	return ranks
}

func withoutZeros(counts map[string]uint64) map[string]uint64 {
	maps.DeleteFunc(counts, func(_ string, count uint64) bool { return count == 0 })
	return counts
}

func wholeSeconds(t time.Time) time.Time { return t.Round(time.Second).UTC() }

// score reads the scores that the policy in force keeps: dry-run has its own.
func (s *Server) score(state *State) *counters.Score {
	return s.options.Table.Score(counters.ScoreSpec{BanTime: state.InForce.BanTime, DryRun: state.InForce.DryRun})
}

func (s *State) trusts(addr netip.Addr) bool {
	return slices.ContainsFunc(s.Trusted, func(set *netedge.AddrSet) bool { return set.Contains(addr) })
}

// stateOf names a client's state. The lists come before a ban, and a ban before the risk.
func (s *State) stateOf(addr netip.Addr, isBanned bool, risk string) string {
	switch {
	case s.InForce.Allow.Contains(addr):
		return "allowed"
	case s.trusts(addr):
		return "trusted"
	case s.InForce.Deny.Contains(addr):
		return "denied"
	case isBanned:
		return counters.Banned.String()
	}
	return risk
}

func (s *Server) client(c call) (any, error) {
	given, err := ParseClients(c.subject, 0)
	if err != nil || !given.IsSingleIP() && given != rangeOf(given.Addr(), c.InForce.IPv6Prefix) {
		return nil, problemf(http.StatusBadRequest, "%q: want one address, such as 203.0.113.7", c.subject)
	}
	addr := given.Addr()
	known := s.score(c.State).Explain(counters.AddrKey(addr, c.InForce.IPv6Prefix), s.options.Table.Now())
	client := Client{
		IP: formatClients(rangeOf(addr, c.InForce.IPv6Prefix)), Score: hundredths(known.Score),
		Evidence: map[string]float64{}, Bans: s.manualBansOver(given), Shared: known.Shared, Connections: known.Connections,
		Limits: []LimitUse{}, Routes: []RouteRisk{}, Allows: rangesOver(s.options.Changes.InForce().Allows, given),
	}
	s.addTraffic(&client, addr, c.State)
	if known.BannedFor > 0 {
		client.Bans = append(client.Bans, Range{IP: client.IP, Until: after(known.BannedFor), Automatic: true, Strikes: known.Strikes})
	}
	client.State = c.stateOf(addr, len(client.Bans) > 0, known.State.String())
	for _, part := range known.Evidence {
		client.Evidence[part.Evidence.String()] = hundredths(part.Points)
	}
	for _, use := range known.Limits {
		client.Limits = append(client.Limits, LimitUse{
			Name: use.Name, Used: use.Used, Quota: use.Quota, RetryAfter: int64(math.Ceil(use.RetryAfter.Seconds())), DryRun: use.DryRun,
		})
	}
	for _, route := range known.Routes {
		client.Routes = append(client.Routes, RouteRisk{
			Route: cmp.Or(route.Spec.Route, "default"), State: route.State.String(),
			Rate: hundredths(route.Rate), OversizeRate: hundredths(route.OversizeRate),
		})
	}
	return client, nil
}

func (s *Server) addTraffic(client *Client, addr netip.Addr, state *State) {
	risks := s.riskStates(state)
	var own, all time.Duration
	for _, other := range risks.stopBanned(s.options.Proxy.Clients()) {
		all += other.UpstreamTime
		if risks.keyOf(other.Addr) == risks.keyOf(addr) {
			client.Requests, client.Refused, own = hundredths(other.Requests), hundredths(other.Refused), other.UpstreamTime
		}
	}
	client.UpstreamShare = thousandths(float64(own) / float64(max(all, 1)))
}

func hundredths(x float64) float64 { return math.Round(x*100) / 100 }

// after is the end of something that lasts d, or for ever if d is zero.
func after(d time.Duration) time.Time {
	if d == 0 {
		return time.Time{}
	}
	return wholeSeconds(time.Now().Add(d))
}
