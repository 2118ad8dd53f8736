package load

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"seawall/bench/internal/loopback"
)

const (
	patience     = 5 * time.Second
	longestReply = 64 << 10
)

// Caller is one client's kept connections to one server.
type Caller struct {
	to   *loopback.Port
	from loopback.Client
	// Each turn is the right to one connection. With none left, a request waits.
	turns chan struct{}
	mu    sync.Mutex
	idle  []*connection
}

type connection struct {
	net.Conn
	in *bufio.Reader
}

// NewCaller opens up to conns connections, as they are needed.
func NewCaller(to *loopback.Port, from loopback.Client, conns int) *Caller {
	return &Caller{to: to, from: from, turns: make(chan struct{}, conns)}
}

// Close is called once no request is under way.
func (c *Caller) Close() {
	for _, conn := range c.idle {
		_ = conn.Close()
	}
	c.idle = nil
}

// Answer is what came of a request.
type Answer struct {
	Status int // 0 if no whole reply came
	Fields http.Header
}

// Ask makes one request on a connection of its own. Each of fields is like "Name: value".
func Ask(ctx context.Context, to *loopback.Port, from loopback.Client, path string, fields ...string) Answer {
	c := NewCaller(to, from, 1)
	defer c.Close()
	return c.ask(ctx, path, fields)
}

func (c *Caller) ask(ctx context.Context, path string, fields []string) Answer {
	c.turns <- struct{}{}
	defer func() { <-c.turns }()
	conn, err := c.take(ctx)
	if err != nil {
		return Answer{}
	}
	reply, err := conn.exchange(path, fields)
	if err != nil || reply.Close {
		_ = conn.Close()
	} else {
		c.mu.Lock()
		c.idle = append(c.idle, conn)
		c.mu.Unlock()
	}
	if err != nil {
		return Answer{}
	}
	return Answer{reply.StatusCode, reply.Header}
}

func (c *Caller) take(ctx context.Context) (*connection, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	c.mu.Lock()
	if last := len(c.idle) - 1; last >= 0 {
		defer c.mu.Unlock()
		conn := c.idle[last]
		c.idle = c.idle[:last]
		return conn, nil
	}
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := c.from.Dial(ctx, c.to)
	if err != nil {
		return nil, err
	}
	return &connection{conn, bufio.NewReader(conn)}, nil
}

func (c *connection) exchange(path string, fields []string) (*http.Response, error) {
	head := "GET " + path + " HTTP/1.1\r\nHost: site.example\r\n"
	for _, field := range fields {
		head += field + "\r\n"
	}
	_ = c.SetDeadline(time.Now().Add(patience))
	if _, err := io.WriteString(c, head+"\r\n"); err != nil {
		return nil, err
	}
	reply, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return nil, err
	}
	n, err := io.Copy(io.Discard, io.LimitReader(reply.Body, longestReply))
	reply.Close = reply.Close || n == longestReply
	return reply, err
}

// Call is one request of a schedule.
type Call struct {
	Due    time.Duration // since the schedule's start
	Caller *Caller
	Path   string

	// Play fills these in. The latency is since the request's goroutine began, not since it was due:
	// a timer is up to a millisecond late, which is more than a proxy takes.
	Status  int
	Latency time.Duration
}

// Play makes calls, which are in the order of their times, however the earlier ones fare.
// It returns when the last has ended.
func Play(ctx context.Context, start time.Time, calls []Call) error {
	var running sync.WaitGroup
	defer running.Wait()
	for i := range calls {
		call := &calls[i]
		if err := Sleep(ctx, time.Until(start.Add(call.Due))); err != nil {
			return err
		}
		running.Go(func() {
			begun := time.Now()
			call.Status = call.Caller.ask(ctx, call.Path, nil).Status
			call.Latency = time.Since(begun)
		})
	}
	return nil
}

// Sleep returns the cause if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		timer := time.NewTimer(d)
		defer timer.Stop()
		select {
		case <-ctx.Done():
		case <-timer.C:
		}
	}
	return context.Cause(ctx)
}
