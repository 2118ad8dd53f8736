package cluster

import (
	_ "embed"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"seawall/counters"
)

//go:embed counts.lua
var countsSource string

const (
	reportsPerCall = 128  // keeps one script from holding Redis for more than a millisecond or two
	reportsPerTrip = 1024 // keeps one round trip far below the timeout
	totalSize      = 5 * 8

	// Urgent rounds that no request waits for are this far apart, so that their number does not follow the traffic.
	urgentGap      = 2 * time.Millisecond
	urgentGapAlone = 20 * time.Millisecond
	renewInterval  = 20 * time.Second // a third of a gauge's life in Redis
)

// result is what came of one report.
type result struct {
	total counters.Total
	ok    bool
}

// syncChanged reports every changed key, once an interval.
func (s *Sync) syncChanged() {
	tick := time.Tick(s.options.Interval)
	renew := time.Tick(renewInterval)
	for {
		select {
		case <-s.stop:
			return
		case <-renew:
			s.link.Renew()
		case <-s.resend:
			s.resendAll()
		case <-tick:
			if s.link.NeedsResend() {
				s.resendAll()
			} else {
				s.round()
			}
		}
	}
}

// resendAll needs no second try of its own: a failure ends in a recovery, which asks for it again.
func (s *Sync) resendAll() {
	s.link.Resend(s.now())
	s.round()
	s.link.Resent()
}

func (s *Sync) round() {
	began := s.now()
	if s.sendChanged(false) {
		s.lastRound.Store(int64(began))
	}
}

// sendChanged reports whether Redis took every changed key, or every urgent one.
func (s *Sync) sendChanged(urgentOnly bool) bool {
	c := s.usable()
	if c == nil {
		return false
	}
	var reports []counters.Report
	for report := range s.link.Changed(urgentOnly, s.now) {
		reports = append(reports, report)
		if len(reports) < reportsPerTrip {
			continue
		}
		if _, ok := s.exchange(c, reports); !ok {
			return false
		}
		reports = reports[:0]
	}
	_, ok := s.exchange(c, reports)
	return ok
}

// syncUrgent serves keys that cannot wait for the interval, and the requests that wait for Redis.
func (s *Sync) syncUrgent() {
	var (
		waiters   []counters.Waker
		questions []counters.Question
		last      time.Time
	)
	pause := time.NewTimer(time.Hour)
	defer pause.Stop()
	for {
		select {
		case <-s.stop:
			return
		case <-s.link.Bell():
		case <-pause.C:
		}
		waiters = s.link.Waiters(waiters[:0])
		questions = s.link.Questions(questions[:0])
		gap := urgentGap
		if s.members.Load().nodes <= 1 {
			gap = urgentGapAlone
		}
		if early := gap - time.Since(last); early > 0 && len(waiters)+len(questions) == 0 {
			pause.Reset(early)
			continue
		}
		s.urgentRound(questions)
		for _, w := range waiters {
			w.Wake()
		}
		last = time.Now()
		clear(waiters)
		clear(questions)
	}
}

func (s *Sync) urgentRound(questions []counters.Question) {
	for chunk := range slices.Chunk(questions, reportsPerTrip) {
		s.ask(chunk)
	}
	s.sendChanged(true)
}

func (s *Sync) ask(questions []counters.Question) {
	c, now := s.usable(), s.now()
	reports := make([]counters.Report, 0, len(questions))
	sent := questions[:0]
	for _, q := range questions {
		if report, ok := q.Report(now); ok && c != nil {
			reports, sent = append(reports, report), append(sent, q)
		} else {
			q.Fail(false, now)
		}
	}
	results, _ := s.exchange(c, reports)
	now = s.now()
	for i := range sent {
		if results[i].ok {
			sent[i].Answer(&reports[i], results[i].total, now)
		} else {
			sent[i].Fail(true, now)
		}
	}
}

