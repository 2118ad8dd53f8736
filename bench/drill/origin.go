package drill

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"seawall/bench/internal/loopback"
)

// Workers is the number of requests that the origin works on at once.
const Workers = 8

// PagePath is the cheap request. All others are costly.
const PagePath = "/page"

const (
	workerTimeout = 30 * time.Second
	pageCost      = 5 * time.Millisecond
	searchCost    = 100 * time.Millisecond
	costPerMiB    = 100 * time.Millisecond // of a request's body

	searchPath   = "/search"
	blamePrefix  = "/repo/blame/"
	uploadPath   = "/upload"
	downloadPath = "/download"

	pageSize     = 1 << 10
	downloadSize = 512 << 10
	// A longer request loses its connection.
	largestRequest = 4 * MaxBody
	// Loopback's own send buffers run to megabytes, and would swallow a whole
	// download that on a network keeps its worker waiting.
	sendBuffer = 64 << 10
)

// origin behaves like a synchronous application server: a request holds one of
// a few workers from its first byte until its reply is written, and the others
// wait in order of arrival. An idle connection holds none.
type origin struct {
	port   *loopback.Port
	stop   func()
	token  string
	filler []byte
	idle   chan []byte // a read buffer for each free worker
	work   workClock
	broken atomic.Bool
}

// workClock sums the time for which workers are held, unfinished requests included.
type workClock struct {
	mu    sync.Mutex
	held  int
	since time.Time
	total time.Duration
}

// add changes the number of workers that are held, and returns the sum so far.
func (c *workClock) add(workers int) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.total += time.Duration(c.held) * now.Sub(c.since)
	c.held, c.since = c.held+workers, now
	return c.total
}

// startOrigin serves until ctx ends. Past maxConns, new connections wait in the kernel's backlog.
func startOrigin(ctx context.Context, maxConns int) (o *origin, err error) {
	o = &origin{token: rand.Text(), filler: bytes.Repeat([]byte("."), downloadSize), idle: make(chan []byte, Workers)}
	for range Workers {
		o.idle <- make([]byte, 128<<10)
	}
	o.port, o.stop, err = loopback.Accept(ctx, maxConns, o.serveConn)
	if err != nil {
		return nil, fmt.Errorf("start the sample origin: %w", err)
	}
	return o, nil
}

func (o *origin) serveConn(ctx context.Context, conn *net.TCPConn) {
	defer context.AfterFunc(ctx, func() { loopback.Reset(conn) })()
	_ = conn.SetWriteBuffer(sendBuffer)
	limited := &io.LimitedReader{R: conn}
	in := bufio.NewReaderSize(limited, 1024)
	for again := true; again; {
		limited.N = largestRequest
		_ = conn.SetDeadline(time.Time{})
		if _, err := in.Peek(1); err != nil {
			return
		}
		buffer := <-o.idle
		o.work.add(1)
		_ = conn.SetDeadline(time.Now().Add(workerTimeout))
		again = o.serve(ctx, conn, in, buffer)
		o.work.add(-1)
		o.idle <- buffer
	}
}

// serve answers one request and reports whether another may follow.
func (o *origin) serve(ctx context.Context, conn net.Conn, in *bufio.Reader, buffer []byte) bool {
	request, err := http.ReadRequest(in)
	if err != nil {
		return false
	}
	if request.URL.Path == echoPath {
		return o.serveEcho(conn, request)
	}
	received := 0
	for err == nil {
		var n int
		n, err = request.Body.Read(buffer)
		received += n
	}
	if !errors.Is(err, io.EOF) || !sleep(ctx, cost(request.URL.Path, received)) {
		return false
	}
	size := pageSize
	if request.URL.Path == downloadPath {
		size = downloadSize
	}
	stamp := o.stamp(request.RequestURI)
	head := fmt.Appendf(buffer[:0], "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s",
		len(stamp)+size, stamp)
	return o.send(conn, net.Buffers{head, o.filler[:size]}) && !request.Close
}

// send reports whether the whole reply went out.
func (o *origin) send(conn net.Conn, reply net.Buffers) bool {
	broken := o.broken.Load()
	if last := len(reply) - 1; broken {
		reply[last] = reply[last][:len(reply[last])/2]
	}
	_, err := reply.WriteTo(conn)
	return err == nil && !broken
}

// stamp starts each reply, and ties it to this origin and to its request.
func (o *origin) stamp(target string) string { return o.token + " " + target + "\n" }

// page is the one right body for a page or a search.
func (o *origin) page(target string) string { return o.stamp(target) + string(o.filler[:pageSize]) }

func cost(path string, bodySize int) time.Duration {
	switch {
	case path == searchPath, strings.HasPrefix(path, blamePrefix):
		return searchCost
	case bodySize > 0:
		return costPerMiB * time.Duration(bodySize) / (1 << 20)
	default:
		return pageCost
	}
}
