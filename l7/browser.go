package l7

import (
	"bytes"
	"time"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/challenge"
	"seawall/l7/internal/history"
	"seawall/l7/internal/provenance"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
)

// maxSignedCookies caps the histories and passes that are checked in one request; the rest are ignored.
const maxSignedCookies = 16

// browser is what the shield's cookies say of a request.
type browser struct {
	browserFacts
	// from is the record of the first request, if search has found one.
	from provenance.Record
	// restored holds the fields of a request that was restored from it.
	restored []byte
}

// browserFacts is zero at the start, and stays so without the shield.
type browserFacts struct {
	// visit is zero unless hasCookie. sameNetwork says that it was last set in the client's network.
	visit                  history.Visit
	hasCookie, sameNetwork bool
	// workID is the id that a good proof of work was earned under, or 0.
	workID uint64
	// lastRung is the rung whose page has sent this request again, or 0. A browser that has not climbed
	// it by now cannot, and is told so.
	lastRung uint8
	// page is set for a GET whose reply fills a tab. Only there can a cookie be set or a rung be climbed.
	page bool

	search  provenance.Search
	checked int
}

func (b *browser) end() {
	b.browserFacts = browserFacts{}
	if cap(b.restored) > keptBuffer {
		b.restored = nil
	}
}

// readBrowser takes the shield's cookies out of the request, even with the shield off, and restores a
// request that a rung has made the browser repeat. It comes before the screen, which may read a token
// from a cookie that the first request did not have.
func (x *exchange) readBrowser() error {
	p, b, r := &x.snapshot.challenge, &x.browser, &x.request
	hasOurs := hasOwnCookie(r)
	if !p.shield && !hasOurs {
		return nil
	}
	b.page = isPage(r)
	if hasOurs {
		r.FilterCookies(x.readCookie)
	}
	b.sameNetwork = b.hasCookie && b.visit.Network == p.history.Network(x.passage.Client)
	if !b.search.Found {
		if p.shield && b.page && !b.hasCookie && provenance.LooksRepeated(r, x.publicHost()) {
			b.lastRung = cookieRung
		}
		return nil
	}
	var err error
	b.lastRung = b.from.Rung
	b.restored, err = p.provenance.Restore(&b.from, r, b.restored)
	if err != nil {
		return x.refuse(screen.HeaderSize)
	}
	return nil
}

func hasOwnCookie(r *wire.Request) bool {
	for i := 0; r.Has(wire.Cookie) && i < r.Len(); i++ {
		if r.Kind(i)&wire.Cookie != 0 && bytes.Contains(r.Value(i), []byte("seawall_")) {
			return true
		}
	}
	return false
}

// readCookie reports whether the cookie is one for the upstream.
func (x *exchange) readCookie(name, value []byte) bool {
	p, b := &x.snapshot.challenge, &x.browser
	switch {
	case bytes.HasPrefix(name, []byte(provenance.CookiePrefix)):
		if b.page {
			p.provenance.Offer(&b.search, &b.from, &x.request, value, x.second())
		}
		return false
	case string(name) != history.CookieName && string(name) != challenge.WorkCookieName:
		return true
	case !p.shield || b.checked == maxSignedCookies:
		return false
	}
	b.checked++
	if string(name) == history.CookieName {
		visit, ok := p.history.Read(value, x.second())
		if ok && (!b.hasCookie || visit.Outranks(b.visit)) {
			b.visit, b.hasCookie = visit, true
		}
	} else if b.workID == 0 {
		b.workID = p.gate.ReadWorkPass(value, x.conn.Now())
	}
	return false
}

// appendBrowserFields adds the shield's cookies to the open head of a reply from the upstream or the
// cache. The cache has its copy by then.
func (x *exchange) appendBrowserFields(head []byte, status int) []byte {
	if !x.browser.page {
		return head
	}
	served := head
	if status < fasthttp.StatusInternalServerError {
		head = x.appendVisit(head)
	}
	if x.browser.search.Found {
		head = x.carryRecordOn(x.appendSpentRecord(head), served, status)
	}
	if len(head) == len(served) {
		return head
	}
	// A cache that obeys CDN-Cache-Control ignores Cache-Control (RFC 9213 §2.2).
	for name := range fieldsOf(served) {
		if wire.EqualFold(name, "cdn-cache-control") {
			head = append(head, "CDN-Cache-Control: private\r\n"...)
			break
		}
	}
	return append(head, "Cache-Control: private=\"Set-Cookie\"\r\n"...)
}

// appendVisit sets the cookie if this page is the browser's first, or a separate visit.
func (x *exchange) appendVisit(head []byte) []byte {
	p, visit, now := &x.snapshot.challenge, x.browser.visit, x.second()
	if !p.setsCookie || !visit.Due(now, false) {
		return head
	}
	if !visit.Due(now, true) && x.underPressure() {
		return head
	}
	network := p.history.Network(x.passage.Client)
	if !x.browser.hasCookie {
		visit = history.New(network, now)
	}
	return p.history.AppendField(head, visit.Counted(network, now), x.overHTTPS())
}

func (x *exchange) appendSpentRecord(head []byte) []byte {
	spent, domain := x.browser.search.Spent, ""
	if spent.SiteWide() {
		domain = provenance.Domain(x.publicHost())
	}
	return spent.AppendClear(head, domain, x.overHTTPS())
}

// carryRecordOn renews the record if the served head is a redirect, which the browser follows with the
// rights of the rung's page.
func (x *exchange) carryRecordOn(head, served []byte, status int) []byte {
	if status/100 != 3 {
		return head
	}
	signer, record := x.snapshot.challenge.provenance, &x.browser.from
	var location []byte
	for name, value := range fieldsOf(served) {
		if wire.EqualFold(name, "location") {
			location = value
		} else if wire.EqualFold(name, "set-cookie") {
			signer.NoteSetCookie(record, value)
		}
	}
	if location == nil {
		return head
	}
	domain := ""
	if next, _ := provenance.SplitURL(location); len(next) > 0 && !bytes.EqualFold(next, x.publicHost()) {
		if own := provenance.Domain(x.publicHost()); own == provenance.Domain(next) {
			domain = own
		}
	}
	return signer.AppendForRedirect(head, record, x.second(), domain, x.overHTTPS())
}

// fieldsOf yields the names and values in a head that may be unfinished.
func fieldsOf(head []byte) func(yield func(name, value []byte) bool) {
	return func(yield func(name, value []byte) bool) {
		for line := range bytes.Lines(head) {
			name, value, found := bytes.Cut(line, []byte{':'})
			if found && !yield(name, bytes.TrimSpace(value)) {
				return
			}
		}
	}
}

func (x *exchange) second() uint32 { return uint32(int64(x.conn.Now()) / int64(time.Second)) }

func (x *exchange) overHTTPS() bool {
	return x.passage.Secure || x.peerSpeaksForClient() && wire.EqualFold(x.request.First(wire.ForwardedProto), "https")
}

// publicHost is the name in the browser's address bar, without the port.
func (x *exchange) publicHost() []byte {
	host := x.request.Host
	if x.peerSpeaksForClient() && x.request.Has(wire.ForwardedHost) {
		host, _ = wire.NextItem(x.request.First(wire.ForwardedHost))
	}
	return provenance.WithoutPort(host)
}
