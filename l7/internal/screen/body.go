package screen

import (
	"seawall/counters"
	"seawall/l7/internal/params"
)

// hashPerTurn is how much of a body is hashed before the thread's other requests get a turn.
const hashPerTurn = 1 << 20

type bodyBuffer = [params.BufferSize]byte

// askForBody asks once, and not for a client that a limit by address is about to refuse.
func (s *Screen) askForBody(p *State, now counters.Instant) Step {
	if p.bodyAsked || p.Request.BodySize == 0 {
		return Pass
	}
	if step := s.peekByAddress(p, now); step != Pass {
		return step
	}
	p.bodyAsked, p.RedisLate = true, false
	return NeedBody
}

// askForFields gets the body if a honeypot or a key is in it.
func (s *Screen) askForFields(p *State, now counters.Instant) Step {
	for _, route := range p.routes {
		if route.Honeypot != nil || route.keysReadBody && !p.unlimited {
			return s.askForBody(p, now)
		}
	}
	return Pass
}

func (s *Screen) checkSignatures(p *State, now counters.Instant) Step {
	for ; p.next < len(p.routes); p.next++ {
		scheme := p.routes[p.next].signature
		if scheme == nil {
			continue
		}
		if p.signed == nil {
			p.signed, p.hashed = scheme.Begin(&p.Request.Fields, s.unixSeconds(now)), 0
			if p.signed == nil {
				return p.refuse(Refusal{Reason: BadSignature})
			}
		}
		if step := s.askForBody(p, now); step != Pass {
			return step
		}
		if step := s.hashBody(p); step != Pass {
			return step
		}
		valid := p.signed.Valid()
		p.releaseSignature()
		if !valid {
			return p.refuse(Refusal{Reason: BadSignature})
		}
	}
	return Pass
}

func (s *Screen) hashBody(p *State) Step {
	buffer := s.buffers.Get().(*bodyBuffer)
	defer s.buffers.Put(buffer)
	for pause := p.hashed + hashPerTurn; p.hashed < p.BodySize; {
		if p.hashed >= pause {
			return Delay
		}
		piece := buffer[:min(p.BodySize-p.hashed, int64(len(buffer)))]
		if n, _ := p.Body.ReadAt(piece, p.hashed); n < len(piece) {
			return p.refuseUnreadable()
		}
		p.signed.Add(piece)
		p.hashed += int64(len(piece))
	}
	return Pass
}

func (p *State) releaseSignature() {
	if p.signed != nil {
		p.signed.Release()
		p.signed = nil
	}
}

func (p *State) refuseUnreadable() Step {
	return p.refuse(Refusal{Reason: Overload, Setting: "--spool-dir (a body could not be read back)"})
}

// identify reads the token, the honeypot and the keys, and lists the charges.
func (s *Screen) identify(p *State, now counters.Instant) Step {
	if step := s.checkToken(p, now); step != Pass {
		return step
	}
	var body params.Body
	if p.BodySize > 0 {
		buffer := s.buffers.Get().(*bodyBuffer)
		defer s.buffers.Put(buffer)
		var err error
		body, err = params.ReadBody(&p.Request.Fields, p.Body, p.BodySize, buffer)
		if err != nil {
			return p.refuseUnreadable()
		}
	}
	for _, route := range p.routes {
		if route.Honeypot == nil {
			continue
		}
		p.search.Reset()
		p.search.Body(&body, route.honeypot)
		if p.search.Filled {
			return s.turnAway(p, Refusal{Reason: Honeypot}, &route.Honeypot.Reply)
		}
	}
	return s.listCharges(p, &body, now)
}
