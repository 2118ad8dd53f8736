package limiter

import (
	"math"
	"math/bits"
	"time"

	"seawall/counters"
)

const (
	// headroom is the load that a crowd gets over what is proven. The surplus waits at the upstream and keeps it busy.
	// An upstream whose answers take more than that times their usual time has a queue.
	headroom = 1.125
	// risk is the backlog that a guess may cause if the upstream can do no more than is proven.
	risk                    = 500 * time.Millisecond
	leastGrowth, mostGrowth = 1.5, 8
	// gain is the part of an error that one round corrects, which averages out the chance in a few answers' times.
	gain = 0.25
	// promptRounds in a row at the crowd's limit, none slower than promptUpTo, show that the upstream can do more after all.
	promptRounds, promptUpTo = 6, 1.02
	// provenHalfLife lets go of a load that the upstream has not carried for long.
	provenHalfLife = 5 * time.Minute

	// A dip lowers the crowd's limit to dipLoad of what is proven, once in dipEvery typical answers. The usual times
	// are learned anew from loads of up to lightLoad of it, so they need no calm period and cannot creep up.
	dipLoad, lightLoad = 0.5, 0.6
	dipEvery           = 16
	leastDipPeriod     = 4 * time.Second
)

// capacity is the estimate of what the upstream can do.
type capacity struct {
	// proven is the load that it carries without delay, and peak the most that was since the last dip.
	proven, peak float64
	// least is taken for proven until the upstream has shown more, or under contention less.
	least float64
	// usualLoad is the mean of late, less any queue.
	usualLoad float64
	// delay is what its own queue added in the last round.
	delay time.Duration
	// saturated is set while more load would bring only delay.
	// wasSaturated stays set for as long as the contention does.
	saturated, wasSaturated bool
	saturatedSince          counters.Instant
	prompt                  int
	dipUntil                counters.Instant
	round                   round
}

func (c *capacity) closeRound(contended, farBehind bool, now counters.Instant) (prompt bool) {
	r := c.round
	c.round = r.next(now)
	if elapsed := now.Sub(r.opened); r.opened != 0 {
		c.proven *= math.Exp2(-float64(elapsed) / float64(provenHalfLife))
	}
	ratio, load := r.slowdown(), r.meanLoad()
	c.delay, prompt = r.meanDelay(), ratio < headroom
	// By Little's law, this is the load that the upstream was working on rather than queueing.
	carried := load / ratio
	if ratio > outlier/2 {
		carried = min(carried, c.proven) // the true ratio may be far higher than the capped one
	}
	if !c.saturated {
		c.saturatedSince = now
	}
	switch {
	case contended && c.saturated:
		// Each node adds the same small load, which pulls the shares of several together. Slow pages cannot afford it.
		nudge := min(2*float64(fullSeat)/float64(r.typical()), 2)
		if farBehind {
			nudge = 0 // they may be slow pages that are taken for quick ones
		}
		c.proven += (min(carried, load*headroom) + nudge - c.proven) * min(gain*max(ratio, 1), 1)
		c.prompt++
		if ratio > promptUpTo {
			c.prompt = 0
		}
		c.saturated = c.prompt < promptRounds
	case contended && !prompt:
		c.saturated, c.prompt, c.proven = true, 0, carried
	case prompt && r.heldBack:
		c.saturated, c.proven = false, max(c.proven, min(carried, load))
	default:
		// Without contention, delay is more likely a pause or a slow backend, and fewer seats would help nobody.
		c.saturated, c.prompt = !prompt, 0
		if ratio < leastGrowth {
			c.proven += gain * max(min(carried, load)-c.proven, 0)
		}
	}
	c.proven = max(c.proven, 1)
	if !contended {
		c.proven = max(c.proven, c.least)
	}
	c.wasSaturated = contended && (c.wasSaturated || c.saturated)
	c.peak = max(c.peak, c.proven)
	c.usualLoad += (min(load, c.proven) - c.usualLoad) / memory
	return prompt
}

func (c *capacity) limit(forCrowd bool, typical time.Duration, now counters.Instant) float64 {
	growth := min(max(1+float64(risk)/float64(typical), leastGrowth), mostGrowth)
	switch {
	case !c.saturated && forCrowd && c.wasSaturated:
		return c.proven * min(growth, 2)
	case !c.saturated:
		return c.proven * growth
	case !forCrowd:
		// Before quick pages a few more seats add no delay that a person would notice.
		return c.proven*leastGrowth + min(float64(risk/2)/float64(typical), mostGrowth)
	case c.dips(typical, now):
		return c.proven * dipLoad
	}
	// A seat is free while the load is below the limit, which on average rounds that up by a half.
	return c.proven*headroom - 0.5
}

// dips goes by the time of day, so that nodes which share an upstream dip together and its queue really empties.
func (c *capacity) dips(typical time.Duration, now counters.Instant) bool {
	if now < c.dipUntil {
		return true
	}
	period := counters.Instant(1) << bits.Len64(uint64(max(dipEvery*typical, leastDipPeriod)))
	until := (now - now%period).Add(typical + typical/2 + 2*tolerance)
	if now < until {
		c.dipUntil, c.peak = until, c.proven
	}
	return now < until
}

func (c *capacity) isLight(load float64, now counters.Instant) bool {
	if now < c.dipUntil {
		return load <= c.proven*dipLoad+1
	}
	return load <= max(min(c.peak, c.usualLoad)*lightLoad, 1)
}
