package l7_test

import (
	"os"
	"path/filepath"
	"testing"

	"seawall/l7/policy"
)

func TestRedirectAndACME(t *testing.T) {
	webroot := t.TempDir()
	folder := filepath.Join(webroot, ".well-known", "acme-challenge")
	must(t, os.MkdirAll(filepath.Join(folder, "dir"), 0o700))
	must(t, os.WriteFile(filepath.Join(folder, "a-B_1"), []byte("proof"), 0o600))
	must(t, os.WriteFile(filepath.Join(webroot, "secret"), []byte("secret"), 0o600))
	origin := newRawOrigin(t)
	s := newSite(t, origin.address())
	redirectTo := func(port int) {
		s.reload(func(c *setup) {
			c.rules.Protocol = s.proxy.Listener(policy.Listener{RedirectPort: port, ACMEWebroot: webroot})
		})
	}

	redirectTo(443)
	s.ask(getPath("/.well-known/acme-challenge/a-B_1")).is(t, 200, "proof")
	for _, token := range []string{"missing", "dir", "", "../../secret", "..%2f..%2fsecret"} {
		s.ask(getPath("/.well-known/acme-challenge/"+token)).is(t, 404)
	}
	if got := s.ask("GET //b/%2F?c HTTP/1.1\r\nHost: a:80\r\n\r\n").is(t, 301).Header.Get("Location"); got != "https://a//b/%2F?c" {
		t.Errorf("redirected to %s", got)
	}
	redirectTo(8443)
	if got := s.ask("POST / HTTP/1.1\r\nHost: [::1]\r\nContent-Length: 9\r\n\r\n").is(t, 308).Header.Get("Location"); got != "https://[::1]:8443/" {
		t.Errorf("redirected to %s", got)
	}
	origin.expectNoCall()
}

func TestReadyPathIsNeverLimited(t *testing.T) {
	s := newSite(t, serve(t, echo), func(s *setup) { s.ReadyPath, s.Default.Rate = "/ready", perMinute(1) })
	s.ask(get).is(t, 200)
	s.ask(getPath("/ready?n=1")).is(t, 200, "ready")
	s.proxy.SetReady(false)
	s.ask(getPath("/ready")).is(t, 503, "draining")
	s.ask(get).is(t, 429)
}
