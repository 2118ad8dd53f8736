package counters

import (
	"math"
	"math/bits"
	"time"
)

// Evidence is a kind of conduct that raises a client's score.
type Evidence uint8

const (
	// Joint is a large body at a high rate. Risk records it by itself.
	Joint Evidence = iota
	// Unfinished is a request that was begun and then killed as too slow.
	Unfinished
	// Malformed is a request that could not be parsed.
	Malformed
	// Failure is a reply with one of a route's failure statuses.
	Failure
	// Flood is a refusal that had Decision.Flood set.
	Flood
	evidenceKinds
)

func (e Evidence) String() string {
	return nameOf(e, "joint", "unfinished", "malformed", "failure", "flood")
}

func (e Evidence) points() float64 {
	if e == Flood {
		return 0.5
	}
	return 4
}

const (
	halfLife      = time.Minute
	watchedFrom   = 10
	tightenedFrom = 50
	bannedFrom    = 100
	maxScore      = 2 * bannedFrom // so that a client that stops is soon forgiven
	// The joint rule holds its offenders by itself, on their route, so its evidence alone must not go further.
	maxJointPoints = 40
	// Points given at one moment must reach a threshold that they add up to, despite rounding.
	scoreLeeway = 0.01
)

// ScoreSpec says what a high score leads to.
type ScoreSpec struct {
	BanTime time.Duration // of the first ban; 0 = never ban
	DryRun  bool          // keeps scores and bans of its own, which are not spread
	// Outage is the time within which one lost line ends all of a client's requests. Only a few of those
	// count as Unfinished. With zero, all do.
	Outage time.Duration
}

// unfinishedPerOutage leaves a client short of tightened, even if its heads and its bodies end one after the other.
const unfinishedPerOutage = 6

// Score is a handle on the clients' risk scores and automatic bans.
//
// A cell's state is the coarse time at which its score will have decayed to 1, so decay needs no writes. Decay
// also leaves each kind's share as it is; the shares are in extra. The ban is in shared, and users in refusals.
type Score struct {
	table *Table
	series
	spec ScoreSpec
	// unfinished rations that evidence; nil without an Outage.
	unfinished *Limit
}

// Score returns a handle. All handles with the same DryRun see the same scores.
func (t *Table) Score(spec ScoreSpec) *Score {
	s := &Score{table: t, series: series{tag: newTag(kindScore, spec.DryRun)}, spec: spec}
	if spec.Outage > 0 {
		s.unfinished = t.Limit(LimitSpec{Name: "stalls:ip", Rate: Rate{unfinishedPerOutage, spec.Outage}, Burst: unfinishedPerOutage, Sync: Local})
	}
	return s
}

// Verdict is a client's state after a piece of evidence.
type Verdict struct {
	State   State
	Changed bool          // State has risen: the caller logs one event
	BanTime time.Duration // of a ban that begins now
}

func scoreOf(state uint64, now Instant) float64 {
	if state == 0 {
		return 0
	}
	return min(maxScore, math.Exp2(float64(fromCoarse(state).Sub(now))/float64(halfLife)))
}

// scoreState rounds to nearest, since an error that leaned one way would add up over many pieces of evidence.
func scoreState(score float64, now Instant) uint64 {
	return (now.Add(decayTime(score, 1)) + 1<<(coarseShift-1)).coarse()
}

func decayTime(from, to float64) time.Duration {
	return time.Duration(math.Log2(from/to) * float64(halfLife))
}

// shares is each kind's part of the score, in shareBits.
type shares uint64

const (
	shareBits = payloadBits / uint(evidenceKinds)
	wholePart = 1<<shareBits - 1
)

func (s shares) of(e Evidence) float64 {
	return float64(s>>(uint(e)*shareBits)&wholePart) / wholePart
}

func (s shares) after(score float64, e Evidence, points float64) (next shares) {
	for other := range evidenceKinds {
		part := s.of(other) * score
		if other == e {
			part += points
		}
		next |= shares(min(wholePart, math.Round(part/(score+points)*wholePart))) << (uint(other) * shareBits)
	}
	return next
}

// add raises a score and returns it as it was and as it is. Keys that find no room have no score.
func (s *Score) add(k Key, e Evidence, points float64, now Instant) (r ref, before, after float64, ok bool) {
	for {
		r, ok = s.table.obtain(s.series, k, 0, now)
		if !ok {
			return r, 0, 0, false
		}
		state, ok := r.load(&r.state)
		if !ok {
			continue
		}
		before = scoreOf(state, now)
		if e == Flood && before > maxScore-points {
			return r, before, before, true // a flood spends most of its time here, so it must be cheap
		}
		gain := points / max(1, float64(usersIn(r, now))/usersPerScore)
		if e == Joint {
			word, _ := r.load(&r.extra)
			gain = min(points, maxJointPoints-shares(word).of(Joint)*before)
			if gain < 1 {
				return r, before, before, true
			}
		}
		after = min(maxScore, before+gain)
		next := scoreState(after, now)
		r.keep(ordinary, heatOf(int64(after)), fromCoarse(next).Add(2*halfLife), now)
		if !r.swap(&r.state, state, next) {
			continue
		}
		r.update(&r.extra, func(word uint64) uint64 { return uint64(shares(word).after(before, e, gain)) })
		if stateOf(after) == Tightened {
			s.alert(k, now.Add(decayTime(after, tightenedFrom-scoreLeeway)))
		}
		return r, before, after, true
	}
}

