package screen

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"seawall/l7/internal/clientaddr"
	"seawall/l7/internal/glob"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// fieldRules are the policy's changes to the fields of requests and replies.
type fieldRules struct {
	// protected are the request fields that are never forwarded, spelled as by foldByte.
	protected glob.List
	// initials rules most names out at their first byte.
	initials [256]bool
	// clientHeader is the policy's ClientIPHeader in lower case.
	clientHeader string

	// reply is for the routes that have no response_headers of their own.
	reply   *replyRules
	origins glob.List
}

// replyRules are response_headers, made ready.
type replyRules struct {
	// replaced are the lower-case names that are removed from the upstream's replies.
	replaced []string
	// added are the lines for the upstream's replies, and addedToOwn those for Seawall's.
	added, addedToOwn []byte
}

// foldByte spells a name as CGI-style servers see it, to which case and punctuation are all the same.
func foldByte(c byte) byte {
	switch {
	case (c|0x20)-'a' <= 'z'-'a':
		return c | 0x20
	case c-'0' <= 9:
		return c
	}
	return '-'
}

func foldPattern(pattern string) string {
	folded := []byte(pattern)
	for i, c := range folded {
		if c != '*' {
			folded[i] = foldByte(c)
		}
	}
	return string(folded)
}

func newFieldRules(p *policy.Policy) (f fieldRules) {
	f.clientHeader = strings.ToLower(p.ClientIPHeader)
	protected := slices.Clone(p.StripHeaders)
	if p.JWT != nil {
		protected = slices.AppendSeq(protected, maps.Values(p.JWT.Forward))
		if p.JWT.VerifiedHeader != "" {
			protected = append(protected, p.JWT.VerifiedHeader)
		}
	}
	f.protected = glob.CompileList(protected, foldPattern)
	for _, pattern := range protected {
		for c := range f.initials {
			f.initials[c] = f.initials[c] || pattern[0] == '*' || foldByte(byte(c)) == foldByte(pattern[0])
		}
	}
	f.origins = glob.CompileList(p.CORSOrigins, func(origin string) string { return strings.ToLower(strings.TrimSuffix(origin, "/")) })
	f.reply = f.newReplyRules(p.ResponseHeaders)
	return f
}

// newReplyRules lets a later set of fields win over an earlier one.
func (f *fieldRules) newReplyRules(sets ...map[string]string) *replyRules {
	r := new(replyRules)
	for _, set := range slices.Backward(sets) {
		later := r.replaced
		for _, name := range slices.Sorted(maps.Keys(set)) {
			lower, value := strings.ToLower(name), set[name]
			r.replaced = append(r.replaced, lower)
			if value == "" || slices.Contains(later, lower) {
				continue
			}
			r.added = wire.AppendField(r.added, name, value)
			ownAlready := slices.Contains([]string{"server", "cache-control", "content-type", "content-encoding", "retry-after"}, lower) ||
				f.origins != nil && strings.HasPrefix(lower, "access-control-")
			if !ownAlready {
				r.addedToOwn = wire.AppendField(r.addedToOwn, name, value)
			}
		}
	}
	return r
}

// RemoveProtected removes the fields that no client may send to the upstream.
func (s *Screen) RemoveProtected(fields *wire.Fields) {
	if s.fields.protected != nil {
		s.fields.removeProtected(fields)
	}
}

func (f *fieldRules) removeProtected(fields *wire.Fields) {
	for i := range fields.Len() {
		if name := fields.Name(i); f.initials[name[0]] && f.protects(name) && fields.Kind(i)&wire.Framing == 0 {
			fields.Remove(i)
		}
	}
}

func (f *fieldRules) protects(name []byte) bool {
	for i := range f.protected {
		if !startsFolded(name, f.protected[i].Prefix()) {
			continue
		}
		var room [128]byte
		folded := append(room[:0], name...)
		for j, c := range folded {
			folded[j] = foldByte(c)
		}
		return f.protected.Match(folded)
	}
	return false
}

func startsFolded(name, prefix []byte) bool {
	for i, c := range prefix {
		if i == len(name) || foldByte(name[i]) != c {
			return false
		}
	}
	return true
}

