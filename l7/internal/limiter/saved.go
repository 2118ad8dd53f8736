package limiter

import "time"

// Learned is what a limiter knows of its upstream, in the form in which it is stored.
type Learned struct {
	Proven float64       `json:"proven"`
	Kinds  []LearnedKind `json:"kinds"`
}

// LearnedKind is what it knows of one kind of request.
type LearnedKind struct {
	ID       uint64        `json:"id"`
	Usual    time.Duration `json:"usual"`
	Familiar bool          `json:"familiar,omitempty"`
	Outwaits bool          `json:"outwaits,omitempty"`
}

// Save leaves out the kinds whose time rests on few answers.
func (l *Limiter) Save() Learned {
	learned := Learned{Proven: l.proven}
	for i := range l.kinds.cells {
		if k := &l.kinds.cells[i]; k.answers >= memory/4 {
			learned.Kinds = append(learned.Kinds, LearnedKind{k.id, k.usual, k.calmAnswers >= familiarAfter, k.outwaits})
		}
	}
	return learned
}

// Load gives the saved times little weight, as the upstream may have changed too.
func (l *Limiter) Load(learned Learned) {
	const mostLoad, longest = 1 << 20, time.Hour
	l.proven = min(max(learned.Proven, l.least), mostLoad)
	for _, saved := range learned.Kinds {
		k := kind{id: saved.ID, claim: memory, outwaits: saved.Outwaits}
		k.timing = timing{usual: min(max(saved.Usual, minCost), longest), answers: memory / 4}
		if saved.Familiar {
			k.calmAnswers = familiarAfter
		}
		l.kinds.cells[k.id%kindCells] = k
	}
}
