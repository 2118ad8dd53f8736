package provenance

import (
	"bytes"

	"seawall/l7/internal/seal"
	"seawall/l7/internal/wire"
)

// A browser that holds this many records, or bytes of them, is given no more.
const (
	maxRecords     = 16
	maxRecordBytes = 3 << 10
)

// Search looks among a navigation's cookies for its record.
type Search struct {
	// Found is set once Offer has filled in a record. Spent is the cookie to clear for it.
	Found bool
	Spent Ticket

	spentSite    site
	count, bytes int
}

// Full reports whether the browser holds all the records that it may.
func (f *Search) Full() bool { return f.count >= maxRecords || f.bytes >= maxRecordBytes }

// Offer shows the search one cookie's value. A record that fits the request is copied to found.
func (s *Signer) Offer(f *Search, found *Record, request *wire.Request, value []byte, now uint32) {
	// Tabs that start at once can pass the cap together, so more are read than are given out.
	const maxRead = 4 * maxRecords
	f.count++
	f.bytes += len(value)
	if f.count > maxRead {
		return
	}
	var room [seal.MaxPayload + seal.SignatureSize]byte
	r, ok := s.read(room[:], value, now)
	if !ok || !s.fits(&r, request) {
		return
	}
	// The record that grants least stays until last, whichever tab it belongs to.
	if !f.Found || r.site < f.spentSite {
		f.Spent, f.spentSite = Ticket{r.id, r.flags}, r.site
	}
	if !f.Found || r.site > found.site || r.site == found.site && r.grantsFewerCookies(found) {
		found.Rung, found.page, found.site, found.flags = r.Rung, r.page, r.site, r.flags
		found.cookies, found.referer = append(found.cookies[:0], r.cookies...), append(found.referer[:0], r.referer...)
	}
	f.Found = true
}

func (r *Record) grantsFewerCookies(other *Record) bool {
	return r.flags&filtered != 0 && (other.flags&filtered == 0 || len(r.cookies) < len(other.cookies))
}

// fits reports whether the request may come from the record's page, directly or by redirects.
func (s *Signer) fits(r *Record, request *wire.Request) bool {
	// Browsers cut a Referer of more than 4096 bytes down to its origin.
	const longTarget = 3800
	from, referer := siteOf(request.Named("sec-fetch-site")), request.Named("referer")
	_, refererTarget := SplitURL(referer)
	fromPage := len(referer) == 0 || s.pageHash(refererTarget) == r.page
	originOnly := string(refererTarget) == "/"
	if r.flags&redirected != 0 {
		return from != siteNone && (fromPage || originOnly && from != crossSite)
	}
	if from != sameOrigin && from != siteUnsaid || s.pageHash(request.Target) != r.page {
		return false
	}
	return fromPage || originOnly && len(request.Target) > longTarget
}

// Note fills in the record of a first request to the host.
func (s *Signer) Note(r *Record, request *wire.Request, host []byte) {
	referer := request.Named("referer")
	r.site, r.flags, r.cookies = siteOf(request.Named("sec-fetch-site")), 0, r.cookies[:0]
	if request.Named("sec-fetch-user") != nil {
		r.flags |= byUser
	}
	if r.site == crossSite || r.site == siteUnsaid && !IsAt(referer, host) {
		r.flags |= filtered
		request.FilterCookies(func(name, _ []byte) bool {
			s.allow(r, name)
			return true
		})
	}
	if len(referer) > maxReferer {
		_, target := SplitURL(referer)
		referer = referer[:min(len(referer)-len(target)+1, maxReferer)]
	}
	r.referer = append(r.referer[:0], referer...)
}

// Foreign reports whether repeating the request without its record could gain it anything.
func (r *Record) Foreign() bool { return r.flags&filtered != 0 || r.site == sameSite }

func (s *Signer) allow(r *Record, name []byte) {
	if len(name) > 0 && len(r.cookies) < maxCookies*nameHashSize && !s.allows(r, name) {
		sum := s.names.Sum(name)
		r.cookies = append(r.cookies, sum[:nameHashSize]...)
	}
}

func (s *Signer) allows(r *Record, name []byte) bool {
	sum := s.names.Sum(name)
	for rest := r.cookies; len(rest) >= nameHashSize; rest = rest[nameHashSize:] {
		if bytes.Equal(rest[:nameHashSize], sum[:nameHashSize]) {
			return true
		}
	}
	return false
}

// NoteSetCookie lets a cookie that a redirect sets go on with it, unless the browser would hold it back.
func (s *Signer) NoteSetCookie(r *Record, value []byte) {
	if r.flags&filtered == 0 {
		return
	}
	pair, attributes, _ := bytes.Cut(value, []byte{';'})
	for attribute := range bytes.SplitSeq(attributes, []byte{';'}) {
		if name, value := wire.SplitCookie(attribute); wire.EqualFold(name, "samesite") && wire.EqualFold(value, "strict") {
			return
		}
	}
	name, _ := wire.SplitCookie(pair)
	s.allow(r, name)
}

// Restore makes a repeated request say what the first one did. The request then points into the
// returned buffer, which is room reused.
func (s *Signer) Restore(r *Record, request *wire.Request, room []byte) ([]byte, error) {
	if r.flags&filtered != 0 {
		request.FilterCookies(func(name, _ []byte) bool { return s.allows(r, name) })
	}
	// A redirect may have left the origin since, which the browser then says itself.
	from := siteOf(request.Named("sec-fetch-site"))
	if r.site != siteUnsaid && (from == sameOrigin || r.site != siteNone && r.site > from) {
		from = r.site
	} else if r.site == siteUnsaid && r.flags&filtered != 0 {
		from = crossSite
	}
	lines, referer := room[:0], r.referer
	for i := range request.Len() {
		switch name := request.Name(i); {
		case request.Kind(i)&wire.HopByHop != 0, wire.EqualFold(name, "sec-fetch-user"):
		case wire.EqualFold(name, "sec-fetch-site"):
			lines = append(append(append(append(lines, name...), ": "...), siteNames[from]...), "\r\n"...)
		case wire.EqualFold(name, "sec-fetch-mode") && r.flags&byUser != 0:
			lines = append(append(lines, request.Line(i)...), "Sec-Fetch-User: ?1\r\n"...)
		case wire.EqualFold(name, "referer"):
			lines, referer = appendReferer(lines, referer), nil
		default:
			lines = append(lines, request.Line(i)...)
		}
	}
	lines = append(appendReferer(lines, referer), "\r\n"...)
	return lines, request.ReplaceFields(lines)
}

func appendReferer(lines, referer []byte) []byte {
	if len(referer) == 0 {
		return lines
	}
	return append(append(append(lines, "Referer: "...), referer...), "\r\n"...)
}

// LooksRepeated reports whether a request seems to come from a page at its own URL. It is all there is
// to go by in a browser that keeps no cookies.
func LooksRepeated(request *wire.Request, host []byte) bool {
	from, referer := siteOf(request.Named("sec-fetch-site")), request.Named("referer")
	if from != sameOrigin && from != siteUnsaid || request.Named("sec-fetch-user") != nil {
		return false
	}
	reloaded := string(request.Named("cache-control")) == "max-age=0"
	if len(referer) == 0 {
		return from == sameOrigin || reloaded
	}
	_, target := SplitURL(referer)
	return reloaded || bytes.Equal(trimTarget(target), trimTarget(request.Target)) && (from == sameOrigin || IsAt(referer, host))
}
