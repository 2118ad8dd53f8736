package load

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"seawall/bench/internal/loopback"
)

const (
	patience     = 5 * time.Second
	longestReply = 64 << 10
)

// Caller is one client's kept connections to one server.
type Caller struct{ client fasthttp.HostClient }

// NewCaller opens up to conns connections, as they are needed. With none free, a request waits.
func NewCaller(to *loopback.Port, from loopback.Client, conns int) *Caller {
	return &Caller{fasthttp.HostClient{
		MaxConns: conns, MaxConnWaitTimeout: time.Minute, ConnPoolStrategy: fasthttp.LIFO,
		MaxIdemponentCallAttempts: 1, ReadTimeout: patience, WriteTimeout: patience, NoDefaultUserAgentHeader: true,
		Dial: func(string) (net.Conn, error) { return dial(context.Background(), to, from) },
	}}
}

// Close is called once no request is under way.
func (c *Caller) Close() { c.client.CloseIdleConnections() }

// status makes one request. It returns 0 if no whole reply came.
func (c *Caller) status(path string) int {
	request, reply := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
	defer fasthttp.ReleaseRequest(request)
	defer fasthttp.ReleaseResponse(reply)
	request.SetRequestURI("http://site.example" + path)
	if err := c.client.Do(request, reply); err != nil {
		return 0
	}
	return reply.StatusCode()
}

func dial(ctx context.Context, to *loopback.Port, from loopback.Client) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return from.Dial(ctx, to)
}

// Answer is what came of a request.
type Answer struct {
	Status int // 0 if no whole reply came
	Fields http.Header
	Body   []byte // up to longestReply
}

// Ask makes one request on a connection of its own.
func Ask(ctx context.Context, to *loopback.Port, from loopback.Client, path string, fields ...string) Answer {
	conn, err := dial(ctx, to, from)
	if err != nil {
		return Answer{}
	}
	defer conn.Close()
	answer, _ := Exchange(conn, path, fields...) // a failure shows as status 0
	return answer
}

// OpenHead is a request without its final blank line. Each of fields is like "Name: value".
func OpenHead(path string, fields ...string) string {
	return strings.Join(append([]string{"GET " + path + " HTTP/1.1", "Host: site.example"}, fields...), "\r\n") + "\r\n"
}

// Exchange makes one request on conn.
func Exchange(conn net.Conn, path string, fields ...string) (Answer, error) {
	_ = conn.SetDeadline(time.Now().Add(patience))
	if _, err := io.WriteString(conn, OpenHead(path, fields...)+"\r\n"); err != nil {
		return Answer{}, err
	}
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return Answer{}, err
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, longestReply))
	if err != nil {
		return Answer{}, err
	}
	return Answer{reply.StatusCode, reply.Header, body}, nil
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
	OnTime(ctx, len(calls), func(i int) time.Time { return start.Add(calls[i].Due) }, func(i int, _ time.Time) {
		call, begun := &calls[i], time.Now()
		call.Status = call.Caller.status(call.Path)
		call.Latency = time.Since(begun)
	})
	return context.Cause(ctx)
}

// OnTime starts n tasks in order, each when it is due, however the earlier ones fare. It starts none
// after ctx has ended, and returns when the last has.
func OnTime(ctx context.Context, n int, due func(i int) time.Time, task func(i int, due time.Time)) {
	var running sync.WaitGroup
	defer running.Wait()
	for i := 0; i < n && Sleep(ctx, time.Until(due(i))) == nil; i++ {
		running.Go(func() { task(i, due(i)) })
	}
}

// Sleep returns the cause if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(d):
		}
	}
	return context.Cause(ctx)
}
