package counters

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const kib, mib = 1 << 10, 1 << 20

// sender offers requests at an even pace.
type sender struct {
	risk    *Risk
	now     Instant
	changes []State
}

func newSender(t *testing.T, size, perSecond int64) *sender {
	return &sender{risk: smallTable(t).Risk(RiskSpec{Route: "r", Size: size, Rate: Rate{perSecond, time.Second}}), now: start + 7777777}
}

func (s *sender) send(n int, size int64, gap time.Duration) (passed int, last Assessment) {
	for range n {
		if last = s.risk.Observe(victim, size, s.now); !last.Refuse {
			passed++
		}
		if last.Changed {
			s.changes = append(s.changes, last.State)
		}
		s.now = s.now.Add(gap)
	}
	return passed, last
}

func TestBrowsersPassAtTheDefaults(t *testing.T) {
	s := newSender(t, 5*mib, 70)
	for range 5 {
		small, _ := s.send(60, 0, 0)
		large, last := s.send(6, 9*mib, 0)
		want(t, "a page and six uploads at once", small+large, 66)
		want(t, "assessment", last, Assessment{State: Watched})
		s.now = s.now.Add(3 * time.Second)
	}
	passed, _ := newSender(t, mib, 1).send(6, 2*mib, 0)
	want(t, "six uploads at once under a low baseline", passed, 6)
}

func TestSmallAndFastIsOnlyCapped(t *testing.T) {
	s := newSender(t, 500, 10)
	passed, last := s.send(10_000, 500, time.Millisecond)
	want(t, "passed", passed, 10_000)
	want(t, "assessment", last, Assessment{BodyCap: 500})
	_, last = s.send(1, 501, 0)
	want(t, "a large one among them is refused", last.Refuse && last.State == Tightened, true)
}

func TestLargeAtOrUnderTheBaselineRateIsOnlyWatched(t *testing.T) {
	for _, gap := range []time.Duration{time.Second, 111 * time.Millisecond, 100 * time.Millisecond} {
		s := newSender(t, 500, 10)
		passed, _ := s.send(3000, 2000, gap)
		want(t, "passed", passed, 3000)
		want(t, "events", len(s.changes), 1)
	}
}

func TestJustOverBothBaselinesIsCaughtInHalfASecondAndHeld(t *testing.T) {
	for seed := range 50 {
		random := rand.New(rand.NewPCG(uint64(seed), 3))
		s, passed := newSender(t, 512*kib, 14), 0
		for i := range 16 * 120 {
			s.now = start.Add(time.Duration(i)*time.Second/16 + time.Duration(random.Int64N(20e6)))
			n, _ := s.send(1, 800*kib, 0)
			passed += n
		}
		want(t, "passed in two minutes", passed, 7)
		slowed, _ := s.send(1200, 800*kib, time.Second/10)
		want(t, "passed once refusals have slowed it down", slowed, 0)
	}
}

func TestLargeAndFastIsHeldToTheBaselineAndRecovers(t *testing.T) {
	s := newSender(t, 500, 10)
	small := 0
	for range 30 * 25 {
		s.send(1, 2000, 20*time.Millisecond)
		n, _ := s.send(1, 500, 20*time.Millisecond)
		small += n
	}
	if small < 150 || small > 162 {
		t.Errorf("%d small requests passed in 30 s, want 5 a second and a first burst", small)
	}
	other := s.risk.table.Risk(RiskSpec{Route: "other", Size: 500, Rate: Rate{10, time.Second}})
	want(t, "refused on another route", other.Observe(victim, 2000, s.now).Refuse, false)
	dry := s.risk.spec
	dry.DryRun = true
	want(t, "refused in dry-run", s.risk.table.Risk(dry).Observe(victim, 2000, s.now).Refuse, false)

	e := s.risk.score.Explain(victim, s.now)
	if e.State != Tightened || e.Score > maxJointPoints+1 || e.Evidence[0].Evidence != Joint || math.Abs(e.Routes[1].Rate-50) > 2 {
		t.Errorf("explained as %+v", e)
	}

	_, last := s.send(1, 2000, 0)
	s.now = s.now.Add(last.RetryAfter)
	passed, _ := s.send(1, 2000, 2*time.Minute)
	want(t, "passed after Retry-After", passed, 1)
	s.send(1, 0, 0)
	if !slices.Equal(s.changes, []State{Watched, Tightened, Watched, Normal}) || last.RetryAfter > maxHold {
		t.Errorf("went through %v, and waited %v", s.changes, last.RetryAfter)
	}
}

func TestARetryingUserIsReleasedOnTime(t *testing.T) {
	s := newSender(t, 500, 10)
	s.send(7, 2000, 0)
	s.now = s.now.Add(2 * time.Second)
	passed, _ := s.send(20, 2000, time.Second)
	want(t, "passed of one retry a second", passed, 12)
}

