package basicauth

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

func TestEveryHashThatHtpasswdWrites(t *testing.T) {
	for _, options := range []string{"-B", "-m", "-s", "-2", "-5", "-5 -r 2000"} {
		out, err := exec.Command("htpasswd", append(strings.Fields("-nb "+options), "ann", "sécret")...).Output()
		if err != nil {
			t.Fatal(options, err)
		}
		hash := strings.TrimPrefix(strings.TrimSpace(string(out)), "ann:")
		if !policy.IsPasswordHash(hash) || !matches(hash, "sécret") || matches(hash, "secret") || policy.IsPasswordHash(hash[:len(hash)-1]) {
			t.Errorf("%s: %s is misread", options, hash)
		}
	}
}

func FuzzCredentials(f *testing.F) {
	f.Add("Basic YW5uOmE6Yg==")
	f.Fuzz(func(t *testing.T, value string) {
		var request wire.Request
		_, err := new(wire.Parser).Request(&request, []byte("GET / HTTP/1.1\r\nHost: a\r\nAuthorization: "+value+"\r\n\r\n"))
		if err != nil || strings.Contains(value, "\n") || len(value) > maxCredentials {
			return
		}
		name, password, ok := readCredentials(make([]byte, maxCredentials), &request.Fields)
		wantName, wantPassword, wantOK := (&http.Request{Header: http.Header{"Authorization": {value}}}).BasicAuth()
		if wantOK && (!ok || string(name) != wantName || string(password) != wantPassword) {
			t.Errorf("%q: got %q and %q, where net/http has %q and %q", value, name, password, wantName, wantPassword)
		}
	})
}
