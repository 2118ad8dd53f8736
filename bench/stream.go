package main

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
)

const (
	streamSize    = 2 << 30
	streamTimeout = 10 * time.Minute
)

// noise is a body that is the same at each call and never repeats itself, so
// that its checksum shows bytes that were lost or moved.
func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func checksum(r io.Reader) string {
	sum := crc32.NewIEEE()
	n, err := io.CopyBuffer(sum, r, make([]byte, 256<<10))
	if err != nil {
		return fmt.Sprintf("%d bytes, then %v", n, err)
	}
	return fmt.Sprintf("%d bytes with CRC %08x", n, sum.Sum32())
}

func (l *lab) stream(ctx context.Context) error {
	size := int64(l.scaled(streamSize))
	port, stop, err := loopback.Serve(streamOrigin(size))
	if err != nil {
		return err
	}
	defer stop()

	t := newTable(l.out, "Streaming", fmt.Sprintf("One upload and one download of %s each, checksummed.", mebibytes(size)),
		"Proxy", "Resident at the start", "Peak", "Growth")
	return l.eachBuild(func(build proxy.Contender) error { return l.streamThrough(ctx, t, build, port, size) })
}

func streamOrigin(size int64) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, proxy.SmallReply) })
	routes.HandleFunc("PUT /file", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, checksum(r.Body)) })
	routes.HandleFunc("GET /file", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(size))
		_, _ = io.Copy(w, noise(size)) // the client sees a short body
	})
	return routes
}

func (l *lab) streamThrough(ctx context.Context, t table, c proxy.Contender, origin *loopback.Port, size int64) error {
	settings := openLimits(1024)
	settings.MaxBody, settings.Flags = 0, []string{"--body", "stream"}
	s, err := l.startProxy(ctx, c, origin, settings)
	if err != nil {
		return err
	}
	defer s.Close()
	start, err := s.settledMemory(ctx)
	if err != nil {
		return err
	}
	want := checksum(noise(size))
	for _, method := range []string{http.MethodPut, http.MethodGet} {
		got, err := transfer(ctx, s.Port, method, size)
		if err != nil {
			return err
		}
		if got != want {
			return fmt.Errorf("%s delivered %s, want %s", method, got, want)
		}
	}
	end, err := s.Memory()
	if err != nil {
		return err
	}
	t.row(c.Name, mebibytes(start.Resident), mebibytes(end.Peak), mebibytes(end.Peak-start.Resident))
	return nil
}

// transfer returns the checksum of what arrived at the far end.
func transfer(ctx context.Context, port *loopback.Port, method string, size int64) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+port.Addr().String()+"/file", nil)
	if err != nil {
		return "", err
	}
	if method == http.MethodPut {
		request.Body, request.ContentLength = io.NopCloser(noise(size)), size
	}
	client := http.Client{Timeout: streamTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s got %s", method, reply.Status)
	}
	if method == http.MethodGet {
		return checksum(reply.Body), nil
	}
	text, err := io.ReadAll(io.LimitReader(reply.Body, 256))
	return string(text), err
}
