package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"seawall/netedge/kernelban/netnstest"
)

// These tests each have a network namespace, so they use the real ports. Every name stands for 127.0.0.1.

// authority is Pebble, with a name server.
type authority struct {
	*process
	// flags point a Seawall at it, and roots vouch for what it issues.
	flags []string
	roots *x509.CertPool
}

const longLife = 90 * 24 * time.Hour

func startAuthority(t *testing.T, lifetime time.Duration) *authority {
	t.Helper()
	dir := t.TempDir()
	cert, key := certify("localhost")
	config := writeFile(t, dir+"/pebble.json", fmt.Sprintf(`{"pebble": {"listenAddress": "127.0.0.1:14000", "managementListenAddress": "127.0.0.1:15000",
		"certificate": %q, "privateKey": %q, "httpPort": 80, "tlsPort": 443, "certificateValidityPeriod": %d}}`,
		writeFile(t, dir+"/ca.pem", cert), writeFile(t, dir+"/ca.key", key), lifetime/time.Second))
	spawn(t, "pebble-challtestsrv", "-defaultIPv6=", "-dns01=127.0.0.1:8053", "-http01=", "-https01=", "-tlsalpn01=", "-management=127.0.0.1:8055")
	a := &authority{
		process: spawn(t, "env", "PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0", "PEBBLE_AUTHZREUSE=0", "pebble", "-config", config, "-dnsserver", "127.0.0.1:8053"),
		flags:   []string{"--acme-url", "https://localhost:14000/dir", "--acme-ca-file", dir + "/ca.pem", "--shm", "off"}, roots: x509.NewCertPool(),
	}
	eventually(t, "the authority", func() bool { return isOpen("127.0.0.1:14000") && isOpen("127.0.0.1:15000") && isOpen("127.0.0.1:8053") })
	a.roots.AppendCertsFromPEM([]byte(cert))
	a.roots.AppendCertsFromPEM([]byte(a.get("127.0.0.1:15000", "https://localhost/roots/0").body))
	return a
}

func (a *authority) orders() int { return strings.Count(a.log(), "Added order") }

func (a *authority) run(t *testing.T, args ...string) *process {
	t.Helper()
	return spawn(t, binary, append(args, a.flags...)...).listening()
}

// get verifies the certificate. Its serial number is in the reply's field Serial.
func (a *authority) get(addr, url string) reply {
	transport := &http.Transport{
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return alice.dial(addr) },
		TLSClientConfig: &tls.Config{RootCAs: a.roots}, ForceAttemptHTTP2: true,
	}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(must(http.NewRequest(http.MethodGet, url, nil)))
	if err != nil {
		return reply{status: reset, body: err.Error()}
	}
	defer response.Body.Close()
	response.Header.Set("Serial", response.TLS.PeerCertificates[0].SerialNumber.String())
	body, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body)}
}

const securePort, gitURL = "127.0.0.1:443", "https://git.example.com/"

func TestOneLineIsAWholeSite(t *testing.T) {
	if !netnstest.Enter(t) {
		return
	}
	a, state := startAuthority(t, longLife), t.TempDir()
	line := []string{"--domain", "git.example.com", "--upstream", says(t, "hello"), "--preset", "gitea", "--state-dir", state}
	p := a.run(t, line...)
	p.await(`msg="certificate in use" name=git.example.com`)
	first := a.get(securePort, gitURL)
	first.want(t, 200, "hello")
	moved := alice.send("127.0.0.1:80", "GET", "/a?b", "", "Host", "git.example.com")
	moved.want(t, 301)
	wantParts(t, moved.header.Get("Location"), gitURL+"a?b")
	alice.get("127.0.0.1:80").want(t, 404, "no_route")
	a.get(securePort, "https://other.example.com/").want(t, reset, "unrecognized name")
	p.stop()

	p = a.run(t, line...)
	if again := a.get(securePort, gitURL); again.status != http.StatusOK || again.header.Get("Serial") != first.header.Get("Serial") {
		t.Errorf("the first request after a restart got %d %s", again.status, again.body)
	}
	p.stop()
	if a.orders() != 1 {
		t.Errorf("%d orders, want one", a.orders())
	}

	key := must(filepath.Glob(state + "/certificates.v1/certificates/*/*/*.key"))[0]
	if mode := must(os.Stat(key)).Mode(); mode != 0o600 {
		t.Errorf("the key's mode is %v", mode)
	}
	writeFile(t, key, "damaged")
	p = a.run(t, line...)
	p.await(`msg="certificate in use"`)
	a.get(securePort, gitURL).want(t, 200)
	if !p.operator().isWarned("is damaged") {
		t.Error("the damage is not in the status")
	}
}

func TestValidationPassesBansAndLimits(t *testing.T) {
	if !netnstest.Enter(t) {
		return
	}
	a := startAuthority(t, longLife)
	// The authority calls on 80 or 443, so only one kind of validation can succeed in each.
	for i, ports := range [][2]string{{":443", ""}, {":8443", ":80"}} {
		name, secure := fmt.Sprintf("s%d.example.com", i), "127.0.0.1"+ports[0]
		p := a.run(t, "--domain", name, "--upstream", says(t, "hello"), "--listen", strings.TrimSuffix(ports[0]+","+ports[1], ","),
			"--deny", "127.0.0.1", "--conn-rate", "1/h", "--conns-per-ip", "1", "--rate", "1/h", "--challenge", "always")
		p.await(`msg="certificate in use"`)
		a.get(secure, "https://"+name).want(t, 403, "challenge")
		eventually(t, "the deny list to hold again", func() bool { return visitor("127.0.0.1").get(secure).status == reset })
		p.stop()
	}
	if log := a.log(); !strings.Contains(log, "w/ HTTP: http://s1.") || strings.Contains(log, "w/ HTTP: http://s0.") {
		t.Error("want one validation of each kind")
	}
}

