package recent

import (
	"sync"
	"time"

	"seawall/counters"
	"seawall/l7/internal/reference"
)

const (
	// Span is how far back the sample goes.
	Span = 5 * time.Minute
	// All lanes of strangers together keep a burst of up to burstRoom whole, and then take steadyRate a second.
	burstRoom, steadyRate = 1024, 512
	// leastRoom keeps a lane's sample useful on a host with many loops.
	leastRoom = 8
	tidyEvery = 20 * time.Second
	day       = 24 * time.Hour
)

// Log is the sample. Each loop calls Admits and Put with its own index; any goroutine may call the rest.
type Log struct {
	// lanes go by loop, and then by whether the client is known.
	lanes [][2]lane
	Taps

	mu                    sync.Mutex
	collectedAt, tidiedAt counters.Instant
	// calm holds what was served outside overloads, and refused one request for each reference.
	strangers, known, calm, refused pool
	strained                        bool
}

// New takes its memory, up to 7 MiB, as requests come.
func New(loops int, now counters.Instant) *Log {
	l := &Log{
		lanes: make([][2]lane, loops), collectedAt: now,
		strangers: pool{size: 3072, while: Span, halfChanceAt: 5 * time.Second},
		known:     pool{size: 1024, while: Span, halfChanceAt: 30 * time.Second},
		calm:      pool{size: 768, while: 7 * day, halfChanceAt: time.Hour},
		refused:   pool{size: 512, while: 7 * day, halfChanceAt: day},
	}
	l.collect(now, time.Minute)
	return l
}

func (l *Log) lane(loop int, isKnown bool) *lane {
	if isKnown {
		return &l.lanes[loop][1]
	}
	return &l.lanes[loop][0]
}

// Admits counts a request, and reports whether to Put it. isKnown says that it may be more than a stranger's.
func (l *Log) Admits(loop int, isKnown bool) bool { return l.lane(loop, isKnown).admits() }

// Put has fill copy the request to its place.
func (l *Log) Put(loop int, isKnown bool, fill func(*Request)) { l.lane(loop, isKnown).put(fill) }

// Collect gathers the loops' samples. Call it a few times a second, and say whether an upstream is overloaded.
func (l *Log) Collect(strained bool, now counters.Instant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.strained = strained
	l.collect(now, now.Sub(l.collectedAt))
	if now.Sub(l.tidiedAt) < tidyEvery {
		return
	}
	l.tidiedAt = now
	l.strangers.tidy(now)
	l.known.tidy(now)
	for i := range l.lanes {
		l.lanes[i][0].tidy()
		l.lanes[i][1].tidy()
	}
}

func (l *Log) collect(now counters.Instant, elapsed time.Duration) {
	l.collectedAt = now
	loops := int64(len(l.lanes))
	earned, most := int64(steadyRate*elapsed.Seconds())/loops, max(burstRoom/loops, leastRoom)
	for i := range l.lanes {
		l.lanes[i][0].drain(earned, leastRoom, most, func(r *Request) { l.file(&l.strangers, r, now) })
		l.lanes[i][1].drain(earned/2, leastRoom, max(most/2, leastRoom), func(r *Request) { l.file(&l.known, r, now) })
	}
}

func (l *Log) file(p *pool, r *Request, now counters.Instant) {
	p.add(r, now)
	switch {
	case r.Reference != 0 && l.findRefused(r.Reference) == nil:
		l.refused.add(r, now)
	case r.Verdict == Served && !l.strained:
		l.calm.add(r, now)
	}
}

func (l *Log) findRefused(ref reference.Reference) *Request {
	for i := range l.refused.requests {
		if r := &l.refused.requests[i]; r.Reference == ref {
			return r
		}
	}
	return nil
}

// Read gives look the requests of the last while, and those of calm times. It must not keep or change them.
func (l *Log) Read(while time.Duration, now counters.Instant, look func(recent, calm []*Request)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.collect(now, now.Sub(l.collectedAt))
	since := now.Add(-min(while, Span))
	look(l.known.appendSince(l.strangers.appendSince(nil, since), since), l.calm.appendSince(nil, now.Add(-l.calm.while)))
}

// Find returns a request that got the reference, if one is still kept.
func (l *Log) Find(ref reference.Reference, now counters.Instant) (Request, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.collect(now, now.Sub(l.collectedAt))
	if r := l.findRefused(ref); r != nil {
		return *r, true
	}
	return Request{}, false
}
