package l7_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"seawall/l7/browsertest"
)

type browser struct {
	*browsertest.Browser
	t *testing.T
}

// open goes to a target at the port of an address, and waits for the page to show the text.
func (b *browser) open(address, target, want string) (opened string) {
	b.t.Helper()
	_, port, err := net.SplitHostPort(address)
	must(b.t, err)
	opened = "http://app.example:" + port + target
	b.Call("Page.navigate", map[string]any{"url": "about:blank"})
	b.Call("Network.clearBrowserCookies", map[string]any{})
	began := time.Now()
	b.Call("Page.navigate", map[string]any{"url": opened})
	for shown := ""; !strings.Contains(shown, want); time.Sleep(20 * time.Millisecond) {
		shown = b.Evaluate("document.body.innerText")
		if time.Since(began) > 3*patience {
			b.t.Fatalf("the page shows %q, want %q", shown, want)
		}
	}
	b.t.Logf("%q after %v", want, time.Since(began))
	return opened
}

func TestChallengeInARealBrowser(t *testing.T) {
	var calls, pages atomic.Int64
	s := newSite(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/favicon.ico" {
			calls.Add(1)
		}
		fmt.Fprint(w, "Welcome to ", r.RequestURI)
	}), challengeAlways)
	address, b := s.listener.Addr().String(), &browser{browsertest.Start(t), t}

	opened := b.open(address, "//shop/a%2Fb?q=%3Cx%3E#reviews", "Welcome to //shop/a%2Fb?q=%3Cx%3E")
	if got, want := b.Evaluate(`[location.href, isSecureContext, document.cookie].join()`), opened+",false,"; got != want || calls.Load() != 1 {
		t.Errorf("the browser has %q, want %q; the upstream had %d calls", got, want, calls.Load())
	}

	s.reload(func(s *setup) { s.ChallengeBits = 8 })
	// A relay loses the cookies of some requests, as a blocker or a changing address would.
	losing := func(loses func(*http.Request) bool) string {
		pages.Store(0)
		return serve(t, (&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: address})
			if loses(r.In) {
				r.Out.Header.Del("Cookie")
			}
			if r.In.Method == http.MethodGet {
				pages.Add(1)
			}
		}}).ServeHTTP)
	}
	b.open(losing(func(*http.Request) bool { return true }), "/", "needs cookies")
	if pages.Load() != 1 {
		t.Errorf("without cookies the page is loaded %d times", pages.Load())
	}
	b.open(losing(func(r *http.Request) bool { return r.Method == http.MethodGet }), "/", "did not succeed")
	if pages.Load() != 4 {
		t.Errorf("with a pass that only the check shows, the page is loaded %d times", pages.Load())
	}
	b.Call("Emulation.setScriptExecutionDisabled", map[string]any{"value": true})
	b.open(losing(func(*http.Request) bool { return false }), "/", "needs JavaScript")
	if pages.Load() != 1 {
		t.Errorf("without scripts the page is loaded %d times", pages.Load())
	}
}
