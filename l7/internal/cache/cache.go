package cache

import (
	"bytes"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"seawall/counters"
	"seawall/l7/internal/wire"
)

const (
	// One body takes at most an eighth of the cache and maxBody; a larger one is only forwarded.
	bodyShare = 8
	maxBody   = 32 << 20
	// fillShare caps the replies that are being received for storing; one more is only forwarded.
	fillShare = 4

	// What an item takes beside its text, with its place in the store.
	entryOverhead, lineOverhead, resourceOverhead = 480, 48, 200

	// tableSize is that of the two tables that are indexed by hash. In either, a collision costs a fetch.
	tableSize = 1 << 15
	// passTime is how long a key is remembered as uncacheable after the last reply that showed it.
	passTime = 2 * time.Minute
)

// Cache holds replies. All loops share it.
type Cache struct {
	seed  maphash.Seed
	items *otter.Cache[uint64, item]
	// size is the cap in bytes; filling and lent count the bodies on their way in and out.
	size, filling, lent atomic.Int64
	// passes holds half of a key's hash, and the second until which the key is uncacheable.
	passes [tableSize]atomic.Uint64
	// invalidations counts them by URL, so that a fetch can tell that one has overtaken it.
	invalidations [tableSize]atomic.Uint32

	// mu orders writes to items, and guards the rest. A hit does not take it.
	mu sync.Mutex
	// flights has at most one for each request in progress.
	flights    map[uint64]*flight
	generation uint64
}

// item is one of its two fields. Both kinds share the store, and so the size.
type item struct {
	resource *resource
	entry    *Entry
}

// resource is a URL with stored replies. Only those of its generation count, so that removing it
// invalidates them all.
type resource struct {
	url        string
	generation uint64
	vary       []string
	// varyUntil is when the last reply that asked for all of vary goes stale.
	varyUntil counters.Instant
}

func (i item) weight() uint32 {
	if e := i.entry; e != nil {
		return uint32(entryOverhead + len(e.key) + cap(e.lines) + lineOverhead*e.reply.Len() + cap(e.body))
	}
	size := resourceOverhead + len(i.resource.url)
	for _, name := range i.resource.vary {
		size += lineOverhead + len(name)
	}
	return uint32(size)
}

// New returns an empty cache of size bytes, which must be positive. When it is full, the replies that
// are asked for least make room, so a scan of URLs does not push popular ones out.
func New(size int64) *Cache {
	c := &Cache{seed: maphash.MakeSeed(), flights: map[uint64]*flight{}}
	c.size.Store(size)
	c.items = otter.Must(&otter.Options[uint64, item]{
		MaximumWeight: uint64(size),
		Weigher:       func(_ uint64, i item) uint32 { return i.weight() },
		// Upkeep is brief, and cheaper on the loop than the waking of another thread.
		Executor: func(upkeep func()) { upkeep() },
	})
	return c
}

// Resize changes the size, and keeps what fits.
func (c *Cache) Resize(size int64) {
	c.size.Store(size)
	c.items.SetMaximum(uint64(size))
}

func (c *Cache) hash(key []byte) uint64 { return maphash.Bytes(c.seed, key) }

func (c *Cache) resource(url []byte) *resource {
	if item, _ := c.items.GetIfPresent(c.hash(url)); item.resource != nil && item.resource.url == string(url) {
		return item.resource
	}
	return nil
}

func (c *Cache) invalidationsOf(url []byte) *atomic.Uint32 {
	return &c.invalidations[c.hash(url)%tableSize]
}

// store reports false if the URL has been invalidated since the lookup departed.
func (c *Cache) store(l *Lookup, e *Entry, now counters.Instant) bool {
	url := l.key[:l.urlEnd]
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.invalidationsOf(url).Load() != l.invalidations {
		return false
	}
	next := resource{url: string(url), vary: e.vary, varyUntil: now.Add(e.lifetime)}
	if known := c.resource(url); known == nil {
		c.generation++
		next.generation = c.generation
	} else if now < known.varyUntil && narrower(e.vary, known.vary) {
		// Some upstreams send Vary only with the replies that they did vary.
		next = *known
	} else {
		next.generation = known.generation
	}
	l.selectBy(next.vary)
	e.key, e.vary, e.generation = string(l.key), next.vary, next.generation
	c.items.Set(c.hash(l.key[:l.urlEnd]), item{resource: &next})
	c.items.Set(c.hash(l.key), item{entry: e})
	c.forgetPass(l.hash)
	c.forgetPass(^l.hash)
	c.forgetPass(c.hash(l.key))
	return true
}

