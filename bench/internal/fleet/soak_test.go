package fleet

import "testing"

func TestASoakIsJudgedByItsVisitors(t *testing.T) {
	missing := func(cause string) Tally { return Tally{Views: 1, Misses: map[string]int{cause: 1}} }
	for name, c := range map[string]struct {
		change func(*Result)
		ok     bool
	}{
		"99% exactly":           {func(*Result) {}, true},
		"a refused newcomer":    {func(r *Result) { r.Visitors[Newcomers] = missing("503") }, true},
		"a bot that was closed": {func(r *Result) { r.Fleet = missing(missBroken) }, true},
		"too few members":       {func(r *Result) { r.Visitors[Members].Served-- }, false},
		"nobody returned":       {func(r *Result) { r.Visitors[Returning] = Tally{} }, false},
		"a lost asset":          {func(r *Result) { r.Visitors[Crawler] = missing(ofAsset + missBroken) }, false},
		"a bot's wrong reply":   {func(r *Result) { r.Fleet = missing(missWrong) }, false},
	} {
		var r Result
		r.Visitors[Members], r.Visitors[Returning] = Tally{Views: 1000, Served: 990}, Tally{Views: 100, Served: 99}
		c.change(&r)
		if err := r.CheckSoak(); (err == nil) != c.ok {
			t.Errorf("%s: %v", name, err)
		}
	}
}
