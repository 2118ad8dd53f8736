package load

import (
	"context"
	"crypto/tls"
	"net/http"
	"sync"
	"time"

	"seawall/bench/internal/loopback"
	"seawall/bench/internal/stats"
)

// Handshakes is the Tool that makes each request on a new TLS connection. wrk would resume its sessions.
func Handshakes(ctx context.Context, to *loopback.Port, work Work, d time.Duration, _ string) (Report, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var (
		mu        sync.Mutex
		r         Report
		latencies []time.Duration
		clients   sync.WaitGroup
	)
	start := time.Now()
	for range work.Connections {
		clients.Go(func() {
			for begun := start; begun.Sub(start) < d && ctx.Err() == nil; begun = time.Now() {
				status, err := askSecurely(ctx, to, work.Path)
				if err != nil {
					fail(err)
					return
				}
				mu.Lock()
				latencies = append(latencies, time.Since(begun))
				if status >= http.StatusBadRequest {
					r.Refused++
				}
				mu.Unlock()
			}
		})
	}
	clients.Wait()
	r.Requests, r.P99 = len(latencies), time.Duration(stats.Quantile(latencies, 0.99))
	r.PerSecond = float64(r.Requests) / time.Since(start).Seconds()
	return r, context.Cause(ctx)
}

func askSecurely(ctx context.Context, to *loopback.Port, path string) (status int, _ error) {
	raw, err := loopback.Client{}.Dial(ctx, to)
	if err != nil {
		return 0, err
	}
	conn := tls.Client(raw, loopback.TLS())
	defer conn.Close()
	answer, err := Exchange(conn, path)
	return answer.Status, err
}
