package learn

import (
	"cmp"
	"math"
	"math/bits"
	"net/http"
	"slices"
	"time"

	"seawall/cmd/internal/accesslog"
	"seawall/counters"
)

const (
	// The table follows this many pairs of a client and a group. When a bucket is full, the pair that has been
	// quiet for longest is counted and forgotten; if it comes back, it counts as another client.
	tableSize  = 1 << 19
	bucketSize = 4
	// bodiesPerClient is how many of a client's bodies count toward the sizes of requests.
	bodiesPerClient = 16
	listedClients   = 10
)

// Options say what to propose.
type Options struct {
	// Headroom is how many times P99 a client may reach before it is refused; at least 1.
	Headroom float64
	// Upstream goes into the policy, which needs one.
	Upstream   string
	IPv6Prefix int
}

// Learner measures requests.
type Learner struct {
	options Options
	paths   paths
	// site is all requests together.
	site        *group
	table       []client
	busiest     []client
	first, last int64
}

// client is what one client has done in one group.
type client struct {
	key     counters.Key
	group   *group
	largest int64
	minute  uint32
	// this and previous are the requests in that minute and the one before.
	this, previous, peak uint32
	bodies               uint8
}

// New returns a learner that has seen nothing.
func New(o Options) *Learner { return newLearner(o, tableSize) }

func newLearner(o Options, pairs int) *Learner {
	l := &Learner{options: o, site: newGroup("", exactPattern, false), table: make([]client, pairs), first: math.MaxInt64}
	// Many servers log no assets, which need their route all the same.
	l.paths.assets = l.paths.newGroup(&l.paths.reads, "", assetPattern)
	return l
}

// Add measures a request. Requests come in the order of their clocks.
func (l *Learner) Add(e *accesslog.Entry) {
	if len(e.Method) == 0 {
		return
	}
	l.first, l.last = min(l.first, e.Time), max(l.last, e.Time)
	key := counters.AddrKey(e.Client, l.options.IPv6Prefix)
	l.count(key, l.site, e.Clock)
	g := l.paths.find(e)
	if g == nil {
		return
	}
	c := l.count(key, g, e.Clock)
	// A body that was turned away says nothing of what the site needs.
	if e.BodySize > 0 && e.Status != http.StatusRequestEntityTooLarge && len(e.Reason) == 0 {
		c.largest = max(c.largest, e.BodySize)
		if c.bodies < bodiesPerClient {
			c.bodies++
			g.bodies.add(e.BodySize)
		}
	}
}

// count measures as a sliding window does: this minute, and the part of the one before that is still in view.
func (l *Learner) count(key counters.Key, g *group, clock int64) *client {
	const length = int64(time.Minute)
	c, minute := l.find(key, g), uint32(clock/length)
	switch minute - c.minute {
	case 0:
	case 1:
		c.previous, c.this = c.this, 0
	default:
		c.previous, c.this = 0, 0
	}
	c.minute, c.this = minute, min(c.this+1, math.MaxInt32)
	inView := int64(c.previous) * ((length - clock%length) / 1000) / (length / 1000)
	c.peak = max(c.peak, c.this+uint32(inView))
	g.requests++
	return c
}

func (l *Learner) find(key counters.Key, g *group) *client {
	const mix = 0x9e3779b97f4a7c15
	place, _ := bits.Mul64((key.Hash()^g.hash)*mix, uint64(len(l.table)/bucketSize))
	bucket := l.table[place*bucketSize:][:bucketSize]
	quietest := &bucket[0]
	for i := range bucket {
		if c := &bucket[i]; c.group == g && c.key == key {
			return c
		} else if c.minute < quietest.minute || c.minute == quietest.minute && c.peak < quietest.peak {
			quietest = c
		}
	}
	l.settle(quietest)
	*quietest = client{key: key, group: g}
	return quietest
}

// settle adds a client's peaks to its group.
func (l *Learner) settle(c *client) {
	if c.group == nil {
		return
	}
	g := c.group.current()
	g.peaks.add(int64(c.peak))
	if c.largest > 0 {
		g.largest.add(c.largest)
	}
	if g != l.site || len(l.busiest) == listedClients && c.peak <= l.busiest[listedClients-1].peak {
		return
	}
	if i := slices.IndexFunc(l.busiest, func(other client) bool { return other.key == c.key }); i >= 0 {
		l.busiest[i].peak = max(l.busiest[i].peak, c.peak)
	} else {
		l.busiest = append(l.busiest, *c)
	}
	slices.SortStableFunc(l.busiest, func(a, b client) int { return cmp.Compare(b.peak, a.peak) })
	l.busiest = l.busiest[:min(len(l.busiest), listedClients)]
}

// settleAll ends the measuring. A client of several groups that were merged counts once, by its highest peaks.
func (l *Learner) settleAll() {
	type pair struct {
		key   counters.Key
		group *group
	}
	kept := map[pair]*client{}
	targets := map[*group]bool{}
	for i := range l.table {
		if g := l.table[i].group; g != nil && g.merged != nil {
			targets[g.current()] = true
		}
	}
	for i := range l.table {
		c := &l.table[i]
		if c.group == nil || !targets[c.group.current()] {
			continue
		}
		p := pair{c.key, c.group.current()}
		if first := kept[p]; first == nil {
			kept[p] = c
		} else {
			first.peak, first.largest, c.group = max(first.peak, c.peak), max(first.largest, c.largest), nil
		}
	}
	for i := range l.table {
		l.settle(&l.table[i])
	}
}

// routeOutliers are the peaks, over the whole site, of the clients that stand out on some route. Among all requests
// they may not: forty logins a minute look like a page with its files.
func (l *Learner) routeOutliers() (peaks distribution) {
	from, keys := map[*group]int64{}, map[counters.Key]bool{}
	for _, g := range l.paths.groups {
		if s := g.peaks.summarize(leastRouteRate); s.outliers > 0 && g.peaks.count >= enoughClients {
			from[g] = (s.max + s.outliersFrom) / 2
		}
	}
	for i := range l.table {
		if c := &l.table[i]; c.group != nil && c.peak > leastRouteRate {
			if least, found := from[c.group.current()]; found && int64(c.peak) > least {
				keys[c.key] = true
			}
		}
	}
	for i := range l.table {
		if c := &l.table[i]; c.group == l.site && keys[c.key] {
			peaks.add(int64(c.peak))
		}
	}
	return peaks
}
