// Package health asks an upstream's servers at intervals whether they can serve.
package health

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	interval = 2 * time.Second
	timeout  = 3 * time.Second
	// failuresToFall keeps one slow answer from taking a server out. One good answer brings it back.
	failuresToFall = 2
)

// Servers is what a check needs of an upstream.
type Servers interface {
	Dial(ctx context.Context, i int) (net.Conn, error)
	SetHealth(i int, problem error)
}

// Target is one server of an upstream, and what to ask it for.
type Target struct {
	Servers    Servers
	Index      int
	Host, Path string
	// Secure is set if Dial uses TLS.
	HTTP2, Secure bool
}

// Check asks one server at intervals, from the first Aim until Stop. Any status below 400 is healthy.
// It outlives policies: if each one began anew, frequent reloads would keep it from reaching a verdict.
type Check struct {
	stop context.CancelFunc

	mu       sync.Mutex
	target   Target
	failures int
	verdict  error
}

// Aim sets the target, which takes over the verdict so far.
func (c *Check) Aim(target Target) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.target = target
	if c.stop != nil {
		target.Servers.SetHealth(target.Index, c.verdict)
		return
	}
	var ctx context.Context
	ctx, c.stop = context.WithCancel(context.Background())
	go c.run(ctx, time.Tick(interval))
}

// Stop ends the check.
func (c *Check) Stop() { c.stop() }

func (c *Check) run(ctx context.Context, ticks <-chan time.Time) {
	for {
		c.mu.Lock()
		target := c.target
		c.mu.Unlock()
		problem := target.ask(ctx)
		if ctx.Err() != nil {
			return
		}
		c.record(problem)
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
	}
}

func (c *Check) record(problem error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failures++
	if problem == nil {
		c.failures = 0
	} else if c.failures < failuresToFall {
		return
	}
	c.verdict = problem
	c.target.Servers.SetHealth(c.target.Index, problem)
}

func (t Target) ask(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+t.Host+t.Path, nil)
	if err != nil {
		return errors.New("the health path is no valid request target")
	}
	request.Header.Set("User-Agent", "seawall-health")
	transport := &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return t.Servers.Dial(ctx, t.Index) },
	}
	if t.HTTP2 {
		transport.DialTLSContext, transport.Protocols = transport.DialContext, new(http.Protocols)
		transport.Protocols.SetHTTP2(true)
		transport.Protocols.SetUnencryptedHTTP2(true)
		if t.Secure {
			request.URL.Scheme = "https"
		}
	}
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