func stateOf(score float64) State {
	switch {
	case score >= tightenedFrom-scoreLeeway:
		return Tightened
	case score >= watchedFrom-scoreLeeway:
		return Watched
	}
	return Normal
}

// stateIn is the state of a client that is not banned. A shared address goes no further than Watched.
func stateIn(r ref, score float64, now Instant) State {
	if isShared(r, now) {
		return min(stateOf(score), Watched)
	}
	return stateOf(score)
}

// Record adds one piece of evidence against a client. mayBan says whether this client may be banned at all.
func (s *Score) Record(k Key, e Evidence, mayBan bool, now Instant) Verdict {
	if _, banned := s.Banned(k, now); banned {
		return Verdict{State: Banned}
	}
	if e == Unfinished && s.unfinished != nil && !s.unfinished.Take(k, now).Admitted() {
		return Verdict{State: s.State(k, now)}
	}
	r, before, after, ok := s.add(k, e, e.points(), now)
	if !ok {
		return Verdict{}
	}
	v := Verdict{State: stateIn(r, after, now)}
	if v.State == Tightened && after >= bannedFrom-scoreLeeway && mayBan && s.spec.BanTime > 0 {
		v.State, v.BanTime = Banned, s.ban(r, k, now)
		v.Changed = v.BanTime > 0
		return v
	}
	// A client that hovers at a threshold is reported again only after falling to half of it.
	r.update(&r.shared, func(word uint64) uint64 {
		b := unpackBan(word)
		b.reported = min(b.reported, stateOf(2*before))
		v.Changed = v.State > b.reported
		b.reported = max(b.reported, v.State)
		return b.pack()
	})
	return v
}

// State is the client's state by its score, without regard to any one route.
func (s *Score) State(k Key, now Instant) State {
	r, ok := s.table.lookup(s.series, k, now)
	if !ok {
		return Normal
	}
	if banIn(r).until > now {
		return Banned
	}
	return stateIn(r, scoreIn(r, now), now)
}

// Restrains reports whether the client is tightened or banned. For most clients it is far quicker than State.
func (s *Score) Restrains(k Key, now Instant) bool {
	_, alerted := s.lookupAlerted(k, now)
	return alerted && s.State(k, now) >= Tightened
}

func scoreIn(r ref, now Instant) float64 { return scoreOf(r.loadOrZero(&r.state), now) }

// tightenedFor is how long the client's score will keep it tightened.
func (s *Score) tightenedFor(k Key, now Instant) time.Duration {
	r, ok := s.lookupAlerted(k, now)
	if !ok {
		return 0
	}
	score := scoreIn(r, now)
	if stateIn(r, score, now) != Tightened {
		return 0
	}
	return decayTime(score, tightenedFrom-scoreLeeway)
}

// An address's users are epoch (23 bits, wrapping) | those seen in the epoch before (16) | in this one (16),
// each user setting one bit.
const (
	userEpoch = 10 * time.Minute
	userBits  = 16
	userMask  = 1<<userBits - 1
	// Each usersPerScore users let an address give as much evidence again. From sharedUsers bits on, which
	// takes about twenty users, it is taken for an office.
	usersPerScore = 4
	sharedUsers   = 12
)

func usersAt(word uint64, now Instant) uint64 {
	epoch := uint64(now / Instant(userEpoch))
	switch age := signed(epoch-word>>(2*userBits), payloadBits-2*userBits); age {
	case 0, -1:
		return word
	case 1:
		return (epoch<<(2*userBits) | word&userMask<<userBits) & payloadMask
	}
	return epoch << (2 * userBits) & payloadMask
}

func usersIn(r ref, now Instant) int {
	word, ok := r.load(&r.refusals)
	if !ok || word == 0 {
		return 0
	}
	return countUsers(usersAt(word, now))
}

func isShared(r ref, now Instant) bool { return usersIn(r, now) >= sharedUsers }

// Vouch notes that a verified user was admitted from an address. An address with many such users in the last
// ten to twenty minutes is an office or a carrier, and its score neither tightens nor bans it.
func (s *Score) Vouch(addr, user Key, now Instant) {
	r, ok := s.table.obtain(s.series, addr, 0, now)
	if !ok {
		return
	}
	var users uint64
	r.update(&r.refusals, func(word uint64) uint64 {
		users = usersAt(word, now) | 1<<(user.Hash()%userBits)
		return users
	})
	r.keep(ordinary, uint8(countUsers(users)), now.Add(2*userEpoch), now)
}

func countUsers(users uint64) int { return bits.OnesCount16(uint16(users | users>>userBits)) }
