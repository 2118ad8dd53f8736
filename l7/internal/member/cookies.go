package member

import (
	"bytes"
	"net/http"
	"slices"

	"github.com/valyala/fasthttp"

	"seawall/counters"
	"seawall/l7/internal/routing"
	"seawall/l7/internal/wire"
)

const (
	// maxCookies bounds the work for one message. Further session cookies are not read.
	maxCookies = 4
	// maxValue is the longest cookie that browsers keep.
	maxValue = 4096
	maxHost  = 255
)

// cookie is one value of a session cookie. It points into its message.
type cookie struct {
	name, value []byte
	// digest is the account of a session for which the upstream names none. It leaves the host out,
	// or a client of an upstream that ignores Host could make many accounts of one session.
	digest  counters.Key
	session counters.Key
	// isDeleted marks a Set-Cookie that removes the cookie.
	isDeleted bool
}

// cookies holds up to maxCookies. The functions that fill a list take it empty, so that it can be on the stack.
type cookies []cookie

// indexOf returns -1 if no cookie has the name.
func (c cookies) indexOf(name []byte) int {
	return slices.IndexFunc(c, func(other cookie) bool { return bytes.Equal(other.name, name) })
}

func (c cookies) holds(session counters.Key) bool {
	return slices.ContainsFunc(c, func(other cookie) bool { return other.session == session && !other.isDeleted })
}

// digest fills in the keys.
func (c cookies) digest(site counters.Key) {
	for i := range c {
		one := &c[i]
		one.digest = counters.TextKey(one.name).Join(valueKey(one.value))
		one.session = site.Join(one.digest)
	}
}

func siteKey(host []byte) counters.Key {
	var buffer [maxHost]byte
	return counters.TextKey(routing.AppendHost(buffer[:0], host[:min(len(host), maxHost)]))
}

// valueKey is the same for the spellings that applications read as one value: quoted, or with percent escapes.
func valueKey(value []byte) counters.Key {
	value = wire.Unquote(value)
	if len(value) > maxValue || !bytes.ContainsAny(value, "%+") {
		return counters.TextKey(value)
	}
	var buffer [maxValue]byte
	return counters.TextKey(fasthttp.AppendUnquotedArg(buffer[:0], value))
}

// cutPair returns the first name=value of a list, and whether it is a session cookie.
func (r *Rules) cutPair(list []byte) (c cookie, rest []byte, isSession bool) {
	pair, rest, _ := bytes.Cut(list, []byte{';'})
	name, value, hasValue := bytes.Cut(pair, []byte{'='})
	c = cookie{name: wire.TrimSpace(name), value: wire.TrimSpace(value)}
	return c, rest, hasValue && len(c.name) > 0 && r.cookies.Match(c.name)
}

// sentCookies skips a line that Connection names, since the upstream never sees it.
func (r *Rules) sentCookies(sent cookies, request *wire.Request) cookies {
	for i := 0; request.Has(wire.Cookie) && i < request.Len(); i++ {
		if request.Kind(i) != wire.Cookie {
			continue
		}
		for list := request.Value(i); len(list) > 0 && len(sent) < maxCookies; {
			c, rest, isSession := r.cutPair(list)
			if isSession && len(wire.Unquote(c.value)) > 0 {
				sent = append(sent, c)
			}
			list = rest
		}
	}
	return sent
}

// Companions returns the request's cookies that go with a check, each after "; ".
func (r *Rules) Companions(request *wire.Request) (list string) {
	count := 0
	for line := range request.Values(wire.Cookie) {
		for len(line) > 0 && count < maxCookies {
			c, rest, isSession := r.cutPair(line)
			if !isSession && r.with.Match(c.name) {
				list, count = list+"; "+string(c.name)+"="+string(c.value), count+1
			}
			line = rest
		}
	}
	return list
}

// setCookies keeps the last line for each name, as a browser would.
func (r *Rules) setCookies(set cookies, reply *wire.Response, now counters.Instant) cookies {
	for i := range reply.Len() {
		if !wire.EqualFold(reply.Name(i), "set-cookie") {
			continue
		}
		c, attributes, isSession := r.cutPair(reply.Value(i))
		if !isSession {
			continue
		}
		c.isDeleted = len(wire.Unquote(c.value)) == 0 || hasExpired(attributes, now)
		if earlier := set.indexOf(c.name); earlier >= 0 {
			set[earlier] = c
		} else if len(set) < maxCookies {
			set = append(set, c)
		}
	}
	return set
}

// hasExpired lets Max-Age win over Expires (RFC 6265 §5.3).
func hasExpired(attributes []byte, now counters.Instant) bool {
	// net/http refuses values that browsers take, such as JSON, so it gets a stand-in.
	parsed, err := http.ParseSetCookie("a=b;" + string(attributes))
	if err != nil {
		return false
	}
	if parsed.MaxAge != 0 {
		return parsed.MaxAge < 0
	}
	return !parsed.Expires.IsZero() && parsed.Expires.Unix() <= int64(now)/1e9
}
