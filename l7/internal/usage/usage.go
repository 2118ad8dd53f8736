// Package usage sums the recent upstream time of any number of accounts in fixed memory.
package usage

import (
	"math"
	"math/bits"
	"time"

	"seawall/counters"
)

// rescaleAfter, in half-lives, keeps the weights far inside a float's range.
const rescaleAfter = 256

// Mix names the account of a pair. Stored names depend on it, so it must not change.
func Mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xd6e8feb86659fd93)
	return high ^ low
}

// Sketch counts an account in two cells and reads the lesser, so a collision rarely overrates it.
// Old use is not scaled down: new use weighs more, which keeps the scores of different moments comparable.
type Sketch struct {
	// Cells is the length of a row, a power of two. The rows are made at the first Advance.
	Cells    uint64
	HalfLife time.Duration

	rows          [2][]float64
	epoch         counters.Instant
	weight, total float64
}

// Advance sets the time for the other methods. It returns the factor by which it has scaled all scores, nearly always 1.
func (s *Sketch) Advance(now counters.Instant) (factor float64) {
	if s.rows[0] == nil {
		s.rows, s.epoch = [2][]float64{make([]float64, s.Cells), make([]float64, s.Cells)}, now
	}
	halfLives := float64(now.Sub(s.epoch)) / float64(s.HalfLife)
	if halfLives <= rescaleAfter {
		s.weight = math.Exp2(halfLives)
		return 1
	}
	factor = math.Exp2(-halfLives)
	for _, row := range s.rows {
		for i := range row {
			row[i] *= factor
		}
	}
	s.epoch, s.weight, s.total = now, 1, s.total*factor
	return factor
}

func (s *Sketch) cellsOf(account uint64) (a, b *float64) {
	return &s.rows[0][account&(s.Cells-1)], &s.rows[1][account>>32&(s.Cells-1)]
}

// Add charges an account. A negative amount is a refund.
func (s *Sketch) Add(account uint64, amount time.Duration) {
	a, b := s.cellsOf(account)
	scaled := float64(amount) * s.weight
	*a, *b, s.total = max(*a+scaled, 0), max(*b+scaled, 0), max(s.total+scaled, 0)
}

// Withdraw takes back what is left of an amount that was added some time ago.
func (s *Sketch) Withdraw(account uint64, amount, ago time.Duration) {
	s.Add(account, -time.Duration(float64(amount)*math.Exp2(-float64(ago)/float64(s.HalfLife))))
}

// Score orders accounts by their use.
func (s *Sketch) Score(account uint64) float64 {
	a, b := s.cellsOf(account)
	return min(*a, *b)
}

// Recent returns an account's use, less what other accounts leave in the average cell.
func (s *Sketch) Recent(account uint64) time.Duration {
	return time.Duration(max(s.Score(account)-s.total/float64(s.Cells), 0) / s.weight)
}

// Total returns the use of all accounts.
func (s *Sketch) Total() time.Duration { return time.Duration(s.total / s.weight) }