func TestChunkedBodies(t *testing.T) {
	s := newSender(t, 512*kib, 14)
	passed := 0
	for range 160 {
		_, head := s.send(1, -1, time.Second/16)
		if crossed := s.risk.Oversize(victim, 513*kib, s.now); !crossed.Refuse {
			passed++
			want(t, "cap of a body that passes", head.BodyCap, 0)
		}
	}
	want(t, "passed", passed, 7)
	_, head := s.send(1, -1, 0)
	want(t, "cap once tightened", head.BodyCap, 512*kib)
}

func TestScoreAgreesWithAPlainSum(t *testing.T) {
	score := smallTable(t).Score(ScoreSpec{})
	for seed := range 100 {
		random := rand.New(rand.NewPCG(uint64(seed), 4))
		var points [evidenceKinds]float64
		now, total := start, 0.0
		for range 100 {
			gap := time.Duration(random.Int64N(int64(10 * time.Second)))
			now = now.Add(gap)
			e := Unfinished + Evidence(random.IntN(4))
			total = e.points()
			for other := range points {
				points[other] *= math.Pow(0.5, gap.Minutes())
				total += points[other]
			}
			points[e] += e.points()
			score.Record(numbered(seed), e, true, now)
		}
		e := score.Explain(numbered(seed), now)
		if math.Abs(e.Score-total) > 0.02 || len(e.Evidence) != 4 {
			t.Fatalf("seed %d: explained as %+v, want a score of %.2f", seed, e, total)
		}
		for _, p := range e.Evidence {
			if math.Abs(p.Points-points[p.Evidence]) > 0.5 {
				t.Errorf("seed %d: %v has %.2f points, want %.2f", seed, p.Evidence, p.Points, points[p.Evidence])
			}
		}
	}
}

func offend(s *Score, k Key, mayBan bool, now Instant) (changes []Verdict) {
	for range 60 {
		if v := s.Record(k, Unfinished, mayBan, now); v.Changed {
			changes = append(changes, v)
		}
	}
	return changes
}

func TestBansDoubleUpToADayAndAreForgotten(t *testing.T) {
	score, now := smallTable(t).Score(ScoreSpec{BanTime: time.Minute}), start
	for strike := range 14 {
		changes := offend(score, victim, true, now)
		if strike == 0 && (len(changes) != 3 || changes[0].State != Watched || changes[1].State != Tightened) {
			t.Errorf("went through %+v", changes)
		}
		length := changes[len(changes)-1].BanTime
		want(t, "length", length, min(time.Minute<<strike, day))
		now = now.Add(length - time.Second)
		want(t, "listed", len(slices.Collect(score.Bans(now))), 1)
		want(t, "released early", len(slices.Collect(score.Released(now))), 0)
		now = now.Add(time.Second)
		_, banned := score.Banned(victim, now)
		want(t, "banned at its end", banned, false)
		want(t, "released", len(slices.Collect(score.Released(now)))+len(slices.Collect(score.Released(now))), 1)
	}
	now = now.Add(25 * time.Hour)
	want(t, "state after a quiet day", score.State(victim, now), Normal)
	want(t, "length after a quiet day", offend(score, victim, true, now)[2].BanTime, time.Minute)
}

func TestParallelEvidenceBansOnce(t *testing.T) {
	score := smallTable(t).Score(ScoreSpec{BanTime: time.Minute})
	want(t, "bans", inParallel(200, func(int) bool { return score.Record(victim, Failure, true, start).BanTime > 0 }), 1)
}

func TestWhoIsNotBanned(t *testing.T) {
	table := smallTable(t)
	score := table.Score(ScoreSpec{BanTime: time.Minute})
	risk := table.Risk(RiskSpec{Size: 500, Rate: Rate{10, time.Second}})
	private, office, loner, dry := numbered(1), numbered(2), numbered(3), numbered(4)

	offend(score, private, false, start)
	want(t, "a client that may not be", score.State(private, start), Tightened)
	want(t, "its large body is refused", risk.Observe(private, 501, start).Refuse, true)
	want(t, "its small one", risk.Observe(private, 500, start), Assessment{State: Watched})
	want(t, "three minutes later", risk.Observe(private, 501, start.Add(3*time.Minute)).Refuse, false)

	for user := range 300 {
		score.Vouch(office, numbered(user), start)
		score.Vouch(loner, numbered(0), start)
	}
	later := start.Add(9 * time.Minute)
	offend(score, office, true, later)
	offend(score, loner, true, later)
	want(t, "an office", score.State(office, later), Watched)
	want(t, "its large body is refused", risk.Observe(office, 501, later).Refuse, false)
	want(t, "one user's address", score.State(loner, later), Banned)
	offend(score, office, true, start.Add(time.Hour))
	want(t, "an office that has emptied", score.State(office, start.Add(time.Hour)), Banned)

	offend(table.Score(ScoreSpec{BanTime: time.Minute, DryRun: true}), dry, true, start)
	want(t, "a client banned in dry-run", score.State(dry, start), Normal)
}

