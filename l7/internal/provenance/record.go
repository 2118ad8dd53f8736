package provenance

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"

	"seawall/l7/internal/seal"
	"seawall/l7/internal/wire"
)

// CookiePrefix begins the name of every record's cookie.
const CookiePrefix = "seawall_from_"

const (
	version = "1."

	// pageTime is as long as a puzzle is good. redirectTime need only last until the browser follows.
	pageTime     = 10 * 60
	redirectTime = 60

	// maxCookies caps the names that a record holds. Those beyond it count as not sent.
	maxCookies   = 64
	nameHashSize = 3
	// maxReferer caps a Referer. Of a longer one only the origin is kept.
	maxReferer = 256
	headerSize = 4 + 8 + 4 + 4
)

// site is a value of Sec-Fetch-Site. The later ones grant less.
type site uint8

const (
	siteNone site = iota
	sameOrigin
	sameSite
	// siteUnsaid is a request without the field, as all are over plain HTTP.
	siteUnsaid
	crossSite
)

var siteNames = [...]string{siteNone: "none", sameOrigin: "same-origin", sameSite: "same-site", siteUnsaid: "", crossSite: "cross-site"}

func siteOf(value []byte) site {
	for s, name := range siteNames {
		if string(value) == name {
			return site(s)
		}
	}
	return crossSite
}

type flags uint8

const (
	// byUser is Sec-Fetch-User.
	byUser flags = 1 << iota
	// filtered is set if the browser may have withheld cookies.
	filtered
	// redirected marks a record that follows a redirect, and so fits any target.
	redirected
	// siteWide marks a cookie that has a Domain.
	siteWide
)

// Ticket names one record's cookie.
type Ticket struct {
	id    [4]byte
	flags flags
}

// Record is what a first request said of its origin. Its buffers are reused.
type Record struct {
	// Rung is that of the page which the browser was last shown.
	Rung uint8

	id      [4]byte
	page    uint64
	expires uint32
	site    site
	flags   flags
	// cookies holds a hash of each name that came.
	cookies, referer []byte
}

// Signer writes and reads records.
type Signer struct{ cookie, names seal.Key }

// NewSigner returns the same signer on every node that has the secret.
func NewSigner(secret []byte) *Signer {
	return &Signer{cookie: seal.NewKey(secret, CookiePrefix+version), names: seal.NewKey(secret, CookiePrefix+version+"names")}
}

// read leaves the record pointing into room.
func (s *Signer) read(room, value []byte, now uint32) (r Record, ok bool) {
	payload, ok := s.cookie.Open(room, value, version)
	if !ok || len(payload) < headerSize {
		return r, false
	}
	r.id, r.page, r.expires = [4]byte(payload), binary.BigEndian.Uint64(payload[4:]), binary.BigEndian.Uint32(payload[12:])
	r.site, r.flags, r.Rung = min(site(payload[16]), crossSite), flags(payload[17]), payload[18]
	cookiesEnd := min(headerSize+int(payload[19])*nameHashSize, len(payload))
	r.cookies, r.referer = payload[headerSize:cookiesEnd], payload[cookiesEnd:]
	return r, now <= r.expires
}

// appendField gives the record a new cookie.
func (s *Signer) appendField(dst []byte, r *Record, lifetime, now uint32, domain string, secure bool) []byte {
	// The node that reads it may have a later clock, and must not give up before the browser does.
	const clockSkew = 60
	binary.BigEndian.PutUint32(r.id[:], rand.Uint32())
	payload := append(make([]byte, 0, seal.MaxPayload), r.id[:]...)
	payload = binary.BigEndian.AppendUint64(payload, r.page)
	payload = binary.BigEndian.AppendUint32(payload, now+lifetime+clockSkew)
	payload = append(payload, byte(r.site), byte(r.flags), r.Rung, byte(len(r.cookies)/nameHashSize))
	payload = append(append(payload, r.cookies...), r.referer...)
	dst = s.cookie.Append(append(appendName(dst, r.id), version...), payload)
	return wire.EndCookie(dst, int64(lifetime), domain, secure)
}

func appendName(dst []byte, id [4]byte) []byte {
	return append(hex.AppendEncode(append(dst, "Set-Cookie: "+CookiePrefix...), id[:]), '=')
}

// AppendForPage writes the Set-Cookie line that goes with a challenge's page at the target.
func (s *Signer) AppendForPage(dst []byte, r *Record, target []byte, now uint32, secure bool) []byte {
	r.page, r.flags = s.pageHash(target), r.flags&^(redirected|siteWide)
	return s.appendField(dst, r, pageTime, now, "", secure)
}

// AppendForRedirect writes the line that carries the record on through a redirect. A domain takes it to
// another host of the site.
func (s *Signer) AppendForRedirect(dst []byte, r *Record, now uint32, domain string, secure bool) []byte {
	r.flags = r.flags&^siteWide | redirected
	if domain != "" {
		r.flags |= siteWide
	}
	return s.appendField(dst, r, redirectTime, now, domain, secure)
}

// SiteWide reports whether clearing the cookie takes the site's domain.
func (t Ticket) SiteWide() bool { return t.flags&siteWide != 0 }

// AppendClear writes the line that deletes the cookie.
func (t Ticket) AppendClear(dst []byte, domain string, secure bool) []byte {
	return wire.EndCookie(appendName(dst, t.id), 0, domain, secure)
}

// pageHash ignores the ? or & that the page's script adds to its own address.
func (s *Signer) pageHash(target []byte) uint64 {
	sum := s.names.Sum(trimTarget(target))
	return binary.BigEndian.Uint64(sum[:])
}

func trimTarget(target []byte) []byte { return bytes.TrimRight(target, "?&") }