// ReplacedFields returns the lower-case names in response_headers.
func (r *Route) ReplacedFields() []string { return r.reply.replaced }

// EditReply removes the upstream's fields that response_headers replaces.
func (r *Route) EditReply(reply *wire.Response) {
	for i := 0; r.reply.replaced != nil && i < reply.Len(); i++ {
		if wire.IsOneOf(reply.Name(i), r.reply.replaced...) {
			reply.Remove(i)
		}
	}
}

// AppendReplyFields appends the policy's lines for a final reply: the upstream's, or Seawall's own.
func (s *Screen) AppendReplyFields(dst []byte, p *State, own bool) []byte {
	reply := s.fields.reply
	if p.Route != nil {
		reply = p.Route.reply
	}
	if own {
		dst = s.fields.appendCORS(append(dst, reply.addedToOwn...), p)
	} else {
		dst = append(dst, reply.added...)
	}
	if len(p.charges) > 0 && !s.policy.DryRun {
		dst = p.appendRateLimit(dst)
	}
	if p.visitorState == visitorNew {
		secure := p.Secure || p.PeerTrusted && clientaddr.SaysHTTPS(&p.Request.Fields, p.Trusted)
		dst = s.visitors.AppendField(dst, p.visitor, secure)
	}
	return dst
}

func (f *fieldRules) appendCORS(dst []byte, p *State) []byte {
	if f.origins == nil {
		return dst
	}
	dst = append(dst, "Vary: Origin\r\n"...)
	if p.Route == nil {
		return dst
	}
	if origin := p.Request.First(wire.Origin); len(origin) > 0 && f.origins.Match(origin) {
		dst = append(append(dst, "Access-Control-Allow-Origin: "...), origin...)
		dst = append(dst, "\r\nAccess-Control-Allow-Credentials: true\r\n"+
			"Access-Control-Expose-Headers: Retry-After, RateLimit, RateLimit-Policy\r\n"...)
	}
	return dst
}

// shown reports whether the client is told of the charge.
func (c *charge) shown() bool { return c.state != owed && !c.limit.DryRun }

// appendRateLimit writes the fields of the IETF draft "RateLimit header fields for HTTP".
func (p *State) appendRateLimit(dst []byte) []byte {
	start, warn := len(dst), false
	for i := range p.charges {
		if c := &p.charges[i]; c.shown() {
			dst, warn = c.appendLeft(appendItem(dst, start, "RateLimit: ", c)), warn || c.warn
		}
	}
	if len(dst) == start {
		return dst
	}
	start = len(dst)
	for i := range p.charges {
		if c := &p.charges[i]; c.shown() {
			dst = append(appendItem(dst, start, "\r\nRateLimit-Policy: ", c), c.counter.terms...)
		}
	}
	start = len(dst)
	for i := 0; warn && i < len(p.charges); i++ {
		if c := &p.charges[i]; c.shown() && c.warn {
			dst = appendItem(dst, start, "\r\nRateLimit-Warning: ", c)
		}
	}
	return append(dst, "\r\n"...)
}

// appendLeft gives both numbers twice: the draft's r and t have become a and w, and clients know either pair.
func (c *charge) appendLeft(dst []byte) []byte {
	first := len(dst)
	dst = strconv.AppendInt(append(dst, ";r="...), c.remaining, 10)
	window := len(dst) - first
	if c.counter.rate != nil {
		dst = strconv.AppendInt(append(dst, ";t="...), wholeSeconds(c.reset), 10)
	}
	second := len(dst)
	dst = append(dst, dst[first:]...)
	dst[second+1] = 'a'
	if c.counter.rate != nil {
		dst[second+window+1] = 'w'
	}
	return dst
}

// appendItem adds a limit's name to the list at start, which it opens if need be.
func appendItem(dst []byte, start int, opening string, c *charge) []byte {
	if len(dst) == start {
		return append(append(dst, opening...), c.limit.item...)
	}
	return append(append(dst, ", "...), c.limit.item...)
}
