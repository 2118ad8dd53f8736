package l7_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"seawall/l7/policy"
	"seawall/netedge"
)

// errand is a request whose reply can belong to no other: both bodies are cut from the stock by its number.
type errand struct{ number, up, down int }

var stock = noise(2 << 20)

func (e errand) path() string     { return fmt.Sprintf("/%d/%d/%d", e.number, e.up, e.down) }
func (e errand) upload() string   { return stock[e.number%100_000:][:e.up] }
func (e errand) download() string { return stock[e.number%999_983:][:e.down] }

func (e errand) receipt(upload []byte) string {
	return fmt.Sprint(e.number, crc32.ChecksumIEEE(upload))
}

func newErrand(random *rand.Rand) errand {
	sizes := []int{0, 0, 1, 700, 5000, 40_000, 150_000, 900_000}
	return errand{random.IntN(1 << 30), sizes[random.IntN(len(sizes)-1)], sizes[random.IntN(len(sizes))]}
}

func runErrand(w http.ResponseWriter, r *http.Request) {
	var e errand
	upload, err := io.ReadAll(r.Body)
	if _, pathErr := fmt.Sscanf(r.URL.Path, "/%d/%d/%d", &e.number, &e.up, &e.down); err != nil || pathErr != nil {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Receipt", e.receipt(upload))
	if e.number%2 == 0 {
		w.Header().Set("Content-Length", strconv.Itoa(e.down))
	}
	if e.number%7 == 0 {
		w.Header().Set("Connection", "close")
	}
	_, _ = io.WriteString(w, e.download())
}

// crowd is many clients of one site. A reply may be refused or cut, but never wrong, and never fail to come.
type crowd struct {
	*site
	plain  string
	served atomic.Int64
}

func (c *crowd) check(e errand, response *http.Response, err error) bool {
	var body []byte
	if err == nil {
		body, err = io.ReadAll(response.Body)
		response.Body.Close()
	}
	switch {
	case os.IsTimeout(err):
		c.t.Errorf("%v hangs: %v", e, err)
	case response == nil || response.StatusCode == http.StatusServiceUnavailable || response.StatusCode == http.StatusRequestTimeout:
	case response.Header.Get("Receipt") != e.receipt([]byte(e.upload())) || !strings.HasPrefix(e.download(), string(body)):
		c.t.Errorf("%v got another reply: %s, receipt %q", e, response.Status, response.Header.Get("Receipt"))
	case err == nil && len(body) != e.down:
		c.t.Errorf("%v looks whole after %d bytes", e, len(body))
	case err == nil:
		c.served.Add(1)
		return true
	}
	return false
}

// pipeline sends a few requests in pieces, and may stall or leave at any byte.
func (c *crowd) pipeline(random *rand.Rand, secure bool) {
	address := c.plain
	if secure {
		address = c.listener.Addr().String()
	}
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer conn.Close()
	if _ = conn.SetDeadline(time.Now().Add(patience)); secure {
		conn = tls.Client(conn, c.clientTLS())
	}
	var errands []errand
	var text strings.Builder
	for range 1 + random.IntN(4) {
		e := newErrand(random)
		errands = append(errands, e)
		if fmt.Fprintf(&text, "POST %s HTTP/1.1\r\nHost: a\r\n", e.path()); e.up > 0 && random.IntN(2) == 0 {
			fmt.Fprintf(&text, "Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", e.up, e.upload())
		} else {
			fmt.Fprintf(&text, "Content-Length: %d\r\n\r\n%s", e.up, e.upload())
		}
	}
	rest, step, leaves := text.String(), 1+random.IntN(100_000), random.IntN(5) == 0
	if leaves {
		rest = rest[:random.IntN(len(rest)+1)]
	}
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		for n := 0; len(rest) > 0; rest = rest[n:] {
			var sendErr error
			if n, sendErr = io.WriteString(conn, rest[:min(step, len(rest))]); sendErr != nil {
				return
			}
		}
	})
	for range random.IntN(3) * 20 {
		c.edge.Census() // a slow client
	}
	for reader := bufio.NewReader(conn); !leaves && len(errands) > 0; errands = errands[1:] {
		if response, err := http.ReadResponse(reader, nil); !c.check(errands[0], response, err) { //nolint:bodyclose // check does
			break
		}
	}
	_ = conn.SetWriteDeadline(time.Now())
}

