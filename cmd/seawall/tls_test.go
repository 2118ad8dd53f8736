package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
)

// certify returns a self-signed certificate and its key, in PEM.
func certify(name string) (cert, key string) {
	private := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	terms := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, terms, terms, private.Public(), private))),
		encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)))
}

// presents reports whether the server has that certificate for the name, and offers HTTP/2.
func presents(addr, name, cert string) bool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(cert))
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: patience}, "tcp", addr, &tls.Config{ServerName: name, RootCAs: roots, NextProtos: []string{"h2"}})
	if err != nil {
		return false
	}
	defer conn.Close()
	return conn.ConnectionState().NegotiatedProtocol == "h2"
}

func TestCertificatesRedirectAndACME(t *testing.T) {
	t.Parallel()
	dir, secure := t.TempDir(), freeAddr()
	siteCert, siteKey := certify("site.example")
	shopCert, shopKey := certify("shop.example")
	writeFile(t, dir+"/site.pem", "\ufeff"+strings.ReplaceAll(siteCert, "\n", "\r\n"))
	writeFile(t, dir+"/site.key", siteKey)
	writeFile(t, dir+"/shop.pem", shopKey+shopCert)
	if err := os.MkdirAll(dir+"/.well-known/acme-challenge", 0o700); err != nil {
		t.Fatal(err)
	}
	writeFile(t, dir+"/.well-known/acme-challenge/abc", "the proof")
	p := spawn(t, binary, "--config", writeFile(t, dir+"/policy.yaml", fmt.Sprintf(`
upstream: %s
shm: off
listeners:
  - {addr: "127.0.0.1:0", redirect: https, acme_webroot: .}
  - {addr: %q, tls: [{cert: site.pem, key: site.key}, {cert: shop.pem, key: shop.pem}]}
`, says(t, "hello"), secure))).listening()
	p.listener(1)
	if !presents(secure, "site.example", siteCert) || !presents(secure, "shop.example", shopCert) {
		t.Error("want each name's own certificate")
	}
	_, port, _ := net.SplitHostPort(secure)
	wantParts(t, alice.at(p, "/a?b", "Host", "site.example")().header.Get("Location"), "https://site.example:"+port+"/a?b")
	alice.at(p, "/.well-known/acme-challenge/abc")().want(t, 200, "the proof")

	renewedCert, renewedKey := certify("site.example")
	writeFile(t, dir+"/site.pem", renewedCert)
	p.await("old content stays.*not a pair")
	if !presents(secure, "site.example", siteCert) {
		t.Error("half a renewal replaced the certificate")
	}
	writeFile(t, dir+"/site.key", renewedKey)
	eventually(t, "the renewed certificate", func() bool { return presents(secure, "site.example", renewedCert) })
}

func TestWrongCertificates(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cert, key := certify("site.example")
	_, otherKey := certify("site.example")
	for name, content := range map[string]string{
		"cert": cert, "key": key, "other": otherKey, "cut": cert + cert[:100], "der": "\x30\x82\x00\x01",
		"locked": strings.ReplaceAll(key, "PRIVATE", "ENCRYPTED PRIVATE"),
	} {
		writeFile(t, filepath.Join(dir, name), content)
	}
	for policy, want := range map[string]string{
		"tls_cert: cert":                                                         "needs --tls-key",
		"{tls_cert: key, tls_key: cert}":                                         "swapped",
		"{tls_cert: cert, tls_key: other}":                                       "not a pair",
		"{tls_cert: cert, tls_key: locked}":                                      "passphrase",
		"{tls_cert: cut, tls_key: key}":                                          "cut off",
		"{tls_cert: der, tls_key: key}":                                          "want PEM",
		"{tls_cert: cert, tls_key: key, mode: tcp}":                              "takes no certificate",
		"listeners: [{addr: 443, tls: {cert: cert}}]":                            "key is missing",
		"listeners: [{addr: 443, tls: {cert: cert, key: key}, redirect: https}]": "plain listener",
		"upstream_ca_file: key":                                                  "want certificates",
	} {
		status, out := finish(t, nil, "check", "--upstream", "app:1", "--config", writeFile(t, dir+"/policy.yaml", policy))
		wantParts(t, out, "policy.yaml:1", want)
		if status != 2 {
			t.Errorf("%s: exit status %d", policy, status)
		}
	}
}

func TestAnHTTPSUpstreamIsVerified(t *testing.T) {
	t.Parallel()
	cert, key := certify("app.internal")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.TLS.ServerName) }))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair([]byte(cert), []byte(key)))}}
	server.StartTLS()
	t.Cleanup(server.Close)
	authority := writeFile(t, filepath.Join(t.TempDir(), "ca.pem"), cert)
	alice.get(start(t, server.URL, "--upstream-ca-file", authority, "--upstream-server-name", "app.internal").addr).want(t, 200, "app.internal")

	policy := func(keys string) string {
		return fmt.Sprintf("listen: 127.0.0.1:0\nupstreams: {default: {servers: %q, %s}}", server.URL, keys)
	}
	p := startWithPolicy(t, policy("server_name: app.internal"))
	alice.get(p.addr).want(t, 502)
	p.reload(policy("ca_file: " + authority))
	alice.get(p.addr).want(t, 502)
	p.reload(policy("server_name: app.internal, ca_file: " + authority))
	alice.get(p.addr).want(t, 200)
}

