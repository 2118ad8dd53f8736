package fair

import (
	"math"
	"time"

	"seawall/counters"
)

const (
	useHalfLife = 10 * time.Second
	useCells    = 1 << 16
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

func (u *recentUse) advance(now counters.Instant, ranks *tree) {
	if u.cells == nil {
		u.cells, u.epoch = new([2][useCells]float64), now
	}
	halfLives := float64(now.Sub(u.epoch)) / float64(useHalfLife)
	if halfLives > rescaleAfter {
		factor := math.Exp2(-halfLives)
		for row := range u.cells {
			for i := range u.cells[row] {
				u.cells[row][i] *= factor
			}
		}
		ranks.rescale(factor)
		u.epoch, halfLives = now, 0
	}
	u.weight = math.Exp2(halfLives)
}

func (u *recentUse) cellsOf(account uint64) (a, b *float64) {
	return &u.cells[0][account%useCells], &u.cells[1][account>>32%useCells]
}

func (u *recentUse) of(account uint64) float64 {
	a, b := u.cellsOf(account)
	return min(*a, *b)
}

func (u *recentUse) add(account uint64, cost time.Duration) {
	a, b := u.cellsOf(account)
	amount := cost.Seconds() * u.weight
	*a, *b = max(*a+amount, 0), max(*b+amount, 0)
}