// exchange sends the reports in one round trip, and settles each or leaves it to be sent again.
func (s *Sync) exchange(c *client, reports []counters.Report) (results []result, ok bool) {
	if len(reports) == 0 {
		return nil, true
	}
	members := s.members.Load()
	batches := c.batch(reports)
	calls := make([]*call, len(batches))
	round := s.encodeRound(members)
	for i, batch := range batches {
		keys, body := make([]string, len(batch)), make([]byte, 0, 96*len(batch))
		for j, index := range batch {
			keys[j] = s.keys.count(&reports[index])
			body = s.appendReport(body, &reports[index], members)
		}
		calls[i] = &call{keys: keys, args: []any{round, members.ids, body}}
	}
	err := c.run(countsScript, calls...)
	now := s.now()
	results = make([]result, len(reports))
	for i, batch := range batches {
		reply, _ := calls[i].reply.(string)
		whole := len(reply) == totalSize*len(batch)
		if !whole && err == nil {
			err = errOddReply
		}
		for j, index := range batch {
			if whole {
				results[index] = result{decodeTotal(reply[j*totalSize:], members), true}
				s.link.Settle(&reports[index], results[index].total, now)
			} else {
				s.link.Retry(&reports[index])
			}
		}
	}
	s.keysSynced.Add(uint64(len(reports)))
	return results, s.check(c, err)
}

// batch groups the reports, by index, into those that one script may take. Those of one key keep their order.
func (c *client) batch(reports []counters.Report) (batches [][]int) {
	var groups [keyGroups][]int
	for i := range reports {
		group := 0
		if c.isSharded {
			group = groupOf(reports[i].Key)
		}
		groups[group] = append(groups[group], i)
	}
	for _, group := range groups {
		batches = slices.AppendSeq(batches, slices.Chunk(group, reportsPerCall))
	}
	return batches
}

func appendNumbers(b []byte, numbers ...float64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(n))
	}
	return b
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

func oneIf(condition bool) byte {
	if condition {
		return 1
	}
	return 0
}

// encodeRound is: now, how old an unreported admission can be, whether that spans an outage,
// how long an idle key stays, a node's lease, and this node's id.
func (s *Sync) encodeRound(m *members) []byte {
	now := s.now()
	age := max(0, now.Sub(counters.Instant(s.lastRound.Load())))
	late := age > time.Second+2*s.options.Interval
	linger := max(time.Second, 2*s.options.Interval)
	b := appendNumbers(nil, float64(m.toRedis(now)), micros(age), float64(oneIf(late)), micros(linger), micros(nodeLease))
	return append(b, s.nodeID...)
}

func (s *Sync) appendReport(b []byte, r *counters.Report, m *members) []byte {
	b = append(b, r.Shape, byte(r.Ask), oneIf(r.Strict))
	b = binary.LittleEndian.AppendUint16(append(b, s.nodeID...), r.Incarnation)
	leeway := min(2*r.Tick+counters.StartLeeway, r.Period/4)
	return appendNumbers(b, micros(r.Period), micros(r.Tick), micros(leeway), float64(r.Capacity), float64(r.Refill),
		float64(r.Own), float64(r.Confirmed),
		float64(m.toRedis(r.View.Time)), float64(r.View.Count), float64(r.View.Previous))
}

// decodeTotal reads: time, count, previous count, this node's admissions included, granted.
func decodeTotal(reply string, m *members) counters.Total {
	number := func(i int) int64 {
		n := math.Float64frombits(binary.LittleEndian.Uint64([]byte(reply[8*i : 8*i+8])))
		if !(n > 0 && n < 1<<53) { // also NaN, from a value that something else wrote
			return 0
		}
		return int64(n)
	}
	return counters.Total{
		Level:   counters.Level{Time: m.fromRedis(number(0)), Count: number(1), Previous: number(2)},
		Seen:    uint32(number(3)),
		Granted: number(4) == 1,
	}
}
