package learn

import (
	"cmp"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// form is the shape of a pattern. Within one folder, the earlier must be tried first.
type form uint8

const (
	assetPattern form = iota
	exactPattern
	endingPattern
	anyPattern
)

// group is requests that may become one route.
type group struct {
	pattern string
	form    form
	writes  bool
	// hash places its clients in the table.
	hash     uint64
	requests int64
	// peaks and largest have one value for each client; bodies has the first few of each.
	peaks, largest, bodies distribution
	// merged is where its clients count, once it has been given up.
	merged *group
}

func newGroup(pattern string, form form, writes bool) *group {
	g := &group{pattern: pattern, form: form, writes: writes, hash: xxhash.Sum64String(pattern)}
	if writes {
		g.hash = ^g.hash
	}
	return g
}

func (g *group) mergeInto(other *group) {
	other.requests += g.requests
	other.peaks.merge(&g.peaks)
	other.largest.merge(&g.largest)
	other.bodies.merge(&g.bodies)
	*g = group{merged: other}
}

func (g *group) current() *group {
	for g.merged != nil {
		g = g.merged
	}
	return g
}

// folder is the fixed start of the pattern, with a slash at its end.
func (g *group) folder() string {
	folder, _, _ := strings.Cut(g.pattern, "*")
	return strings.TrimSuffix(folder, "/") + "/"
}

// mayCatch reports whether the group's route would match requests of another, if that had no route before it.
func (g *group) mayCatch(other *group) bool {
	return g.form >= endingPattern && g.writes == other.writes && strings.HasPrefix(other.folder(), g.folder()) && compareRoutes(other, g) < 0
}

// compareRoutes puts the more particular first: a folder comes after all that it holds.
func compareRoutes(a, b *group) int {
	rank := func(g *group) int {
		switch {
		case g.form == assetPattern:
			return 0
		case g.writes:
			return 2
		}
		return 1
	}
	const afterAnyName = "\xff"
	return cmp.Or(rank(a)-rank(b), strings.Compare(a.folder()+afterAnyName, b.folder()+afterAnyName),
		cmp.Compare(a.form, b.form), strings.Compare(a.pattern, b.pattern))
}
