// Package health asks an upstream's servers at intervals whether they can serve.
package health

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

const (
	interval = 2 * time.Second
	timeout  = 3 * time.Second
	// failuresToFall keeps one slow answer from taking a server out. One good answer brings it back.
	failuresToFall = 2
)

// Servers is what Watch needs of an upstream.
type Servers interface {
	Dial(ctx context.Context, i int) (net.Conn, error)
	SetHealth(i int, problem error)
}

// Watch checks server i until ctx ends. Any status below 400 is healthy.
func Watch(ctx context.Context, servers Servers, i int, host, path string) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	watch(ctx, servers, i, "http://"+host+path, ticker.C)
}

func watch(ctx context.Context, servers Servers, i int, address string, ticks <-chan time.Time) {
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return servers.Dial(ctx, i) },
	}
	for failures := 0; ; {
		problem := check(ctx, transport, address)
		if failures++; problem == nil {
			failures = 0
		}
		if ctx.Err() == nil && (failures == 0 || failures >= failuresToFall) {
			servers.SetHealth(i, problem)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func check(ctx context.Context, transport *http.Transport, address string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return errors.New("the health path is no valid request target")
	}
	request.Header.Set("User-Agent", "seawall-health")
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	reply.Body.Close()
	if reply.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("status %d", reply.StatusCode)
	}
	return nil
}
