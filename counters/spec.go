package counters

import (
	"fmt"
	"time"
)

// Algorithm is how a Limit counts.
type Algorithm uint8

const (
	// TokenBucket holds Burst tokens and refills evenly.
	TokenBucket Algorithm = iota
	// IntervalBucket holds Burst tokens and gets the rate's whole count at the end of each period.
	IntervalBucket
	// LeakyBucket spaces requests evenly, and delays up to Burst of them.
	LeakyBucket
	// FixedWindow admits the rate's count in a period that starts at the first request.
	FixedWindow
	// SlidingWindow counts this window, and the one before by how much of it lies within a period of now.
	SlidingWindow
)

func (a Algorithm) String() string {
	return nameOf(a, "token_bucket", "interval_bucket", "leaky_bucket", "fixed_window", "sliding_window")
}

func nameOf[T ~uint8](value T, names ...string) string {
	if int(value) < len(names) {
		return names[value]
	}
	return "unknown"
}

// SyncMode is how a limit is shared with other nodes. Without Redis every mode is Local.
type SyncMode uint8

const (
	// Async decides on this node, and syncs in the background.
	Async SyncMode = iota
	// Local counts this node's requests only.
	Local
	// Strict asks Redis before each admission.
	Strict
)

// FailMode is what a shared limit does while Redis cannot be asked.
type FailMode uint8

const (
	// FailLocal decides from this node's counts.
	FailLocal FailMode = iota
	// FailOpen admits everything.
	FailOpen
	// FailClosed answers Unavailable.
	FailClosed
)

// LimitSpec describes a rate limit. Its counts are found by Name, Algorithm, the rate's period and DryRun.
// A bucket's also go by its count and Burst, since it is stored as the time that it needs to fill; see [Limit.KeepLevels].
type LimitSpec struct {
	Name         string
	Algorithm    Algorithm
	Rate         Rate
	Burst        int64 // of a bucket; 0 = the rate's count, or twice that for a rate per second
	DryRun       bool  // keeps counts of its own, and never waits for Redis
	Sync         SyncMode
	OnRedisError FailMode
	WarnAt       int  // percent of the limit from which a Decision has Warn set; 0 = never
	IPv6Sites    bool // also holds each IPv6 /48 to SiteMultiple times the limit
}

const (
	// SiteMultiple is how many addresses' worth an IPv6 /48 may spend.
	SiteMultiple = 64
	sitePrefix   = 48

	// maxFillTime keeps a bucket, and its debt, within the range of a cell's wrapping time.
	maxFillTime = 62 * day
)

// Check reports a spec that Table.Limit would have to cut down.
func (s LimitSpec) Check() error {
	switch {
	case s.Algorithm > SlidingWindow:
		return fmt.Errorf("there is no algorithm %d", s.Algorithm)
	case s.Burst < 0:
		return fmt.Errorf("a burst cannot be negative, as %d is", s.Burst)
	case s.WarnAt < 0 || s.WarnAt > 100:
		return fmt.Errorf("a warning at %d%% of a limit is not between 0%% and 100%%", s.WarnAt)
	case !s.Rate.Off() && !s.isWindow() && s.Burst > s.maxBurst():
		return fmt.Errorf("a burst of %d would take too long to refill at %v; the most is %d", s.Burst, s.Rate, s.maxBurst())
	}
	return nil
}

func (s LimitSpec) isWindow() bool { return s.Algorithm == FixedWindow || s.Algorithm == SlidingWindow }

func (s LimitSpec) maxBurst() int64 {
	most := int64(maxFillTime / s.Rate.interval())
	if s.Algorithm == IntervalBucket && most/windowTicks > s.Rate.Count {
		return windowTicks * s.Rate.Count
	}
	return max(1, most)
}

// capacity is how many requests at once a new client gets through.
func (s LimitSpec) capacity() int64 {
	burst := s.Burst
	switch {
	case s.isWindow():
		return s.Rate.Count
	case burst > 0:
	case s.Rate.Per == time.Second:
		burst = 2 * s.Rate.Count
	default:
		burst = s.Rate.Count
	}
	burst = min(burst, s.maxBurst())
	if s.Algorithm == LeakyBucket {
		return burst + 1 // the first is not delayed
	}
	return burst
}

// Outcome is what the caller is to do with a request.
type Outcome uint8

const (
	// Pass admits the request.
	Pass Outcome = iota
	// Refuse turns it away; nothing is spent.
	Refuse
	// Unsynced means that this node is past its share of unconfirmed admissions; nothing is spent.
	// Call Table.AwaitSync and try again, and after SyncWait in all use the Unsynced form of the call.
	Unsynced
	// Delay admits the request after Decision.Delay.
	Delay
	// NeedRedis means that a strict limit has passed its local check; nothing is spent. Call Ask.
	NeedRedis
	// Unavailable turns it away because Redis cannot be asked and the limit fails closed; nothing is spent.
	Unavailable
)

func (o Outcome) String() string {
	return nameOf(o, "pass", "refuse", "unsynced", "delay", "need_redis", "unavailable")
}

// Decision is a limit's answer.
type Decision struct {
	Outcome Outcome
	// First marks the first refusal of a run, or with Warn the first warning: the caller logs one event.
	First bool
	// Warn marks an admission at or past LimitSpec.WarnAt.
	Warn bool
	// Flood marks a refusal of a client that asks for over ten times the limit, which is evidence for its Score.
	Flood bool
	// NoLedger marks an Unavailable that is not Redis's fault: the credit ledger is busy, or cannot be written.
	NoLedger   bool
	RetryAfter time.Duration // of a refusal; exact, so round it up for a header
	Delay      time.Duration
	Remaining  int64         // admissions left after this one
	Reset      time.Duration // until the window ends or the bucket is full
}

// Admitted reports whether the request may go on, at once or after its delay.
func (d Decision) Admitted() bool { return d.Outcome == Pass || d.Outcome == Delay }

// unavailable asks the client to come back when Redis may have.
func unavailable() Decision { return Decision{Outcome: Unavailable, RetryAfter: time.Second} }
