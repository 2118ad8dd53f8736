package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
	"seawall/bench/internal/stats"
)

// A round asks for a page at a pace that leaves Seawall within its budget for compression.
const (
	pageSize, pagesPerRound = 64 << 10, 100
	pagePace                = 5 * time.Millisecond
)

// commitLog is a page of markup, words and hashes, which compresses about as a real one does.
func commitLog() []byte {
	random, words := rand.New(rand.NewPCG(1, 2)), strings.Fields("add fix move drop read keep parse limit cache route reply header test build the a of for when from")
	var page []byte
	for len(page) < pageSize {
		subject := make([]string, 3+random.IntN(8))
		for i := range subject {
			subject[i] = words[random.IntN(len(words))]
		}
		page = fmt.Appendf(page, `<tr class="commit"><td class="author"><img class="avatar" src="/avatars/%d?size=56"> user%[1]d</td>`+
			`<td class="sha"><a href="/team/project/commit/%016x%016x">%.5[2]x</a></td><td class="message">%[4]s</td><td><time>%d days ago</time></td></tr>`+"\n",
			random.IntN(12), random.Uint64(), random.Uint64(), strings.Join(subject, " "), random.IntN(400))
	}
	return page[:pageSize]
}

// compression sets each build beside Caddy, which uses the same library.
func (l *lab) compression(ctx context.Context, origin *loopback.Port) error {
	caddy, err := proxy.Caddy()
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(l.dir, "page"), commitLog(), 0o600); err != nil {
		return err
	}
	settings := openLimits(1024)
	settings.Flags = []string{"--compress"}
	contenders := append(slices.DeleteFunc(slices.Clone(l.contenders), func(c proxy.Contender) bool { return c.Peer }), caddy)
	var servers []server
	for _, c := range contenders {
		s, err := l.startProxy(ctx, c, origin, settings)
		if err != nil {
			return err
		}
		defer s.Close()
		servers = append(servers, s)
	}
	t := newTable(l.out, "Compression",
		fmt.Sprintf("A page of 64 KiB, beside Caddy %s: medians of %d interleaved rounds of %d requests.", strings.Fields(caddy.Version())[0], l.rounds, pagesPerRound),
		"Coding", "Proxy", "Ratio", "CPU for each byte of the page", "Of that, more than plain")
	plain := map[int]float64{}
	for _, coding := range []string{"identity", "gzip", "zstd"} {
		costs, sizes := make([][]float64, len(servers)), make([]int64, len(servers))
		for range l.rounds {
			for i, s := range servers {
				var cpu time.Duration
				if cpu, sizes[i], err = askForPages(ctx, s, coding); err != nil {
					return named(contenders[i].Name, err)
				}
				costs[i] = append(costs[i], float64(cpu)/pagesPerRound/pageSize)
			}
		}
		for i, c := range contenders {
			cost := stats.Median(costs[i])
			if coding == "identity" {
				plain[i] = cost
			}
			t.row(coding, c.Name, fmt.Sprintf("%.2f", pageSize/float64(sizes[i])), fmt.Sprintf("%.1f ns", cost), fmt.Sprintf("%.1f ns", cost-plain[i]))
		}
	}
	return nil
}

// askForPages returns the proxy's CPU time, and the mean size of a reply. Every reply must have the coding.
func askForPages(ctx context.Context, s server, coding string) (cpu time.Duration, size int64, err error) {
	transport := new(http.Transport)
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.Port.Addr().String()+"/page", nil)
	if err != nil {
		return 0, 0, err
	}
	request.Header.Set("Accept-Encoding", coding)
	before, beforeErr := s.CPU()
	for range pagesPerRound {
		time.Sleep(pagePace)
		response, err := transport.RoundTrip(request)
		if err != nil {
			return 0, 0, err
		}
		n, err := io.Copy(io.Discard, response.Body)
		response.Body.Close()
		if got := response.Header.Get("Content-Encoding"); err != nil || response.StatusCode != http.StatusOK || got != strings.TrimSuffix(coding, "identity") {
			return 0, 0, errors.Join(err, fmt.Errorf("got %s in the coding %q, want %s", response.Status, got, coding))
		}
		size += n
	}
	after, err := s.CPU()
	return after - before, size / pagesPerRound, errors.Join(beforeErr, err)
}