func TestAHandfulOfAccountsBuysNoWayOutOfBans(t *testing.T) {
	score := smallTable(t).Score(ScoreSpec{BanTime: time.Minute})
	for accounts := range sharedUsers {
		address, failures := numbered(1000+accounts), 1
		for user := range accounts {
			score.Vouch(address, numbered(user), start)
		}
		for failures < 1000 && score.Record(address, Failure, true, start).State != Banned {
			failures++
		}
		if failures < 25 || failures > 70 {
			t.Errorf("with %d accounts, %d failures", accounts, failures)
		}
	}
}

func TestAHeavyPageDoesNotMakeAnUploadJoint(t *testing.T) {
	s := &sender{risk: smallTable(t).Risk(RiskSpec{Size: 5 * mib, Rate: Rate{70, time.Second}, Burst: 3000}), now: start}
	small, _ := s.send(1000, 0, 0)
	large, _ := s.send(6, 9*mib, 0)
	want(t, "a page and six uploads", small+large, 1006)
	large, _ = s.send(100, 9*mib, 0)
	want(t, "further uploads at once", large, 35-6)
}

func TestALargeBurstHidesNoFlood(t *testing.T) {
	limit := smallTable(t).Limit(LimitSpec{Name: "ip", Rate: Rate{100, time.Second}, Burst: 3000})
	floods := func(client, requests int, gap time.Duration) (flood bool) {
		for i := range requests {
			flood = limit.Take(numbered(client), start.Add(time.Duration(i)*gap)).Flood || flood
		}
		return flood
	}
	want(t, "an office's pages at once", floods(1, 20_000, 0), false)
	want(t, "nine times the rate for a minute", floods(2, 54_000, time.Second/900), false)
	want(t, "twenty times", floods(3, 120_000, time.Second/2000), true)
}

func TestPardonClearsBanScoreAndRisk(t *testing.T) {
	s := newSender(t, 500, 10)
	table := s.risk.table
	score := table.Score(ScoreSpec{BanTime: time.Hour})
	s.send(50, 2000, 0)
	offend(score, victim, true, s.now)
	offend(score, numbered(1), true, s.now)
	admitted(table.Limit(exactly(5, FixedWindow)), victim, 3, s.now)
	table.AcquireSlot(victim, 9, s.now)

	table.Pardon(func(k Key) bool { return k == victim }, s.now)
	e := score.Explain(victim, s.now)
	if e.State != Normal || e.Score != 0 || e.Strikes != 0 || e.Connections != 1 || !slices.Equal(e.Limits, []LimitUse{{Name: "test", Used: 3, Quota: 5}}) {
		t.Errorf("explained as %+v", e)
	}
	want(t, "released", len(slices.Collect(score.Released(s.now))), 1)
	suspects := 0
	for k, state := range score.Suspects(s.now) {
		suspects++
		want(t, "suspect", k == numbered(1) && state == Banned, true)
	}
	want(t, "suspects", suspects, 1)
}

func TestBansAreCountedFromASample(t *testing.T) {
	table := openTable(t, Options{MaxKeys: 1 << 16})
	score, dry := table.Score(ScoreSpec{BanTime: time.Hour}), table.Score(ScoreSpec{BanTime: time.Hour, DryRun: true})
	for i := range 10_000 {
		r, _ := table.obtain(score.series, numbered(i), 0, start)
		score.ban(r, numbered(i), start)
		if i == 9 || i == 9_999 {
			want(t, "bans", score.CountBans(start), i+1)
			want(t, "dry bans", dry.CountBans(start), 0)
			want(t, "bans a day later", score.CountBans(start.Add(day)), 0)
		}
	}
}

func TestRestrainsAgreesWithTheState(t *testing.T) {
	score, random, now := smallTable(t).Score(ScoreSpec{BanTime: time.Minute}), rand.New(rand.NewPCG(1, 0)), start
	seen := map[State]int{}
	for range 20_000 {
		now = now.Add(time.Duration(random.ExpFloat64() * float64(time.Second)))
		k := numbered(random.IntN(1 + random.IntN(8)))
		for range random.IntN(3) * random.IntN(2) {
			score.Record(k, Malformed, random.IntN(2) == 0, now)
		}
		state := score.State(k, now)
		seen[state]++
		want(t, "restrained", score.Restrains(k, now), state >= Tightened)
	}
	if seen[Watched] == 0 || seen[Tightened] == 0 || seen[Banned] == 0 {
		t.Errorf("the states met: %v", seen)
	}
}
