package shield

import (
	"bytes"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/browser"
	"seawall/l7/internal/challenge"
	"seawall/l7/internal/history"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/provenance"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
)

// maxSignedCookies caps the histories and passes that are checked in one request; the rest are ignored.
const maxSignedCookies = 16

// cookies is what the shield's cookies say of a request.
type cookies struct {
	// visit is zero unless hasCookie. sameNetwork says that it was last set in the client's network.
	visit                  history.Visit
	hasCookie, sameNetwork bool
	// workID is the id that a good proof of work was earned under, or 0.
	workID uint64
	// repeated is set if a rung's page has sent this request again.
	repeated bool
	// page is set for a GET whose reply fills a tab. Only there can a cookie be set or a rung be climbed.
	page bool

	search  provenance.Search
	checked int
}

// ReadCookies is the step that takes the shield's cookies out of the request, even with the shield off, and
// restores a request that a rung has made the browser repeat. It comes before the screen, which may read
// a token from a cookie that the first request did not have.
func (s *Step) ReadCookies(r *pipeline.Request, _ pipeline.Steps) error {
	hasOurs := hasOwnCookie(r.Request)
	if !s.settings.on && !hasOurs {
		return nil
	}
	s.page = browser.IsPage(r.Request)
	if s.page {
		r.AddHeadFilter(cookieFilter{s})
	}
	if hasOurs {
		r.FilterCookies(s.readCookie)
	}
	s.sameNetwork = s.hasCookie && s.visit.Network == s.settings.history.Network(r.Client)
	if !s.search.Found {
		s.repeated = s.settings.on && s.page && !s.hasCookie && provenance.LooksRepeated(r.Request, s.publicHost())
		return nil
	}
	var err error
	s.repeated = s.from.Rung != 0
	s.restored, err = s.settings.provenance.Restore(&s.from, r.Request, s.restored)
	if err != nil {
		return r.RefuseFor(screen.HeaderSize)
	}
	return nil
}

func hasOwnCookie(r *wire.Request) bool {
	for value := range r.Values(wire.Cookie) {
		if bytes.Contains(value, []byte("seawall_")) {
			return true
		}
	}
	return false
}

// readCookie reports whether the cookie is one for the upstream.
func (s *Step) readCookie(name, value []byte) bool {
	p := s.settings
	switch {
	case bytes.HasPrefix(name, []byte(provenance.CookiePrefix)):
		if s.page {
			p.provenance.Offer(&s.search, &s.from, s.r.Request, value, s.second())
		}
		return false
	case string(name) != history.CookieName && string(name) != challenge.WorkCookieName:
		return true
	case !p.on || s.checked == maxSignedCookies:
		return false
	}
	s.checked++
	if string(name) == history.CookieName {
		visit, ok := p.history.Read(value, s.second())
		if ok && (!s.hasCookie || visit.Outranks(s.visit)) {
			s.visit, s.hasCookie = visit, true
		}
	} else if s.workID == 0 {
		s.workID = p.puzzles.ReadWorkPass(value, s.now())
	}
	return false
}

// cookieFilter adds the shield's cookies to a page. The cache has its copy by then.
type cookieFilter struct{ step *Step }

func (f cookieFilter) FilterHead(_ *pipeline.Request, head *pipeline.Head) error {
	s, lines := f.step, head.Added
	if head.Status < fasthttp.StatusInternalServerError {
		lines = s.appendVisit(lines)
	}
	if s.search.Found {
		lines = s.carryRecordOn(s.appendSpentRecord(lines), head)
	}
	if len(lines) == len(head.Added) {
		return nil
	}
	head.Added = lines
	// A cache that obeys CDN-Cache-Control ignores Cache-Control (RFC 9213 §2.2).
	if head.Find("cdn-cache-control") != nil {
		head.Add("CDN-Cache-Control", "private")
	}
	head.Add("Cache-Control", `private="Set-Cookie"`)
	return nil
}

// appendVisit sets the cookie if this page is the browser's first, or a separate visit.
func (s *Step) appendVisit(lines []byte) []byte {
	p, visit, now := s.settings, s.visit, s.second()
	if !p.setsCookie || !visit.Due(now, false) || !visit.Due(now, true) && s.overloaded() {
		return lines
	}
	network := p.history.Network(s.r.Client)
	if !s.hasCookie {
		visit = history.New(network, now)
	}
	return p.history.AppendField(lines, visit.Counted(network, now), s.r.OverHTTPS())
}

func (s *Step) appendSpentRecord(lines []byte) []byte {
	spent, domain := s.search.Spent, ""
	if spent.SiteWide() {
		domain = provenance.Domain(s.publicHost())
	}
	return spent.AppendClear(lines, domain, s.r.OverHTTPS())
}

// carryRecordOn renews the record if the reply is a redirect, which the browser follows with the
// rights of the rung's page.
func (s *Step) carryRecordOn(lines []byte, head *pipeline.Head) []byte {
	if head.Status/100 != 3 {
		return lines
	}
	var location []byte
	for name, value := range head.All {
		if wire.EqualFold(name, "location") {
			location = value
		} else if wire.EqualFold(name, "set-cookie") {
			s.settings.provenance.NoteSetCookie(&s.from, value)
		}
	}
	if len(location) == 0 {
		return lines
	}
	domain := ""
	if next, _ := provenance.SplitURL(location); len(next) > 0 && !bytes.EqualFold(next, s.publicHost()) {
		if own := provenance.Domain(s.publicHost()); own == provenance.Domain(next) {
			domain = own
		}
	}
	return s.settings.provenance.AppendForRedirect(lines, &s.from, s.second(), domain, s.r.OverHTTPS())
}
