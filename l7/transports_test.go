package l7_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"seawall/netedge"
)

func certificate(t *testing.T, name string) tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	must(t, err)
	leaf, err := x509.ParseCertificate(der)
	must(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func withTLS(t *testing.T) func(*setup) {
	return func(s *setup) {
		s.rules.Certificates = []tls.Certificate{certificate(t, "app.example")}
		s.rules.StreamsPerIP, s.rules.ResetRate = 1024, perSecond(200)
	}
}

// clientTLS trusts the site's certificates.
func (s *site) clientTLS(protocols ...string) *tls.Config {
	config := &tls.Config{ServerName: "app.example", RootCAs: x509.NewCertPool(), NextProtos: protocols}
	for _, served := range s.setup.rules.Certificates {
		config.RootCAs.AddCert(served.Leaf)
	}
	return config
}

// visit is a site and a client that speaks one of the transports to it.
type visit struct {
	*site
	client *http.Client
	scheme string
	major  int
}

// overEveryTransport runs a test over plain HTTP/1.1, TLS and HTTP/2.
func overEveryTransport(t *testing.T, test func(t *testing.T, open func(origin string, changes ...func(*setup)) visit)) {
	for name, c := range map[string]struct {
		scheme string
		major  int
	}{"plain": {"http", 1}, "tls": {"https", 1}, "h2": {"https", 2}} {
		t.Run(name, func(t *testing.T) {
			test(t, func(origin string, changes ...func(*setup)) visit {
				if c.scheme == "https" {
					changes = append([]func(*setup){withTLS(t)}, changes...)
				}
				s := newSite(t, origin, changes...)
				transport := &http.Transport{
					TLSClientConfig: s.clientTLS(), Protocols: &http.Protocols{}, DisableCompression: true, ExpectContinueTimeout: patience,
					HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10},
				}
				transport.Protocols.SetHTTP1(c.major == 1)
				transport.Protocols.SetHTTP2(c.major == 2)
				t.Cleanup(transport.CloseIdleConnections)
				return visit{s, &http.Client{Transport: transport, Timeout: 3 * patience}, c.scheme, c.major}
			})
		})
	}
}

func (v visit) request(method, target string, body io.Reader) *http.Request {
	request, err := http.NewRequest(method, v.scheme+"://"+v.listener.Addr().String()+target, body)
	must(v.t, err)
	request.Host = "app.example"
	return request
}

// begin sends a request, and returns a function that waits for the head of its reply.
func (v visit) begin(request *http.Request) func() *http.Response {
	var response *http.Response
	failure := make(chan error, 1)
	go func() {
		var err error
		response, err = v.client.Do(request) //nolint:bodyclose // closed below
		failure <- err
	}()
	return func() *http.Response {
		v.t.Helper()
		must(v.t, <-failure)
		v.t.Cleanup(func() { response.Body.Close() })
		if response.ProtoMajor != v.major {
			v.t.Fatalf("the reply came in %s", response.Proto)
		}
		return response
	}
}

func (v visit) whole(response *http.Response) reply {
	v.t.Helper()
	body, err := io.ReadAll(response.Body)
	must(v.t, err)
	return reply{response, string(body)}
}

func (v visit) do(request *http.Request) reply {
	v.t.Helper()
	return v.whole(v.begin(request)())
}

// unsized hides a body's length.
func unsized(body string) io.Reader { return io.MultiReader(strings.NewReader(body)) }

