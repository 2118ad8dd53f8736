package cache

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/glob"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

const (
	// ownCookiePrefix begins the names of Seawall's cookies, which say nothing about who is logged in.
	ownCookiePrefix = "seawall_"
	// maxVaryNames caps the work of building a key. A reply that varies by more is not stored.
	maxVaryNames = 16
)

// Rules are a route's terms, made ready.
type Rules struct {
	upstream      string
	filters       bool
	keepQuery     glob.List
	bypassCookies glob.List
	ttl           time.Duration
}

// NewRules compiles the terms of a route to the named upstream.
func NewRules(upstream string, terms *policy.Cache) *Rules {
	return &Rules{
		upstream: upstream, filters: terms.KeepQuery != nil, ttl: terms.TTL,
		keepQuery: glob.CompileList(terms.KeepQuery, nil), bypassCookies: glob.CompileList(terms.BypassCookies, nil),
	}
}

// appendTarget writes a target in origin form, less the parameters that do not count.
func (r *Rules) appendTarget(dst, target []byte) []byte {
	if len(target) == 0 || target[0] != '/' {
		dst = append(dst, '/')
	}
	if !r.filters {
		return append(dst, target...)
	}
	path, query, _ := bytes.Cut(target, []byte{'?'})
	dst = append(dst, path...)
	for separator, pair := byte('?'), []byte(nil); len(query) > 0; {
		pair, query, _ = bytes.Cut(query, []byte{'&'})
		name, _, _ := bytes.Cut(pair, []byte{'='})
		end := len(dst)
		dst = fasthttp.AppendUnquotedArg(dst, name)
		kept := len(name) > 0 && r.keepQuery.Match(dst[end:])
		dst = dst[:end]
		if kept {
			dst, separator = append(append(dst, separator), pair...), '&'
		}
	}
	return dst
}

// bypasses takes any cookie for a session's under a ttl, unless it has been told their names.
func (r *Rules) bypasses(cookies []byte) bool {
	if len(r.bypassCookies) == 0 {
		return r.ttl > 0
	}
	for pair := range bytes.SplitSeq(cookies, []byte{';'}) {
		if name, _ := wire.SplitCookie(pair); len(name) > 0 && !bytes.HasPrefix(name, []byte(ownCookiePrefix)) && r.bypassCookies.Match(name) {
			return true
		}
	}
	return false
}

func areAllOwn(cookies []byte) bool {
	for pair := range bytes.SplitSeq(cookies, []byte{';'}) {
		if name, value := wire.SplitCookie(pair); len(name)+len(value) > 0 && !bytes.HasPrefix(name, []byte(ownCookiePrefix)) {
			return false
		}
	}
	return true
}

// A key has three parts: the URL, which is what an invalidation names; the way by which the request
// came and goes; and the fields that the reply varies by. No part of a request can hold a line feed or
// a NUL, so these separate them.

func appendHost(key, host []byte) []byte {
	for _, c := range host {
		key = append(key, wire.Lower(c))
	}
	return key
}

// appendForwarded leaves out who called whom, which differs for every client.
func appendForwarded(key, value []byte) []byte {
	for len(value) > 0 {
		end := bytes.IndexAny(value, ",;")
		if end < 0 {
			end = len(value)
		}
		name, _, _ := bytes.Cut(wire.TrimSpace(value[:end]), []byte{'='})
		if !wire.EqualFold(name, "for") && !wire.EqualFold(name, "by") {
			key = append(key, value[:end]...)
		}
		next := min(end+1, len(value))
		key, value = append(key, value[end:next]...), value[next:]
	}
	return append(key, '\n')
}

// overrides finds the fields by which frameworks let a request change its own method or URL. Their
// replies do not name them in Vary.
func overrides(name []byte) bool {
	return wire.SameName(name, "x-http-method-override") || wire.SameName(name, "x-http-method") ||
		wire.SameName(name, "x-method-override") || wire.SameName(name, "x-original-url") ||
		wire.SameName(name, "x-rewrite-url") || wire.SameName(name, "x-host")
}

// varyNames returns the sorted names in a reply's Vary, unless no later request could be matched.
func varyNames(reply *wire.Response) (names []string, ok bool) {
	for i := range reply.Len() {
		if !wire.EqualFold(reply.Name(i), "vary") {
			continue
		}
		for item, list := []byte(nil), reply.Value(i); len(list) > 0; {
			item, list = wire.NextItem(list)
			switch name := strings.ReplaceAll(strings.ToLower(string(item)), "_", "-"); name {
			case "", "host", "x-forwarded-host", "x-forwarded-proto": // in every key
			case "*", "x-forwarded-for", "x-real-ip", "forwarded":
				return nil, false
			default:
				if !slices.Contains(names, name) {
					names = append(names, name)
				}
				if !wire.IsToken(item) || len(names) > maxVaryNames {
					return nil, false
				}
			}
		}
	}
	slices.Sort(names)
	return names, true
}

// selectBy completes the key with the named fields, as the upstream gets them.
func (l *Lookup) selectBy(names []string) {
	key, r := l.key[:l.wayEnd], l.request
	for _, name := range names {
		key = append(append(key, 0), name...)
		for i := range r.Len() {
			if wire.SameName(r.Name(i), name) && r.Kind(i)&wire.PerHop == 0 {
				key = appendVaried(key, r.Name(i), r.Value(i))
			}
		}
		for line := range bytes.Lines(l.added) {
			if field, value, _ := bytes.Cut(line, []byte{':'}); wire.SameName(field, name) {
				key = appendVaried(key, field, bytes.TrimSpace(value))
			}
		}
	}
	l.key = key
}

// appendVaried tells the spellings with underscores apart, as some upstreams read them and some do not.
func appendVaried(key, name, value []byte) []byte {
	key = append(key, '\n')
	if bytes.IndexByte(name, '_') >= 0 {
		key = append(key, name...)
	}
	return append(append(key, ':'), value...)
}
