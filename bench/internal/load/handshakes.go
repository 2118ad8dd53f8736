package load

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall/bench/internal/loopback"
	"seawall/bench/internal/stats"
)

// Handshakes is the Tool that makes each request on a new TLS connection. wrk would resume its sessions.
// A refusal is an error.
func Handshakes(ctx context.Context, to *loopback.Port, work Work, d time.Duration, _ string) (Report, error) {
	var mu sync.Mutex
	var latencies []time.Duration
	clients, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for range work.Connections {
		clients.Go(func() error {
			for begun := start; begun.Sub(start) < d; begun = time.Now() {
				if err := askSecurely(ctx, to, work.Path); err != nil {
					return err
				}
				mu.Lock()
				latencies = append(latencies, time.Since(begun))
				mu.Unlock()
			}
			return nil
		})
	}
	err := clients.Wait()
	return Report{Requests: len(latencies), PerSecond: float64(len(latencies)) / time.Since(start).Seconds(), P99: time.Duration(stats.Quantile(latencies, 0.99))}, err
}

func askSecurely(ctx context.Context, to *loopback.Port, path string) error {
	raw, err := loopback.Client{}.Dial(ctx, to)
	if err != nil {
		return err
	}
	conn := tls.Client(raw, loopback.TLS())
	defer conn.Close()
	answer, err := Exchange(conn, path)
	if answer.Status >= http.StatusBadRequest {
		return fmt.Errorf("a request got status %d", answer.Status)
	}
	return err
}
