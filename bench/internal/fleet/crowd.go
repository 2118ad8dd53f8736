package fleet

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/load"
)

const (
	crowdWorkers  = 8
	crowdPageTime = 40 * time.Millisecond
	// crowdPatience outlasts the longest poll and a pause, so that a miss is the proxy's doing.
	crowdPatience = 10 * time.Second
)

// Route is one kind of view in a crowd.
type Route struct {
	Title   string
	prefix  string
	percent int // of all views
}

// Routes returns all that a crowd asks for.
func Routes() []Route {
	return []Route{
		{"Fast page, 10 ms", quickPrefix, 52},
		{"Medium page, 40 ms", "/topics/", 36},
		{"Slow page, 400 ms", slowPrefix, 5},
		{"Long poll, up to 3 s", pollPrefix, 7},
	}
}

// Experience is what a crowd got on one route.
type Experience struct {
	Tally
	Times []time.Duration // of every view, served or not
}

// crowdView is one new visitor, who comes to both twins.
type crowdView struct {
	due    time.Duration
	route  int
	target string
	client client
}

// Crowd sends the same new visitors, at the same moments, to twin origins behind two fronts. They take
// that share of the time in which an origin is not paused. Each front gets an Experience for each of Routes.
func Crowd(ctx context.Context, fronts [2]child.Front, share float64, length time.Duration) (got [2][]Experience, err error) {
	if share <= 0 || share > 1 || length <= 0 || length > longestDrill {
		return got, fmt.Errorf("a crowd takes up to all of the capacity for up to %v, not %v of it for %v", longestDrill, share, length)
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var twins [2]*stage
	for i, front := range fronts {
		if twins[i], err = setStage(ctx, front, 1, crowdWorkers, crowdPageTime, abort); err != nil {
			return got, err
		}
		defer twins[i].clear()
		got[i] = make([]Experience, len(Routes()))
	}
	short, long := min(200*time.Millisecond, length/50), min(800*time.Millisecond, length/12)
	views := twins[0].crowd(time.Duration(share*crowdWorkers*float64(length-short-long)), length)
	start := time.Now()
	for _, twin := range twins {
		twin.origin.pause(span{start.Add(length * 3 / 10), start.Add(length*3/10 + short)})
		twin.origin.pause(span{start.Add(length * 6 / 10), start.Add(length*6/10 + long)})
	}
	var mu sync.Mutex
	// Each view comes twice in a row, and the twins take turns to be first.
	load.OnTime(ctx, 2*len(views), func(n int) time.Time { return start.Add(views[n/2].due) }, func(n int, _ time.Time) {
		v, twin, begun := views[n/2], (n/2+n)%2, time.Now()
		v.client.jar = newJar()
		result := twins[twin].site.view(ctx, v.client, v.target, begun.Add(crowdPatience))
		took := time.Since(begun)
		mu.Lock()
		defer mu.Unlock()
		e := &got[twin][v.route]
		e.add(result)
		e.Times = append(e.Times, took)
	})
	return got, context.Cause(ctx)
}

// crowd is as many views, at random moments within length, as make so much work for the origin.
func (s *stage) crowd(work, length time.Duration) []crowdView {
	routes := Routes()
	var odds []int
	for i, route := range routes {
		odds = append(odds, slices.Repeat([]int{i}, route.percent)...)
	}
	var views []crowdView
	for work > 0 {
		v := crowdView{due: rand.N(length), route: pick(odds)}
		v.target = fmt.Sprintf("%s%d", routes[v.route].prefix, rand.Uint32())
		v.client = client{shape: anyBrowser(), skill: solves, assets: true, from: s.site.addresses.fresh()}
		if routes[v.route].prefix == pollPrefix {
			v.client.shape, v.client.assets = &shape{page: v.client.shape.asset}, false // a script asks
		} else {
			work -= s.origin.cost(v.target) + time.Duration(len(assets))*s.origin.cost(assets[0])
		}
		views = append(views, v)
	}
	slices.SortFunc(views, func(a, b crowdView) int { return cmp.Compare(a.due, b.due) })
	return views
}
