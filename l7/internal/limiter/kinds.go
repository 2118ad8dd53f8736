package limiter

import (
	"time"

	"seawall/l7/internal/usage"
)

const (
	kindCells        = 1 << 12
	unknownCost      = 50 * time.Millisecond
	unknownAssetCost = 2 * time.Millisecond
	fewAnswers       = 4
	minCost          = 100 * time.Microsecond
	// memory is the number of answers that a kind's usual time mostly rests on.
	memory = 16
	// familiarAfter is the number of answers in calm times that make a kind familiar.
	familiarAfter = 8
	// outlier caps an answer's time as a multiple of what was expected, so that one pause does not count as many delays.
	outlier = 4
)

// KindOf groups requests by route, purpose, method, the first two segments of the path and whether there is a
// query. A segment with a digit is taken for an identifier.
func KindOf(route int, purpose Purpose, method, target []byte) uint64 {
	const prime, maxLength = 1099511628211, 128
	kind := usage.Mix(uint64(route), uint64(purpose)<<16|uint64(len(method))<<8|uint64(method[0]))
	segment, segments, isName := uint64(0), 0, true
	for _, c := range target[:min(len(target), maxLength)] {
		if c == '?' {
			kind++
			break
		}
		if c != '/' {
			segment, isName = (segment^uint64(c|0x20))*prime, isName && c-'0' > 9
			continue
		}
		segments++
		if isName && segments <= 3 {
			kind = (kind ^ segment) * prime
		}
		segment, isName = 0, true
	}
	if isName && segments < 3 {
		kind ^= segment
	}
	return usage.Mix(kind, prime)
}

// timing is the time that requests take when the upstream has no queue.
type timing struct {
	usual   time.Duration
	answers int
}

func (t *timing) learn(took time.Duration) {
	if t.answers >= memory {
		took = min(took, outlier*(t.usual+tolerance))
	}
	t.answers = min(t.answers+1, memory)
	t.usual += (took - t.usual) / time.Duration(t.answers)
}

type kind struct {
	id uint64
	timing
	// claim is how many answers of other kinds it takes to push this one out of its cell.
	claim int
	// calmAnswers counts up to familiarAfter.
	calmAnswers int
	// outwaits is set once a request has been passed by much later ones.
	outwaits bool
}

// kinds has a fixed size. A kind that has no cell costs the mean of such kinds.
type kinds struct {
	cells  [kindCells]kind
	others [purposes]timing
}

func (k *kinds) find(id uint64) *kind {
	if cell := &k.cells[id%kindCells]; cell.id == id && cell.claim > 0 {
		return cell
	}
	return nil
}

// claim returns nil while another kind holds the cell.
func (k *kinds) claim(id uint64) *kind {
	cell := &k.cells[id%kindCells]
	if cell.id == id {
		cell.claim = min(cell.claim+1, 2*memory)
		return cell
	}
	cell.claim--
	if cell.claim > 0 {
		return nil
	}
	*cell = kind{id: id, claim: 1}
	return cell
}

func (k *kinds) isUntimed(id uint64) bool {
	cell := k.find(id)
	return cell == nil || cell.answers < fewAnswers
}

func (k *kinds) isNew(id uint64) bool {
	cell := k.find(id)
	return cell == nil || cell.calmAnswers < familiarAfter
}

// usual leans on other requests of the same purpose while a kind has few answers, unless it is plainly unlike them.
func (k *kinds) usual(r *Request) (usual time.Duration, known bool) {
	cell, others := k.find(r.Kind), &k.others[r.Purpose]
	switch hasOwn := cell != nil && cell.answers > 0; {
	case hasOwn && cell.answers < fewAnswers && max(cell.usual, others.usual) < outlier*min(cell.usual, others.usual):
		own := time.Duration(cell.answers)
		return (own*cell.usual + (fewAnswers-own)*others.usual) / fewAnswers, true
	case hasOwn:
		return cell.usual, true
	case cell != nil && cell.usual > others.usual:
		return cell.usual, true
	case others.answers > 0:
		return others.usual, true
	case r.Purpose == Asset:
		return unknownAssetCost, false
	}
	return unknownCost, false
}

// learnOthers lets the answer of a kind that has had few stand for all such kinds.
func (k *kinds) learnOthers(r *Request, took time.Duration) {
	if cell := k.find(r.Kind); cell == nil || cell.answers < fewAnswers && !cell.outwaits {
		k.others[r.Purpose].learn(k.believable(r, took))
	}
}

// believable makes an asset that seems slow show that many times, as nearly all are quick.
func (k *kinds) believable(r *Request, took time.Duration) time.Duration {
	if usual, _ := k.usual(r); r.Purpose == Asset {
		return min(took, usual+usual/4)
	}
	return took
}

func (k *kinds) learn(r *Request, took time.Duration, calm bool) {
	took = k.believable(r, took)
	cell := k.claim(r.Kind)
	if cell == nil {
		return
	}
	cell.learn(took)
	if calm {
		cell.calmAnswers = min(cell.calmAnswers+1, familiarAfter)
	}
}

// takesAtLeast prices a kind that has had no answer yet by how long one has taken so far. It would otherwise cost
// as little as the quick kinds that were answered first, and its own time would pass for delay.
func (k *kinds) takesAtLeast(id uint64, age time.Duration) {
	if cell := k.claim(id); cell != nil && cell.answers == 0 {
		cell.usual = max(cell.usual, age)
	}
}

func (k *kinds) markOutwaiting(id uint64) {
	if cell := k.claim(id); cell != nil {
		cell.outwaits = true
	}
}

// waits reports whether such requests mostly wait at the upstream, as long polls do, rather than work.
func (k *kinds) waits(r *Request) bool {
	cell := k.find(r.Kind)
	return cell != nil && cell.outwaits && (cell.answers == 0 || cell.usual >= passedBy)
}
