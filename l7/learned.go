package l7

import (
	"seawall/counters"
	"seawall/l7/internal/gate"
)

// The parts of what the shield has learned. An upstream's is named by this prefix and its name.
const (
	learnedMembers  = "members"
	learnedCrawlers = "crawlers"
	learnedUpstream = "upstream "
)

// Standing returns, for each upstream that has had seats, the addresses that have a history, for [Options].
func (p *Proxy) Standing() map[string][]byte {
	p.applying.Lock()
	defer p.applying.Unlock()
	standing := map[string][]byte{}
	for name, g := range p.guards {
		if g.gate != nil {
			standing[name] = g.gate.SaveAddresses(p.options.Edge.Now())
		}
	}
	return standing
}

// Learned returns the rest of what the shield knows, for [Options]: shapes, seats, members and crawlers.
// It is empty if no upstream has had seats.
func (p *Proxy) Learned() map[string][]byte {
	p.applying.Lock()
	defer p.applying.Unlock()
	learned, now := map[string][]byte{}, p.options.Edge.Now()
	for name, g := range p.guards {
		if g.gate != nil {
			learned[learnedUpstream+name] = g.gate.Save(now)
		}
	}
	if len(learned) > 0 {
		learned[learnedMembers], learned[learnedCrawlers] = p.members.Save(now), p.crawlers.Save(now)
	}
	return learned
}

func (p *Proxy) newGate(name string, settings gate.Settings) *gate.Gate {
	g := gate.New(settings)
	g.LoadAddresses(p.options.Standing[name], p.options.Edge.Now())
	delete(p.options.Standing, name)
	p.recall(learnedUpstream+name, g.Load)
	return g
}

// recall loads one part, once.
func (p *Proxy) recall(part string, load func([]byte, counters.Instant) error) {
	saved := p.options.Learned[part]
	if len(saved) == 0 {
		return
	}
	delete(p.options.Learned, part)
	if err := load(saved, p.options.Edge.Now()); err != nil {
		p.options.Log.Warn("part of what the shield had learned cannot be read, and will be learned again", "part", part, "error", err)
	}
}