func narrower(names, than []string) bool {
	return len(names) < len(than) && !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(than, name) })
}

// remove spares a newer entry under the same key.
func (c *Cache) remove(e *Entry) {
	hash := maphash.String(c.seed, e.key)
	c.mu.Lock()
	defer c.mu.Unlock()
	if item, _ := c.items.GetIfPresent(hash); item.entry == e {
		c.items.Invalidate(hash)
	}
}

func seconds(i counters.Instant) uint32 { return uint32(int64(i) / int64(time.Second)) }

func (c *Cache) notePass(hash uint64, now counters.Instant) {
	if slot, mark := &c.passes[hash%tableSize], hash>>32<<32|uint64(seconds(now.Add(passTime))); slot.Load() != mark {
		slot.Store(mark)
	}
}

func (c *Cache) forgetPass(hash uint64) {
	if slot := &c.passes[hash%tableSize]; slot.Load()>>32 == hash>>32 {
		slot.Store(0)
	}
}

func (c *Cache) passing(hash uint64, now counters.Instant) bool {
	mark := c.passes[hash%tableSize].Load()
	return mark>>32 == hash>>32 && seconds(now) < uint32(mark)
}

// Unsafe reports whether a method may change what the upstream holds (RFC 9110 §9.2.1).
func Unsafe(method []byte) bool {
	switch string(method) {
	case "GET", "HEAD", "OPTIONS", "TRACE", "QUERY", "PROPFIND", "REPORT", "SEARCH":
		return false
	}
	return true
}

// Invalidate drops what an unsafe request has changed, going by its reply (RFC 9111 §4.4). Since a GET
// may take another route than the request did, a URL with a query is also dropped as each of filters
// would have it. The lookup only lends its buffer.
func (l *Lookup) Invalidate(c *Cache, filters []*Rules, r *wire.Request, reply *wire.Response) {
	if reply.Status >= 400 {
		return
	}
	l.invalidate(c, filters, r.Host, r.Target)
	for i := range reply.Len() {
		if name := reply.Name(i); wire.EqualFold(name, "location") || wire.EqualFold(name, "content-location") {
			if target, ok := targetOn(r.Host, reply.Value(i)); ok {
				l.invalidate(c, filters, r.Host, target)
			}
		}
	}
}

func (l *Lookup) invalidate(c *Cache, filters []*Rules, host, target []byte) {
	var whole Rules
	l.key = whole.appendTarget(appendHost(l.key[:0], host), target)
	c.invalidate(l.key)
	for i := 0; i < len(filters) && bytes.IndexByte(target, '?') >= 0; i++ {
		l.key = filters[i].appendTarget(l.key[:len(host)], target)
		c.invalidate(l.key)
	}
}

func (c *Cache) invalidate(url []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.invalidationsOf(url).Add(1)
	c.items.Invalidate(c.hash(url))
}

// targetOn returns the target that a reference names, if it is an absolute path or a URL on the host.
func targetOn(host, reference []byte) (target []byte, ok bool) {
	reference, _, _ = bytes.Cut(reference, []byte{'#'})
	scheme, rest, hasHost := bytes.Cut(reference, []byte("//"))
	if !hasHost || len(scheme) > 0 && !wire.EqualFold(scheme, "http:") && !wire.EqualFold(scheme, "https:") {
		return reference, len(reference) > 0 && reference[0] == '/'
	}
	end := bytes.IndexAny(rest, "/?")
	if end < 0 {
		end = len(rest)
	}
	return rest[end:], bytes.EqualFold(rest[:end], host)
}

// Borrow counts an entry's body as held by a reader until Return, which may outlast its place in the
// cache. It reports false if such bodies come to the cache's size; the request is then forwarded.
func (c *Cache) Borrow(e *Entry) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if size := int64(cap(e.body)); e.readers == 0 && !reserve(&c.lent, size, c.size.Load()) {
		return false
	}
	e.readers++
	return true
}

// Return ends a Borrow.
func (c *Cache) Return(e *Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.readers--
	if e.readers == 0 {
		c.lent.Add(-int64(cap(e.body)))
	}
}

func reserve(used *atomic.Int64, size, limit int64) bool {
	if used.Add(size) > limit {
		used.Add(-size)
		return false
	}
	return true
}
