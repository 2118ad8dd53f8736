package l7_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"seawall/l7"
	"seawall/l7/browsertest"
	"seawall/l7/policy"
)

func shielded(s *setup) { s.Shield, s.ChallengeBits = true, 8 }

// crowd makes every page on new connections meet the ladder, up to the given rung.
func (s *site) crowd(topRung int) {
	s.reload(func(setup *setup) { setup.rules.Protocol = l7.Crowded{Proxy: s.proxy, TopRung: topRung} })
}

// ladderVisit is a browser before a relay that ends TLS, a crowded proxy, and an application.
type ladderVisit struct {
	*browsertest.Browser
	t            *testing.T
	site         *site
	scheme, port string

	mu  sync.Mutex
	log []string
}

// noShield stands in place of a rung for the challenge that works without the shield.
const noShield = 0

func newLadderVisit(t *testing.T, b *browsertest.Browser, scheme string, topRung int) *ladderVisit {
	v := &ladderVisit{Browser: b, t: t, scheme: scheme}
	s := newSite(t, serve(t, v.application), shielded, trustLoopback)
	if topRung == noShield {
		s.reload(func(s *setup) { s.Shield, s.Challenge = false, policy.ChallengeAlways })
	} else {
		s.crowd(topRung)
	}
	v.site = s
	relay := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: s.listener.Addr().String()})
		r.SetXForwarded()
		if r.In.URL.Path == "/cookieless" {
			r.Out.Header.Del("Cookie")
		}
	}, ModifyResponse: func(r *http.Response) error {
		v.note(fmt.Sprint(r.Request.Method, " ", r.Request.URL.Path, " ", r.StatusCode))
		if len(r.Request.Header.Get("Seawall-Solution")) > len("check") {
			v.note("solved")
		}
		return nil
	}}
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Host, "other.example") {
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprint(w, "Elsewhere")
			return
		}
		relay.ServeHTTP(w, r)
	}))
	if scheme == "https" {
		front.StartTLS()
	} else {
		front.Start()
	}
	t.Cleanup(front.Close)
	_, v.port, _ = net.SplitHostPort(front.Listener.Addr().String())
	return v
}

func (v *ladderVisit) application(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/html")
	switch r.URL.Path {
	case "/moved":
		w.Header().Add("Set-Cookie", "new=1; SameSite=Lax")
		w.Header().Add("Set-Cookie", "newstrict=1; SameSite=Strict")
		http.Redirect(w, r, "/landed", http.StatusFound)
	case "/file":
		w.Header().Set("Content-Disposition", "attachment")
	case "/doc":
		fmt.Fprint(w, `<!doctype html>Document<div style="height:5000px"></div><p id="section">needle</p><div style="height:5000px"></div>`)
	default:
		fmt.Fprintf(w, "Served site=%s referer=%s cookie=%s text=%s.",
			r.Header.Get("Sec-Fetch-Site"), r.Referer(), r.Header.Get("Cookie"), r.PostFormValue("text"))
	}
}

func (v *ladderVisit) note(line string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.log = append(v.log, line)
}

func (v *ladderVisit) lines() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.log)
}

func (v *ladderVisit) count(line string) int {
	return len(slices.DeleteFunc(v.lines(), func(logged string) bool { return logged != line }))
}

func (v *ladderVisit) expect(line string, times int) {
	v.t.Helper()
	if v.count(line) != times {
		v.t.Errorf("want %q %d times in %q", line, times, v.lines())
	}
}

func (v *ladderVisit) url(host, target string) string {
	return v.scheme + "://" + host + ":" + v.port + target
}

func (v *ladderVisit) goTo(host, target string) {
	v.Call("Page.navigate", map[string]any{"url": v.url(host, target)})
}

