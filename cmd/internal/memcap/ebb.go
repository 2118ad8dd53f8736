package memcap

const (
	// Fewer connections than smallestCrowd leave too little garbage to be worth a collection.
	smallestCrowd = 256
	// ebbLooks keeps a pause between two waves from counting as the end.
	ebbLooks = 30
)

// Ebb notices that a crowd of connections has left.
type Ebb struct{ peak, lowLooks int }

// Look reports true once for each crowd, when under a quarter of it has been open for ebbLooks looks in a row.
func (e *Ebb) Look(open int) bool {
	e.peak = max(e.peak, open)
	if e.peak < smallestCrowd || open >= e.peak/4 {
		e.lowLooks = 0
		return false
	}
	e.lowLooks++
	if e.lowLooks < ebbLooks {
		return false
	}
	*e = Ebb{}
	return true
}