func TestEveryTransportForwardsFaithfully(t *testing.T) {
	overEveryTransport(t, func(t *testing.T, open func(string, ...func(*setup)) visit) {
		cookie := strings.Repeat("x", 9<<10)
		v := open(serve(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header()["Set-Cookie"] = []string{"a=" + cookie, "b=" + cookie, "c=" + cookie}
			w.Header().Set("Trailer", "X-Sum")
			fmt.Fprintln(w, r.Method, r.RequestURI, r.Host, r.Header.Get("X-Forwarded-Proto"), r.Header["X-Real-Ip"], r.Header["Cookie"], string(body), r.Trailer.Get("X-Sum"))
			w.Header().Set("X-Sum", "down")
		}))
		request := v.request("PUT", "/@team%2Fpkg?p=a;b=c", unsized("body"))
		request.Header = http.Header{"Cookie": {"a=1; b=" + cookie}, "X-Real-Ip": {"1.1.1.1"}, "Expect": {"100-continue"}}
		request.Trailer = http.Header{"X-Sum": {"up"}}
		got := v.do(request).is(t, 200, "PUT /@team%2Fpkg?p=a;b=c app.example "+v.scheme+" [127.0.0.1] [a=1; b="+cookie+"] body up\n")
		if len(got.Header["Set-Cookie"]) != 3 || got.Trailer.Get("X-Sum") != "down" {
			t.Errorf("%d cookies, trailers %v", len(got.Header["Set-Cookie"]), got.Trailer)
		}
		if got = v.do(v.request("HEAD", "/", nil)).is(t, 200); got.body != "" {
			t.Error("HEAD has a body")
		}
	})
}

func TestEveryTransportCarriesBodiesSideBySide(t *testing.T) {
	overEveryTransport(t, func(t *testing.T, open func(string, ...func(*setup)) visit) {
		for _, mode := range bodyModes {
			v := open(serve(t, echo), mode)
			v.do(v.request("GET", "/", nil)).is(t, 200)
			var all sync.WaitGroup
			for _, size := range []int{0, 1, 16 << 10, 70 << 10, 1 << 20, 3 << 20} {
				body := noise(size)
				for _, reader := range []io.Reader{strings.NewReader(body), unsized(body)} {
					all.Go(func() {
						if got := v.do(v.request("POST", "/", reader)); got.body != body {
							t.Errorf("%d bytes came back as %d, with %s", size, len(got.body), got.Status)
						}
					})
				}
			}
			all.Wait()
		}
	})
}

func TestEveryTransportMeetsTheLimits(t *testing.T) {
	overEveryTransport(t, func(t *testing.T, open func(string, ...func(*setup)) visit) {
		v := open(serve(t, echo), func(s *setup) { s.Default.MaxBody, s.Default.Rate = 1024, perMinute(4) })
		v.do(v.request("POST", "/", unsized(noise(1024)))).is(t, 200)
		v.do(v.request("POST", "/", strings.NewReader(noise(4<<20)))).is(t, 413, `"reason":"size"`)
		v.do(v.request("POST", "/", unsized(noise(1025)))).is(t, 413)
		large := v.request("GET", "/", nil)
		large.Header.Set("Cookie", strings.Repeat("x", 40<<10))
		v.do(large).is(t, 431, "header_size")
		v.do(v.request("GET", "/", nil)).is(t, 200)
		v.do(v.request("GET", "/", nil)).is(t, 200)
		if got := v.do(v.request("GET", "/", nil)).is(t, 429, `"limit":"ip"`); got.Header.Get("Retry-After") != "15" {
			t.Errorf("Retry-After is %q", got.Header.Get("Retry-After"))
		}
	})
}

func TestEveryTransportLoadsAPage(t *testing.T) {
	overEveryTransport(t, func(t *testing.T, open func(string, ...func(*setup)) visit) {
		v := open(serve(t, echo))
		v.do(v.request("GET", "/", nil))
		var all sync.WaitGroup
		for range 100 {
			all.Go(func() { v.do(v.request("GET", "/asset", nil)).is(t, 200) })
		}
		if all.Wait(); len(v.edge.Census().Refused) > 0 {
			t.Errorf("refusals %v", v.edge.Census().Refused)
		}
	})
}

func TestEveryTransportJudgesUploadsByProgress(t *testing.T) {
	overEveryTransport(t, func(t *testing.T, open func(string, ...func(*setup)) visit) {
		origin := newRawOrigin(t)
		v := open(origin.address(), streamBodies)
		body, feed := io.Pipe()
		defer feed.Close()
		answer := v.begin(v.request("POST", "/", body))
		piece := strings.Repeat("x", 4<<10)
		go io.WriteString(feed, piece) //nolint:errcheck // a failure shows at the upstream
		request, err := http.ReadRequest(origin.accept().reader)
		must(t, err)
		for range 10 {
			_, err = io.ReadFull(request.Body, make([]byte, len(piece)))
			must(t, err)
			v.advance(10 * time.Second)
			go io.WriteString(feed, piece) //nolint:errcheck // likewise
		}
		_, err = io.ReadFull(request.Body, make([]byte, len(piece)))
		must(t, err)
		v.advance(15 * time.Second)
		v.whole(answer()).is(t, 408, "slow_body")
	})
}