// anew starts on another site, as a browser that has never been here.
func (v *ladderVisit) anew() {
	v.goTo("other.example", "/")
	v.shows("Elsewhere")
	v.Call("Network.clearBrowserCookies", map[string]any{})
	v.mu.Lock()
	defer v.mu.Unlock()
	v.log = nil
}

// click runs a script as a visitor's click would.
func (v *ladderVisit) click(format string, values ...any) {
	v.Call("Runtime.evaluate", map[string]any{"expression": fmt.Sprintf(format, values...), "userGesture": true})
}

func (v *ladderVisit) await(what string, holds func() bool) {
	v.t.Helper()
	for began := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > patience {
			v.t.Fatalf("never %s; the page shows %q after %q", what, v.Evaluate("location + ' ' + document.body.innerText"), v.lines())
		}
	}
}

func (v *ladderVisit) shows(text string) (shown string) {
	v.t.Helper()
	v.await(text, func() bool {
		shown = v.Evaluate("document.body.innerText")
		return strings.Contains(shown, text)
	})
	return shown
}

func (v *ladderVisit) linkGainsNoRights() {
	for target, cookies := range map[string]string{"/page": "lax=1", "/moved": "lax=1; new=1", "/page#part": "lax=1"} {
		for name, sameSite := range map[string]string{"lax": "Lax", "strict": "Strict"} {
			v.Call("Network.setCookie", map[string]any{"url": v.url("app.example", "/"), "name": name, "value": "1", "sameSite": sameSite})
		}
		v.click("location = %q", v.url("app.example", target))
		site := map[string]string{"https": "cross-site"}[v.scheme]
		want := fmt.Sprintf("Served site=%s referer=%s cookie=%s text=.", site, v.url("other.example", "/"), cookies)
		if got := v.shows("Served"); got != want {
			v.t.Errorf("%s: got %q, want %q", target, got, want)
		}
		v.click("location = '/next'")
		if got := v.shows("referer=" + v.url("app.example", "/")); !strings.Contains(got, "strict=1") {
			v.t.Errorf("the next click gets %q", got)
		}
		v.anew()
	}
}

// linkStaysForeign is linkGainsNoRights where no record can bring the Referer back.
func (v *ladderVisit) linkStaysForeign() {
	for _, target := range []string{"/page", "/moved", "/page#part"} {
		for name, sameSite := range map[string]string{"lax": "Lax", "strict": "Strict"} {
			v.Call("Network.setCookie", map[string]any{"url": v.url("app.example", "/"), "name": name, "value": "1", "sameSite": sameSite})
		}
		v.click("location = %q", v.url("app.example", target))
		want := fmt.Sprintf("Served site=%s referer= cookie=lax=1;", map[string]string{"https": "cross-site"}[v.scheme])
		if got := v.shows("Served"); !strings.HasPrefix(got, want) || strings.Contains(got, "strict") {
			v.t.Errorf("%s: got %q, want %q", target, got, want)
		}
		v.anew()
	}
}

func (v *ladderVisit) followsLinkToASection() {
	v.click("location = %q", v.url("app.example", "/doc#section"))
	v.shows("Document")
	v.await("scrolls", func() bool { return v.Evaluate("String(scrollY > 4000)") == "true" })
}

func (v *ladderVisit) reachesFragment(fragment string) {
	v.goTo("app.example", "/doc"+fragment)
	v.shows("Document")
	v.await("scrolls", func() bool { return v.Evaluate("String(scrollY > 4000)") == "true" })
	v.expect("GET /doc 200", 1)
	if search := v.Evaluate("location.href.split('#')[0]"); search != v.url("app.example", "/doc") {
		v.t.Errorf("the address has become %q", search)
	}
}

func (v *ladderVisit) downloads() {
	v.Call("Browser.setDownloadBehavior", map[string]any{"behavior": "deny"})
	v.goTo("app.example", "/file")
	v.await("downloads", func() bool { return v.count("GET /file 200") == 1 })
	v.shows("look in your downloads")
}

