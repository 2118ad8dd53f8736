package l7_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
)

const (
	chunkedHead = "POST /c HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n"
	hidden      = "GET /hidden HTTP/1.1\r\nHost: a\r\n\r\n"
)

// framingSeeds gives the number of requests in each that reach the upstream.
var framingSeeds = map[string]int{
	get + post(hidden) + "\r\n" + get: 3,
	chunkedHead + "\r\n21;x=\"y\"\r\n" + hidden + "\r\n0\r\nA: 1\r\nContent-Length: 5\r\n\r\n" + get:                  2,
	chunkedHead + "Connection: transfer-encoding\r\n\r\n21\r\n" + hidden + "\r\n0\r\n\r\n":                            1,
	chunkedHead + "Content-Length: 5\r\n\r\n0\r\n\r\n" + hidden:                                                       0,
	chunkedHead + "\r\n1;\nx\r\n0\r\n\r\n" + hidden:                                                                   0,
	"GET http://b?x HTTP/1.0\r\nConnection: keep-alive, content-length\r\nContent-Length: 033\r\n\r\n" + hidden + get: 2,
	"PUT / HTTP/1.1\r\nHost: a\r\nContent_Length: 33\r\nExpect: 100-continue\r\n\r\n" + get:                           2,
	strings.TrimSuffix(get, "\r\n") + "Connection: upgrade\r\nUpgrade: websocket\r\n\r\n" + get:                       2,
}

// readAsNetHTTP calls each for every whole request, and returns the error that ends them.
func readAsNetHTTP(input io.Reader, each func(r *http.Request, summary string)) error {
	for reader := bufio.NewReader(input); ; {
		if blank, _ := reader.Peek(2); string(blank) == "\r\n" {
			_, _ = reader.Discard(2)
			continue
		}
		r, err := http.ReadRequest(reader)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return err
		}
		each(r, fmt.Sprintf("%s /%s?%s %q", r.Method, strings.TrimPrefix(r.URL.Path, "/"), r.URL.RawQuery, body))
	}
}

func endedByItself(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(*net.OpError))
}

// forwardedOf sends the input through a proxy in two pieces, and returns what a net/http upstream reads.
func forwardedOf(t *testing.T, input string, cut int, streamed bool) (requests []string, unreadable error) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), oneLoop, func(s *setup) { s.Default.StreamBody = streamed })
	var mu sync.Mutex
	var readers sync.WaitGroup
	readers.Go(func() {
		for conn, err := origin.Accept(); err == nil; conn, err = origin.Accept() {
			readers.Go(func() {
				defer conn.Close()
				err := readAsNetHTTP(conn, func(r *http.Request, summary string) {
					if r.Header.Get("X-Real-IP") != "127.0.0.1" {
						t.Errorf("the upstream read a request that the proxy did not: %s", summary)
					}
					mu.Lock()
					defer mu.Unlock()
					requests = append(requests, summary)
					_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n")
				})
				mu.Lock()
				defer mu.Unlock()
				if !endedByItself(err) {
					unreadable = err
				}
			})
		}
	})
	client := s.dial()
	// The proxy may hang up at any point.
	_, _ = io.WriteString(client, input[:cut])
	s.advance(0)
	_, _ = io.WriteString(client, input[cut:])
	_ = client.CloseWrite()
	_, _ = client.rest()
	s.stop(t.Context())
	origin.Close()
	readers.Wait()
	return requests, unreadable
}

// FuzzFraming holds that whatever the proxy forwards, net/http reads as the requests that it finds in the client's bytes.
func FuzzFraming(f *testing.F) {
	for seed := range framingSeeds {
		f.Add(seed, uint16(0), false)
		f.Add(seed, uint16(len(chunkedHead)+5), true)
	}
	f.Fuzz(func(t *testing.T, input string, cut uint16, streamed bool) {
		input = input[:min(len(input), 16<<10)]
		var want []string
		refused := !endedByItself(readAsNetHTTP(strings.NewReader(input), func(_ *http.Request, summary string) { want = append(want, summary) }))
		got, unreadable := forwardedOf(t, input, int(cut)%(len(input)+1), streamed)
		if count, isSeed := framingSeeds[input]; isSeed && len(got) != count {
			t.Errorf("forwarded %q, want %d requests", got, count)
		}
		// net/http refuses a few things that frame nothing, such as a bad escape in a target.
		if both := min(len(got), len(want)); !slices.Equal(got[:both], want[:both]) || !refused && (len(got) > both || unreadable != nil) {
			t.Errorf("the client sent %q, the upstream read %q (%v)", want, got, unreadable)
		}
	})
}