func TestBrowserOverHTTP2AtTheDefaults(t *testing.T) {
	t.Parallel()
	const assets = 400
	var reported atomic.Value
	echoed := make(chan struct{})
	upstream := site(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/":
			// The last image holds the load event back until the socket has had its turn.
			fmt.Fprintf(w, `<!doctype html><script>var n = 0
function loaded() {
  if (++n < %d) return
  const socket = new WebSocket("wss://" + location.host + "/socket")
  socket.onmessage = e => socket.send(e.data + " " + n + " " + performance.getEntriesByType("navigation")[0].nextHopProtocol)
}</script>`, assets)
			for i := range assets {
				fmt.Fprintf(w, `<img src="/%d.svg" onload="loaded()">`, i)
			}
			fmt.Fprint(w, `<img src="/last">`)
		case "/last":
			select {
			case <-echoed:
			case <-r.Context().Done():
			}
		case "/socket":
			defer close(echoed)
			if socket, err := websocket.Accept(w, r, nil); err == nil && socket.Write(r.Context(), websocket.MessageText, []byte("loaded")) == nil {
				_, message, _ := socket.Read(r.Context())
				reported.Store(string(message))
				_ = socket.CloseNow() // the message is all that counts
			}
		default:
			w.Header().Set("Content-Type", "image/svg+xml")
			fmt.Fprint(w, `<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"/>`)
		}
	})
	cert, key := certify("site.example")
	both := writeFile(t, filepath.Join(t.TempDir(), "site.pem"), cert+key)
	p := start(t, upstream, "--tls-cert", both, "--tls-key", both)
	browse(t, "https://"+p.addr+"/", "--ignore-certificate-errors")
	wantParts(t, fmt.Sprint(reported.Load()), fmt.Sprintf("loaded %d h2", assets))
	if refused := p.operator().status().Refused; len(refused) > 0 {
		t.Errorf("refused %v", refused)
	}
}

// visitsOverTLS returns whether each visit resumed the session of the one before.
func visitsOverTLS(t *testing.T) func(addr string) (resumed bool) {
	config := &tls.Config{ServerName: "site.example", InsecureSkipVerify: true, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	client := http.Client{Timeout: patience, Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	return func(addr string) bool {
		reply, err := client.Get("https://" + addr)
		if err != nil {
			t.Fatal(err)
		}
		defer reply.Body.Close()
		return reply.TLS.DidResume
	}
}

func certificateFile(t *testing.T) string {
	cert, key := certify("site.example")
	return writeFile(t, filepath.Join(t.TempDir(), "site.pem"), cert+key)
}

func TestATicketOutlivesAnUpgradeAndWorksOnAnotherNode(t *testing.T) {
	t.Parallel()
	both, upstream, visit := certificateFile(t), says(t, "hello"), visitsOverTLS(t)
	l := startLineage(t, fmt.Sprintf("listen: %s\nupstream: %s\ntls_cert: %s\ntls_key: %[3]s", freeAddr(), upstream, both))
	visit(l.addr)
	l.upgrade()
	if l.awaitStopped(1); !visit(l.addr) {
		t.Error("the upgrade lost the session")
	}
	secret := writeFile(t, filepath.Join(t.TempDir(), "secret"), strings.Repeat("s3", 32))
	node := func() string {
		return start(t, upstream, "--tls-cert", both, "--tls-key", both, "--secret-file", secret).addr
	}
	if first, second := visit(node()), visit(node()); first || !second {
		t.Errorf("resumed with another secret: %v, and with the same: %v", first, second)
	}
}

// Go's client can choose neither the cipher of TLS 1.3, nor a key share that the server must turn down.
func TestEveryCipherAndASecondHelloWithCurl(t *testing.T) {
	t.Parallel()
	both, page := certificateFile(t), strings.Repeat("0123456789", 20_000)
	p := start(t, says(t, page), "--tls-cert", both, "--tls-key", both)
	upload := writeFile(t, filepath.Join(t.TempDir(), "upload"), page)
	for _, choice := range []string{
		"--tls13-ciphers TLS_AES_128_GCM_SHA256", "--tls13-ciphers TLS_AES_256_GCM_SHA384", "--tls13-ciphers TLS_CHACHA20_POLY1305_SHA256",
		"--curves X448:P-256", "--curves X448:X25519 --http1.1", "--tls-max 1.2",
	} {
		args := append(strings.Fields(choice), "--silent", "--show-error", "--insecure", "--noproxy", "*", "--data-binary", "@"+upload, "https://"+p.addr)
		if status, out := finishProgram(t, "curl", nil, args...); status != 0 || out != page {
			t.Errorf("%s: status %d, %.200q", choice, status, out)
		}
	}
}
