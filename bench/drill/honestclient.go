package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"time"

	"seawall/bench/internal/loopback"
)

const (
	receiptField = "X-Receipt"
	imageSize    = 4 << 10
	// A browser opens so many HTTP/1.1 connections, or HTTP/2 streams.
	browserConns, browserStreams = 6, 100
)

// honestBrowser speaks HTTP/2 in a secure scene, and otherwise HTTP/1.1.
type honestBrowser struct {
	scene     *scenery
	transport *http.Transport
	atOnce    int
}

// newBrowser takes a line to put under each connection, or nil.
func (s *scenery) newBrowser(at loopback.Client, atOnce int, line func(*net.TCPConn) net.Conn) *honestBrowser {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := at.Dial(ctx, s.port)
		switch {
		case err != nil:
			return nil, err
		case line != nil:
			return line(conn), nil
		}
		return conn, nil
	}
	transport := &http.Transport{
		DialContext: dial, TLSClientConfig: loopback.TLS(), ForceAttemptHTTP2: true, MaxConnsPerHost: browserConns, MaxIdleConnsPerHost: browserConns,
	}
	return &honestBrowser{s, transport, atOnce}
}

func (b *honestBrowser) close() { b.transport.CloseIdleConnections() }

// ask returns the body of a right reply to a request for size bytes.
func (b *honestBrowser) ask(ctx context.Context, size int, upload io.Reader, uploadSize int) (io.ReadCloser, error) {
	method, scheme := http.MethodGet, "http"
	if upload != nil {
		method = http.MethodPost
	}
	if b.scene.secure {
		scheme = "https"
	}
	request, err := http.NewRequestWithContext(ctx, method, fmt.Sprintf("%s://site.example/%d", scheme, size), upload)
	if err != nil {
		return nil, err
	}
	request.ContentLength = int64(uploadSize)
	reply, err := b.transport.RoundTrip(request)
	switch {
	case err != nil:
		return nil, err
	case reply.StatusCode != http.StatusOK:
		_, _ = io.Copy(io.Discard, reply.Body) // which keeps the connection
		return nil, cmp.Or(reply.Body.Close(), error(statusError(reply.StatusCode)))
	case reply.Header.Get(receiptField) != fmt.Sprint(b.scene.token, uploadSize) || reply.ContentLength != int64(size):
		return nil, errors.Join(errWrongReply, reply.Body.Close())
	}
	return reply.Body, nil
}

func (b *honestBrowser) exchange(ctx context.Context, size int, upload io.Reader, uploadSize int) error {
	body, err := b.ask(ctx, size, upload, uploadSize)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(io.Discard, body)
	return err
}

func (b *honestBrowser) loadPage(ctx context.Context, images int) {
	b.scene.count(b.exchange(ctx, pageSize, nil, 0))
	together(b.atOnce, func(first int) {
		for i := first; i < images; i += b.atOnce {
			b.scene.count(b.exchange(ctx, imageSize, nil, 0))
		}
	})
}

// upload sends at so many bytes a second, or with zero as fast as it can.
func (b *honestBrowser) upload(ctx context.Context, size, perSecond int) {
	body := io.LimitReader(rand.NewChaCha8([32]byte{}), int64(size))
	if perSecond > 0 {
		body = &pacedReader{from: body, perSecond: perSecond}
	}
	b.scene.count(b.exchange(ctx, pageSize, body, size))
}

func together(n int, work func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { work(i) })
	}
	all.Wait()
}

// pacedReader gives a quarter of a second's bytes at a time.
type pacedReader struct {
	from      io.Reader
	perSecond int
	due       time.Time
}

func (r *pacedReader) Read(p []byte) (int, error) {
	if r.due.IsZero() {
		r.due = time.Now()
	}
	time.Sleep(time.Until(r.due))
	n, err := r.from.Read(p[:min(len(p), r.perSecond/4)])
	r.due = r.due.Add(time.Duration(n) * time.Second / time.Duration(r.perSecond))
	return n, err
}

// lossyLine moves a segment at a time. It loses one in twenty, and then waits as TCP does before it sends again.
type lossyLine struct{ net.Conn }

const segmentSize = 1400

func resend() {
	const firstWait, longestWait = 200 * time.Millisecond, 3200 * time.Millisecond
	// Losses come in runs, as in a tunnel.
	for wait, odds := firstWait, 20; wait <= longestWait && rand.N(odds) == 0; wait, odds = 2*wait, 2 {
		time.Sleep(wait)
	}
}

func (l lossyLine) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p[:min(len(p), segmentSize)])
	resend()
	return n, err
}

func (l lossyLine) Write(p []byte) (sent int, err error) {
	for sent < len(p) && err == nil {
		resend()
		var n int
		n, err = l.Conn.Write(p[sent:min(len(p), sent+segmentSize)])
		sent += n
	}
	return sent, err
}
