package screen

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"seawall/counters"
	"seawall/l7/internal/advice"
	"seawall/l7/internal/clientaddr"
	"seawall/netedge"
)

// keptText is the largest buffer that a state keeps for the next request.
const keptText = 4 << 10

// Finish ends a request: it frees what the request held and weighs how it ended. status is the
// upstream's, or 0. Call it once for each Begin.
func (s *Screen) Finish(p *State, status int, now counters.Instant) {
	for i := range p.charges {
		c := &p.charges[i]
		c.slot.Release()
		if c.inquiry != nil {
			p.closeInquiry(c, status)
		}
	}
	p.releaseSignature()
	switch p.Refusal.Reason {
	case Malformed:
		s.record(p, counters.Malformed, now)
	case SlowHeader, SlowBody:
		s.record(p, counters.Unfinished, now)
	}
	for _, route := range p.routes {
		if !route.Exempt && slices.Contains(route.FailureStatus, status) {
			s.record(p, counters.Failure, now)
			break
		}
	}
	if p.Route != nil && s.advice.Wants() {
		s.sample(p)
	}
	p.Detach()
	p.charges, p.identity, p.Body = p.charges[:0], nil, nil
	p.match.Release()
	p.search.Reset()
	if max(cap(p.text), cap(p.value)) > keptText {
		p.text, p.value = nil, nil
	}
}

// sample shows a request to the watcher of the set-up.
func (s *Screen) sample(p *State) {
	if !p.Peer.IsValid() {
		return
	}
	sample := advice.Sample{Peer: p.Peer, Trusted: p.PeerTrusted, Limited: p.Refusal.Reason == Rate}
	// With no field to read, the PROXY protocol names the client, and the fields are the client's own.
	if p.Client == p.Peer && s.fields.clientHeader != "" && (!p.PeerTrusted || p.Request.Named(s.fields.clientHeader) == nil) {
		sample.Field = advice.ForwardingField(&p.Request.Fields)
		sample.Unnamed = p.PeerTrusted && sample.Field == ""
	}
	if p.Client != p.Peer && clientaddr.NewHeader(s.fields.clientHeader).NamesAnother(&p.Request.Fields, p.Client) {
		sample.Relay = p.Client
	}
	s.advice.Add(sample)
}

// record adds evidence against the client.
func (s *Screen) record(p *State, evidence counters.Evidence, now counters.Instant) {
	if !p.Bans || s.lists.Load().allow.Contains(p.Client) || p.Trusted.Contains(p.Client) {
		return
	}
	mayBan := s.policy.BanPrivate || !netedge.IsPrivate(p.Client)
	verdict := s.score.Record(counters.AddrKey(p.Client, s.policy.IPv6Prefix), evidence, mayBan, now)
	if !verdict.Changed || !s.log.Enabled(context.Background(), slog.LevelInfo) {
		return
	}
	details := s.details("client", p.Client.String(), "evidence", evidence.String())
	if verdict.State == counters.Banned {
		details = append(details, "for", verdict.BanTime, "setting", Banned.Setting())
	}
	s.log.Info("client is "+verdict.State.String(), details...)
}

func (s *Screen) details(pairs ...any) []any {
	if s.policy.DryRun {
		return append(pairs, "dry_run", true)
	}
	return pairs
}

func (s *Screen) logState(p *State, state counters.State, route *Route, setting string) {
	if !s.log.Enabled(context.Background(), slog.LevelInfo) {
		return
	}
	details := s.details("client", p.Client.String(), "setting", cmp.Or(setting, Joint.Setting()))
	if route.Name != "" {
		details = append(details, "route", route.Name)
	}
	s.log.Info("client is "+state.String(), details...)
}

func (s *Screen) logNearLimit(p *State, l *limit) {
	if s.log.Enabled(context.Background(), slog.LevelInfo) {
		s.log.Info("client is near a limit", s.details("client", p.Client.String(), "limit", l.name, "setting", "limits."+l.name+".warn_at")...)
	}
}
