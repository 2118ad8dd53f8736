package fair

import (
	"math"
	"time"

	"seawall/counters"
)

const (
	useCells = 1 << 16
	// rescaleAfter, in half-lives, keeps the weights far inside a float's range.
	rescaleAfter = 256
)

// recentUse estimates the upstream time of any number of accounts in fixed memory. An account is
// counted in two cells and read as the lesser, so a collision rarely overrates it.
//
// Old use is never scaled down; new use weighs more instead, which keeps stored ranks comparable.
type recentUse struct {
	cells  *[2][useCells]float64
	epoch  counters.Instant
	weight float64
}

// advance returns the factor by which it has scaled all use, which is nearly always 1.
func (u *recentUse) advance(now counters.Instant, halfLife time.Duration) (factor float64) {
	if u.cells == nil {
		u.cells, u.epoch = new([2][useCells]float64), now
	}
	halfLives := float64(now.Sub(u.epoch)) / float64(halfLife)
	if factor = 1; halfLives > rescaleAfter {
		factor = math.Exp2(-halfLives)
		for row := range u.cells {
			for i := range u.cells[row] {
				u.cells[row][i] *= factor
			}
		}
		u.epoch, halfLives = now, 0
	}
	u.weight = math.Exp2(halfLives)
	return factor
}

func (u *recentUse) cellsOf(account uint64) (a, b *float64) {
	return &u.cells[0][account%useCells], &u.cells[1][account>>32%useCells]
}

func (u *recentUse) of(account uint64) float64 {
	a, b := u.cellsOf(account)
	return min(*a, *b)
}

// rate is in seconds of upstream time a second.
func (u *recentUse) rate(account uint64, halfLife time.Duration) float64 {
	return u.of(account) / u.weight * math.Ln2 / halfLife.Seconds()
}

func (u *recentUse) add(account uint64, cost time.Duration) {
	a, b := u.cellsOf(account)
	amount := cost.Seconds() * u.weight
	*a, *b = max(*a+amount, 0), max(*b+amount, 0)
}