func (v *ladderVisit) withoutScripts() {
	v.Call("Emulation.setScriptExecutionDisabled", map[string]any{"value": true})
	v.t.Cleanup(func() { v.Call("Emulation.setScriptExecutionDisabled", map[string]any{"value": false}) })
}

func TestTheLadderInARealBrowser(t *testing.T) {
	b := browsertest.Start(t)
	run := func(name, scheme string, topRung int, story func(*ladderVisit)) {
		t.Run(fmt.Sprint(name, " ", scheme, " rung ", topRung), func(t *testing.T) {
			v := newLadderVisit(t, b, scheme, topRung)
			v.anew()
			story(v)
		})
	}
	for rung := noShield; rung <= 2; rung++ {
		link := (*ladderVisit).linkGainsNoRights
		if rung == noShield {
			link = (*ladderVisit).linkStaysForeign
		}
		run("link", "http", rung, link)
		run("link", "https", rung, link)
		run("fragment", "http", rung, func(v *ladderVisit) { v.reachesFragment("#section") })
		run("text fragment", "https", rung, func(v *ladderVisit) { v.reachesFragment("#:~:text=needle") })
		run("download", "http", rung, (*ladderVisit).downloads)
	}
	run("link to a fragment", "https", noShield, (*ladderVisit).followsLinkToASection)
	run("link to a download", "https", noShield, func(v *ladderVisit) {
		v.Call("Browser.setDownloadBehavior", map[string]any{"behavior": "deny"})
		v.click("location = %q", v.url("app.example", "/file"))
		v.await("downloads", func() bool { return v.count("GET /file 200") == 1 })
		v.shows("look in your downloads")
	})
	run("good checks in a row", "http", noShield, func(v *ladderVisit) {
		for checks := 1; checks <= 5; checks++ {
			v.Call("Network.clearBrowserCookies", map[string]any{})
			v.goTo("app.example", "/page")
			v.await("serves the page", func() bool { return v.count("GET /page 200") == checks })
			v.shows("Served")
		}
	})
	run("no scripts", "http", 1, func(v *ladderVisit) {
		v.withoutScripts()
		v.goTo("app.example", "/doc?a=1&b#section")
		v.shows("Document")
	})
	run("no scripts", "http", 2, func(v *ladderVisit) {
		v.withoutScripts()
		v.goTo("app.example", "/page#section")
		v.shows("With JavaScript")
		v.await("queues again", func() bool { return v.count("GET /page 503") == 3 })
	})
	run("no cookies", "http", 1, func(v *ladderVisit) {
		v.goTo("app.example", "/cookieless")
		v.shows("does not seem to keep")
		v.expect("GET /cookieless 503", 2)
	})
	run("sibling", "https", 2, func(v *ladderVisit) {
		v.goTo("a.app.example", "/page")
		v.shows("Served")
		v.goTo("b.app.example", "/doc")
		v.shows("Document")
		v.expect("GET /doc 503", 0)
	})
	for _, rung := range []int{noShield, 2} {
		run("form and frame", "https", rung, func(v *ladderVisit) {
			v.click(`document.body.innerHTML = '<iframe src=%q></iframe><form method=post action=%q><input name=text value=typed></form>'`,
				v.url("app.example", "/framed"), v.url("app.example", "/form"))
			v.await("frames", func() bool { return v.count("GET /framed 200") == 1 })
			v.click("document.forms[0].submit()")
			v.shows("text=typed.")
		})
		run("three tabs", "http", rung, func(v *ladderVisit) {
			// A puzzle of the usual size lasts long enough for tabs to hear of each other.
			v.site.reload(func(s *setup) { s.ChallengeBits = 0 })
			for range 3 {
				v.click("open(%q, '', 'noopener')", v.url("app.example", "/tab"))
			}
			v.await("serves all", func() bool { return v.count("GET /tab 200") == 3 })
			v.expect("solved", 1)
		})
	}
}