func TestEveryTransportWaitsForTheUpstream(t *testing.T) {
	overEveryTransport(t, func(t *testing.T, open func(string, ...func(*setup)) visit) {
		origin := newRawOrigin(t)
		v := open(origin.address())
		answer := v.begin(v.request("GET", "/", nil))
		upstream := origin.next("/")
		v.advance(59 * time.Second)
		upstream.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
		events := answer().Body
		v.advance(59 * time.Minute)
		upstream.send("3\r\nabc\r\n")
		_, err := io.ReadFull(events, make([]byte, 3))
		must(t, err)
		upstream.Close()
		if _, err = io.ReadAll(events); err == nil {
			t.Error("a reply that was cut looks whole")
		}

		answer = v.begin(v.request("GET", "/", nil))
		origin.next("/")
		v.advance(time.Minute)
		v.whole(answer()).is(t, 504)

		ctx, leave := context.WithCancel(t.Context())
		v.begin(v.request("GET", "/", nil).WithContext(ctx))
		upstream = origin.next("/")
		leave()
		upstream.expectEnd()
	})
}

func TestEveryTransportCutsAStalledReader(t *testing.T) {
	overEveryTransport(t, func(t *testing.T, open func(string, ...func(*setup)) visit) {
		origin, body := newRawOrigin(t), noise(16<<20)
		v := open(origin.address())
		answer := v.begin(v.request("GET", "/", nil))
		upstream := origin.next("/")
		v.sendWhole(upstream, body)
		response := answer()
		if v.advance(500 * time.Second); v.edge.Census().Refused["slow_read"] != 0 {
			t.Fatal("the reader was cut before its credit ran out")
		}
		v.until("the reader is cut", func(c netedge.Census) bool {
			v.advance(10 * time.Second)
			return c.Refused["slow_read"] == 1
		})
		if _, err := io.ReadAll(response.Body); err == nil {
			t.Error("the reply looks whole")
		}
	})
}

func TestEveryTransportDrains(t *testing.T) {
	overEveryTransport(t, func(t *testing.T, open func(string, ...func(*setup)) visit) {
		origin := newRawOrigin(t)
		v := open(origin.address())
		answer := v.begin(v.request("GET", "/", nil))
		upstream := origin.next("/")
		v.listener.Close()
		cut := make(chan int, 1)
		go func() { cut <- v.stop(context.Background()) }()
		v.advance(0)
		upstream.send(okReply)
		v.whole(answer()).is(t, 200, "ok")
		v.until("the drain ends", func(netedge.Census) bool { v.advance(time.Millisecond); return len(cut) == 1 })
		if n := <-cut; n != 0 {
			t.Errorf("%d connections were cut", n)
		}
	})
}

func TestEveryTransportSharesTheCache(t *testing.T) {
	overEveryTransport(t, func(t *testing.T, open func(string, ...func(*setup)) visit) {
		origin, body := newRawOrigin(t), noise(300<<10)
		v := open(origin.address(), func(s *setup) { s.CacheSize = 64 << 20 })
		answer := v.begin(v.request("GET", "/", nil))
		origin.next("/").send(fmt.Sprintf("HTTP/1.1 200 OK\r\nCache-Control: max-age=60\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(body), body))
		miss := v.whole(answer())
		hit := v.do(v.request("GET", "/", nil))
		if miss.body != body || hit.body != body || !strings.Contains(hit.Header.Get("Cache-Status"), "hit") {
			t.Errorf("%d and %d bytes, %s", len(miss.body), len(hit.body), hit.Header.Get("Cache-Status"))
		}
	})
}
