package l7_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"seawall/l7"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
)

// shouter is a step as docs/architecture.md describes it: it refuses, answers, and changes replies.
type shouter struct{}

func (s shouter) step(r *pipeline.Request, _ pipeline.Steps) error {
	switch string(r.Path()) {
	case "/refused":
		return r.RefuseFor(screen.Denied)
	case "/own":
		return r.Answer(r.OwnHead(http.StatusTeapot), []byte("quiet"))
	case "/loud":
		r.AddHeadFilter(s)
	}
	return nil
}

func (s shouter) FilterHead(r *pipeline.Request, head *pipeline.Head) error {
	head.Add("Volume", "loud")
	r.AddBodyFilter(s)
	return nil
}

func (shouter) FilterBody(_ *pipeline.Request, piece wire.Piece) (wire.Piece, error) {
	return wire.Piece{Data: bytes.ToUpper(piece.Data), Last: piece.Last}, nil
}

func TestANewStepNeedsOnlyItsPlaceInTheOrder(t *testing.T) {
	// Without a filter on it, a body of this size is spliced, or lent by the cache.
	page := strings.Repeat("a", 1<<20)
	origin := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", r.URL.RawQuery)
		w.Header().Set("Content-Length", fmt.Sprint(len(page)))
		_, _ = io.WriteString(w, page)
	})
	s := newSite(t, origin, withCache)
	s.reload(func(setup *setup) { setup.rules.Protocol = l7.Extended{Proxy: s.proxy, Step: shouter{}.step} })
	client := s.dial()
	ask := func(target string) reply { return client.ask("GET " + target + " HTTP/1.1\r\nHost: a\r\n\r\n") }
	wantPage := func(target, cacheStatus, want string) {
		t.Helper()
		if got := ask(target).cacheSays(t, cacheStatus); got.body != want {
			t.Errorf("%s (%s): %d bytes, of which %d are loud", target, cacheStatus, len(got.body), strings.Count(got.body, "A"))
		}
	}

	wantPage("/loud?no-store", "fwd=uri-miss", strings.ToUpper(page))
	wantPage("/loud?max-age=60", "fwd=uri-miss; stored", strings.ToUpper(page))
	wantPage("/loud?max-age=60", "hit; ttl=60", strings.ToUpper(page))
	ask("/loud?max-age=60").withFields(t, "Volume", "loud")
	wantPage("/other?no-store", "fwd=uri-miss", page)
	ask("/own").is(t, http.StatusTeapot, "quiet")
	ask("/refused").is(t, http.StatusForbidden, "denied")

	s.reload(func(setup *setup) { setup.rules.Protocol = s.proxy })
	wantPage("/loud?max-age=60", "hit; ttl=60", page)
}
