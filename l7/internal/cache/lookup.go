package cache

import (
	"bytes"
	"time"

	"seawall/counters"
	"seawall/l7/internal/wire"
)

// keptKey is the largest key buffer that a lookup keeps for reuse.
const keptKey = 4 << 10

// Way is what the proxy knows of a request beyond its head.
type Way struct {
	// Secure is set if the request came over TLS.
	Secure bool
	// Proxied is set if the request's forwarding fields are a trusted proxy's, and so reach the upstream.
	Proxied bool
	// Verified makes the request count as if it had an Authorization field.
	Verified bool
	// Added are the lines that the proxy adds for the upstream, other than forwarding fields.
	Added []byte
}

// Lookup is one request's way through the cache. It is reused, and belongs to one goroutine at a time.
// Its steps are Begin, Find, and on a miss Enter, Depart, Head, Body; End follows any of them.
type Lookup struct {
	key []byte
	visit
}

// visit is the part of a lookup that is zero at the start.
type visit struct {
	cache                   *Cache
	request                 *wire.Request
	added                   []byte
	hostEnd, urlEnd, wayEnd int
	hash                    uint64
	authorized, noStore     bool
	// shortened is set if the key lacks some of the target's parameters.
	shortened bool
	// ttl is the route's, unless the request may be a signed-in user's.
	ttl      time.Duration
	lacksTTL bool
	conditions

	// found is what Find last returned.
	found  *Entry
	flight *flight
	leads  bool
	fill
}

// Begin reads a GET or HEAD, and reports whether the cache may answer it. Of the request's own
// Cache-Control only no-store counts, or any client could send all its requests to the upstream.
func (l *Lookup) Begin(c *Cache, rules *Rules, r *wire.Request, way Way) bool {
	if r.BodySize != 0 || r.Upgrades {
		return false
	}
	l.request, l.added, l.authorized, l.ttl = r, way.Added, way.Verified, rules.ttl
	key := appendHost(l.key[:0], r.Host)
	l.hostEnd = len(key)
	key = rules.appendTarget(key, r.Target)
	l.urlEnd = len(key)
	l.shortened = rules.filters && !bytes.Equal(key[l.hostEnd:], r.Target)
	key = append(append(append(key, '\n'), rules.upstream...), '\n')
	l.key = append(append(key, r.Host...), '\n')
	for i := range r.Len() {
		if !l.readField(rules, i, way.Proxied) {
			l.visit = visit{}
			return false
		}
	}
	l.key = append(l.key, flag(way.Secure, 's'), flag(l.authorized, 'a'))
	l.cache, l.wayEnd = c, len(l.key)
	return true
}

func flag(set bool, letter byte) byte {
	if set {
		return letter
	}
	return '-'
}

// readField reports false for a field that takes the request past the cache.
func (l *Lookup) readField(rules *Rules, i int, proxied bool) bool {
	r := l.request
	switch kind := r.Kind(i); {
	case kind == 0:
		return l.readOther(r.Name(i), i)
	case kind&wire.PerHop != 0:
	case kind == wire.Cookie && areAllOwn(r.Value(i)):
	case kind == wire.Cookie:
		l.ttl, l.lacksTTL = 0, rules.ttl > 0
		return !rules.bypasses(r.Value(i))
	case kind == wire.Accept:
		return !bytes.HasPrefix(r.Value(i), []byte("text/event-stream"))
	case kind == wire.Authorization:
		l.authorized = true
	case !proxied || kind&(wire.ForwardedHost|wire.ForwardedProto|wire.ForwardedOther) == 0:
	case wire.EqualFold(r.Name(i), "forwarded"):
		l.key = appendForwarded(append(l.key, "forwarded:"...), r.Value(i))
	default:
		l.key = append(l.key, r.Line(i)...)
	}
	return true
}

func (l *Lookup) readOther(name []byte, i int) bool {
	switch value := l.request.Value(i); name[0] | 0x20 {
	case 'c':
		if wire.EqualFold(name, "cache-control") {
			var asked control
			asked.read(value)
			l.noStore = l.noStore || asked.noStore
		}
	case 'i', 'r':
		return l.readCondition(name, value)
	case 'x':
		if overrides(name) {
			l.key = append(l.key, l.request.Line(i)...)
		}
	}
	return true
}

// target returns the one in the key, until the next Begin.
func (l *Lookup) target() []byte { return l.key[l.hostEnd:l.urlEnd:l.urlEnd] }

// Find returns the stored reply to the request, however old, or nil.
func (l *Lookup) Find() *Entry {
	c := l.cache
	url := c.resource(l.key[:l.urlEnd])
	l.key, l.found = l.key[:l.wayEnd], nil
	if url != nil {
		l.selectBy(url.vary)
	}
	l.hash = c.hash(l.key)
	if url == nil {
		return nil
	}
	if item, _ := c.items.GetIfPresent(l.hash); item.entry != nil && item.entry.generation == url.generation && item.entry.key == string(l.key) {
		l.found = item.entry
	}
	return l.found
}

// Stale returns the reply that Find last returned if it may take the place of a failure, or nil.
func (l *Lookup) Stale(now counters.Instant) *Entry {
	if l.found == nil || !l.found.UsableOnError(now) {
		return nil
	}
	return l.found
}

// StaleIfDisconnected is Stale for an outcome of Disconnected, which allows more.
func (l *Lookup) StaleIfDisconnected(now counters.Instant) *Entry {
	if l.found == nil || !l.found.usableIfDisconnected(now) {
		return nil
	}
	return l.found
}

// HandOver moves a flight that l leads to another lookup, which is to fetch the whole reply for l's key.
// The request and its added lines are copies that outlast l's.
func (l *Lookup) HandOver(to *Lookup, request *wire.Request, added []byte) {
	to.key, to.visit = append(to.key[:0], l.key...), l.visit
	to.request, to.added, to.conditions, to.noStore = request, added, conditions{}, false
	to.shortened, to.fill = false, fill{}
	l.cache.mu.Lock()
	if l.flight.leader == l {
		l.flight.leader = to
	}
	l.cache.mu.Unlock()
	l.flight, l.leads = nil, false
}

// End gives back what the lookup holds. Those who wait for it try again.
func (l *Lookup) End() {
	if l.cache == nil {
		return
	}
	l.Abandon()
	l.visit = (visit{})
	if cap(l.key) > keptKey {
		l.key = nil
	}
}