func (c *crowd) stream(random *rand.Rand, client *http.Client) {
	e := newErrand(random)
	ctx, leave := context.WithCancel(c.t.Context())
	defer leave()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+c.listener.Addr().String()+e.path(), strings.NewReader(e.upload()))
	must(c.t, err)
	response, err := client.Do(request) //nolint:bodyclose // check does, or the context ends
	if random.IntN(5) != 0 {
		c.check(e, response, err)
	}
}

func (c *crowd) checkNothingIsHeld(client *http.Client) {
	if load := c.proxy.Status().Upstreams["default"]; load.Taken+load.Queued+load.Streams != 0 {
		c.t.Errorf("the gate still holds %+v", load)
	}
	c.until("the pool has closed every spool file", func(netedge.Census) bool {
		descriptors, err := filepath.Glob("/proc/self/fd/*")
		must(c.t, err)
		return !slices.ContainsFunc(descriptors, func(descriptor string) bool {
			file, _ := os.Readlink(descriptor)
			return strings.HasPrefix(file, c.setup.SpoolDir)
		})
	})
	// This request needs every slot and the whole spool.
	c.reload(func(s *setup) { s.rules.ConnsPerIP, s.rules.StreamsPerIP = 1, 1 })
	c.edge.SetMaxConns(2)
	e := errand{up: int(c.setup.SpoolSize)}
	response, err := client.Post("https://"+c.listener.Addr().String()+e.path(), "", strings.NewReader(e.upload())) //nolint:bodyclose // check does
	if !c.check(e, response, err) {
		c.t.Errorf("the last request failed: %v, %v", response, err)
	}
	client.CloseIdleConnections()
}

func TestCrowdGetsItsOwnRepliesAndLeavesNothingBehind(t *testing.T) {
	for name, mode := range bodyModes {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, serve(t, runErrand), withTLS(t), mode, func(s *setup) {
				s.maxConns, s.SpoolSize, s.Pools = 14, 400<<10, map[string]policy.Pool{"default": {Seats: 3}}
				s.Default.Rate, s.Default.RiskRate, s.rules.ConnRate = perSecond(1e6), perSecond(1e6), perSecond(1e6)
				s.rules.ConnsPerIP, s.rules.StreamsPerIP, s.rules.Bans = 64, 64, netedge.BansOff
			})
			rules := s.setup.rules
			rules.Certificates = nil
			plain, err := s.edge.Listen("127.0.0.1:0", rules)
			must(t, err)
			transport := &http.Transport{TLSClientConfig: s.clientTLS(), ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}}
			c, client := &crowd{site: s, plain: plain.Addr().String()}, &http.Client{Transport: transport, Timeout: patience}

			var clients sync.WaitGroup
			var left atomic.Int32
			for seed := range uint64(15) {
				left.Add(1)
				clients.Go(func() {
					defer left.Add(-1)
					random := rand.New(rand.NewPCG(seed, 1))
					for range 6 {
						if seed%3 == 2 {
							c.stream(random, client)
						} else {
							c.pipeline(random, seed%3 == 1)
						}
					}
				})
			}
			for ticks := time.Tick(time.Millisecond); left.Load() > 0; <-ticks {
				s.advance(5 * time.Millisecond)
			}
			clients.Wait()
			s.until("nothing is left", func(c netedge.Census) bool {
				transport.CloseIdleConnections()
				s.advance(100 * time.Millisecond)
				return c.Heads+c.Serving+c.Idle+c.Closing+c.Streams == 0
			})
			c.checkNothingIsHeld(client)
			if c.served.Load() < 30 {
				t.Errorf("only %d replies came whole", c.served.Load())
			}
		})
	}
}
