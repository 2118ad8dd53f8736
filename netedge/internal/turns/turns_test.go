package turns

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"seawall/counters"
)

// plainQueue is the model: one list, which it searches.
type plainQueue struct {
	places       []*Place[int]
	inARow, last [lanes]int
	tookNewest   [lanes][shares]bool
}

func (q *plainQueue) those(fits func(*Place[int]) bool) []*Place[int] {
	return slices.DeleteFunc(slices.Clone(q.places), func(p *Place[int]) bool { return !fits(p) })
}

func (q *plainQueue) next(now counters.Instant) *Place[int] {
	var lane Lane
	for ; ; lane++ {
		if len(q.those(func(p *Place[int]) bool { return p.Claim.Lane == lane })) == 0 {
			continue
		}
		if len(q.those(func(p *Place[int]) bool { return p.Claim.Lane > lane })) == 0 {
			break
		}
		if q.inARow[lane] = (q.inARow[lane] + 1) % (turnsInARow + 1); q.inARow[lane] > 0 {
			break
		}
	}
	var share []*Place[int]
	for len(share) == 0 {
		q.last[lane] = (q.last[lane] + 1) % shares
		share = q.those(func(p *Place[int]) bool { return p.Claim.Lane == lane && int(p.Claim.share()) == q.last[lane] })
	}
	newest := &q.tookNewest[lane][q.last[lane]]
	if *newest = !*newest && now.Sub(share[0].Since) >= lateAfter; *newest {
		return share[len(share)-1]
	}
	return share[0]
}

func TestQueueAgreesWithAPlainModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var queue Queue[int]
	var model plainQueue
	for step, now := 0, counters.Instant(0); step < 10_000; step, now = step+1, now.Add(time.Duration(random.IntN(20))*time.Millisecond) {
		var gone *Place[int]
		switch {
		case random.IntN(200) >= len(model.places):
			p := &Place[int]{Item: step, Since: now, Claim: Claim{Lane(random.IntN(int(lanes))), random.Uint64N(1 << random.IntN(8)), random.IntN(2) == 0, random.IntN(8) == 0}}
			queue.Add(p)
			model.places = append(model.places, p)
		case random.IntN(4) == 0:
			gone = model.places[random.IntN(len(model.places))]
			queue.Remove(gone)
			queue.Remove(gone)
		default:
			if gone = model.next(now); queue.Take(now) != gone {
				t.Fatalf("step %d: want %+v", step, gone)
			}
		}
		if model.places = model.those(func(p *Place[int]) bool { return p != gone }); queue.Len() != len(model.places) {
			t.Fatalf("step %d: %d wait, want %d", step, queue.Len(), len(model.places))
		}
	}
}

// turnsUntil counts those that a flood takes before one more client gets its own.
func turnsUntil(client Claim, flood func(i uint64) Claim) (turns int) {
	var queue Queue[bool]
	for i := range uint64(5000) {
		queue.Add(&Place[bool]{Claim: flood(i)})
	}
	for queue.Add(&Place[bool]{Item: true, Claim: client}); !queue.Take(0).Item; {
		turns++
	}
	return turns
}

func TestAFloodHoldsUpOnlyItsOwnKind(t *testing.T) {
	inventing := func(i uint64) Claim { return Claim{Lane: Stranger, Shape: i} }
	withTickets := func(uint64) Claim { return Claim{Lane: Returning} }
	if turns := turnsUntil(Claim{Lane: Returning}, inventing); turns != 0 {
		t.Errorf("a ticket waits for %d turns", turns)
	}
	if turns := turnsUntil(Claim{Lane: Stranger, Shape: 5, Familiar: true}, inventing); turns != unfamiliarShares-1 {
		t.Errorf("a familiar shape waits for %d turns", turns)
	}
	if turns := turnsUntil(Claim{Lane: Heavy}, withTickets); turns != turnsInARow {
		t.Errorf("the last lane waits for %d turns", turns)
	}
}

func TestAWorkerGetsThreeQuartersOfItsCore(t *testing.T) {
	random, start := rand.New(rand.NewPCG(1, 1)), time.Unix(1e9, 0)
	budget := Budget{Percent: 75}
	now, worked := start, time.Duration(0)
	for now.Sub(start) < 10*time.Second {
		cost := time.Duration(random.IntN(3000)) * time.Microsecond
		now, worked = now.Add(cost), worked+cost
		now = now.Add(budget.Spend(cost, now))
		if allowed := (now.Sub(start) + burst + shortestRest) * 3 / 4; worked > allowed {
			t.Fatalf("%v of work after %v", worked, now.Sub(start))
		}
	}
	if worked < now.Sub(start)*3/4 {
		t.Errorf("only %v of work in %v", worked, now.Sub(start))
	}
	if rest := budget.Spend(2*burst, now.Add(time.Second)); rest != 0 {
		t.Errorf("a burst after a pause is followed by %v of rest", rest)
	}
}