func TestARenewalDropsNothing(t *testing.T) {
	if !netnstest.Enter(t) {
		return
	}
	a := startAuthority(t, 20*time.Second)
	p := a.run(t, "--domain", "git.example.com", "--upstream", says(t, "hello"), "--conn-rate", "off", "--rate", "off")
	p.await(`msg="certificate in use"`)
	first, open := a.get(securePort, gitURL).header.Get("Serial"), must(tls.Dial("tcp", securePort, &tls.Config{RootCAs: a.roots, ServerName: "git.example.com"}))
	defer open.Close()
	eventually(t, "a renewal", func() bool {
		r := a.get(securePort, gitURL)
		r.want(t, 200, "hello")
		if _, err := io.WriteString(open, "HEAD / HTTP/1.1\r\nHost: git.example.com\r\n\r\n"); err != nil || must(open.Read(make([]byte, 1024))) == 0 {
			t.Fatal("an open connection has failed:", err)
		}
		return r.header.Get("Serial") != first
	})
	if a.orders() != 2 {
		t.Errorf("%d orders, want two", a.orders())
	}

	a.kill()
	p.await(`msg="no new certificate`)
	a.get(securePort, gitURL).want(t, 200, "hello")
	p.operator().awaitWarning("the old one lasts until")
}

func TestAFailedOrderLeavesTheOtherSitesServing(t *testing.T) {
	if !netnstest.Enter(t) {
		return
	}
	a, dir := startAuthority(t, longLife), t.TempDir()
	cert, key := certify("*.own.example")
	writeFile(t, dir+"/own.pem", cert+key)
	a.roots.AppendCertsFromPEM([]byte(cert))
	// Nothing listens where this name leads.
	alice.send("127.0.0.1:8055", "POST", "/add-a", `{"host": "lost.example.com", "addresses": ["192.0.2.1"]}`).want(t, 200)
	p := a.run(t, "--config", writeFile(t, dir+"/policy.yaml", `
sites:
  - {hosts: git.example.com, tls: acme, reply: {text: ordered}}
  - {hosts: lost.example.com, tls: acme, reply: {text: lost}}
  - {hosts: "*.own.example", tls: {cert: own.pem, key: own.pem}, reply: {text: own}}
  - {hosts: plain.example, reply: {text: plain}}`))
	// The authority's words depend on which kind of validation was tried last.
	p.await(`msg="no new certificate.* name=lost.example.com .*urn:ietf:params:acme:error:\w+ - .*(Failed to connect|network is unreachable)`)
	p.operator().awaitWarning("lost.example.com, and it has none")
	p.await(`msg="certificate in use" name=git.example.com`)
	a.get(securePort, gitURL).want(t, 200, "ordered")
	a.get(securePort, "https://a.own.example").want(t, 200, "own")
	alice.get("127.0.0.1:80", "Host", "plain.example").want(t, 200, "plain")
	alice.get("127.0.0.1:80", "Host", "a.own.example").want(t, 301)
}

func TestAClusterOrdersOnceAndAnyNodeValidates(t *testing.T) {
	if !netnstest.Enter(t) {
		return
	}
	a, redis, secret := startAuthority(t, longLife), startRedis(t), writeFile(t, t.TempDir()+"/secret", strings.Repeat("shared ", 8))
	node := func(host string, more ...string) *process {
		return a.run(t, append(more, "--domain", "git.example.com", "--upstream", says(t, host), "--listen", host+":443,"+host+":80",
			"--redis", "redis://"+redis.addr, "--deny", "127.0.0.1")...)
	}
	// The authority calls only this one. Its secret is another, and its own orders go nowhere, so it can only answer for the others.
	called := spawn(t, binary, "--domain", "git.example.com", "--upstream", says(t, ""), "--listen", "127.0.0.1:443,127.0.0.1:80", "--shm", "off",
		"--redis", "redis://"+redis.addr, "--deny", "127.0.0.1", "--acme-url", "https://localhost:1/dir").listening()
	nodes := map[string]*process{"127.0.0.2": node("127.0.0.2", "--secret-file", secret), "127.0.0.3": node("127.0.0.3", "--secret-file", secret)}
	serials := map[string]bool{}
	for host, p := range nodes {
		p.await(`msg="certificate in use"`)
		r := a.get(host+":443", gitURL)
		r.want(t, 200, host)
		serials[r.header.Get("Serial")] = true
	}
	node("127.0.0.4", "--secret-file", secret)
	serials[a.get("127.0.0.4:443", gitURL).header.Get("Serial")] = true
	if a.orders() != 1 || len(serials) != 1 {
		t.Errorf("%d orders and %d certificates, want one", a.orders(), len(serials))
	}
	wantParts(t, called.log(), "each node orders certificates of its own")

	host, port, _ := net.SplitHostPort(redis.addr)
	_, shelf := finishProgram(t, "redis-cli", nil, "-h", host, "-p", port, "keys", "*:shelf:certificates:????????????????")
	_, stored := finishProgram(t, "redis-cli", nil, "-h", host, "-p", port, "hgetall", strings.TrimSpace(shelf))
	if !strings.Contains(stored, "git.example.com.key") || strings.Contains(stored, "PRIVATE KEY") {
		t.Errorf("want the key in Redis, and not in the clear:\n%q", stored)
	}
}
