package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
)

// flood is what goes on beside a bystander.
type flood struct {
	name, title string
	key         proxy.Key
	// hellos, if set, come at twice the rate that the best proxy can answer.
	hellos    *load.Work
	downloads int
}

func floods() []flood {
	return []flood{
		{name: "none", title: "None", key: proxy.ECDSA},
		{name: "full", title: "Full handshakes", key: proxy.ECDSA, hellos: &load.Work{}},
		{name: "rsa", title: "Full handshakes, RSA", key: proxy.RSA, hellos: &load.Work{}},
		{name: "pq", title: "Full handshakes, post-quantum", key: proxy.ECDSA, hellos: &load.Work{PostQuantum: true}},
		{name: "resumed", title: "Resumed handshakes", key: proxy.ECDSA, hellos: &load.Work{Resume: true}},
		{name: "resumed-pq", title: "Resumed handshakes, post-quantum", key: proxy.ECDSA, hellos: &load.Work{Resume: true, PostQuantum: true}},
		{name: "downloads", title: "Slow downloads", key: proxy.ECDSA, downloads: 200},
	}
}

func (f flood) work() (work load.Work) {
	if f.hellos != nil {
		work = *f.hellos
	}
	work.Path, work.Connections, work.Secure = "/", 32, true
	return work
}

const (
	// helloPatience, times the rate, is how many connections a flood holds. mostBots keeps that within the limit of open files.
	helloPatience = 1500 * time.Millisecond
	mostBots      = 8000

	pieceSize, piecePause = 16 << 10, time.Second / 16
)

// sendHellos sends each from a new address, however the earlier ones fare. It returns how many left, and how many were answered.
func (o *onlooker) sendHellos(ctx context.Context, perSecond float64, d time.Duration) (sent, answered int64) {
	start, first, total := time.Now(), o.bots, int(perSecond*d.Seconds())
	o.bots += total
	var open, left, greeted atomic.Int64
	load.OnTime(ctx, total, func(i int) time.Time { return start.Add(d * time.Duration(i) / time.Duration(total)) }, func(i int, _ time.Time) {
		defer open.Add(-1)
		if open.Add(1) > mostBots || time.Since(start) > d {
			return
		}
		left.Add(1)
		if load.Greet(ctx, o.server.Port, loopback.Scattered(0, first+i), o.hello, helloPatience) == nil && time.Since(start) <= d {
			greeted.Add(1)
		}
	})
	return left.Load(), greeted.Load()
}

// download has each reader take large replies at 256 KiB a second. They begin over the first second.
// A proxy that drops them or starves them fails, as its bystander would have it too easy.
func (o *onlooker) download(ctx context.Context, readers int, d time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	var running errgroup.Group
	for i := range readers {
		running.Go(func() error {
			_ = load.Sleep(ctx, time.Second*time.Duration(i)/time.Duration(readers))
			if pieces, err := o.readSlowly(ctx, i); pieces < int((d-time.Second)/piecePause/2) || ctx.Err() == nil {
				return errors.Join(fmt.Errorf("a slow reader got only %d KiB", pieces*pieceSize>>10), err)
			}
			return nil
		})
	}
	return running.Wait()
}

func (o *onlooker) readSlowly(ctx context.Context, index int) (pieces int, _ error) {
	raw, err := loopback.Client{Group: 5, Index: index, Window: 4 * pieceSize}.Dial(ctx, o.server.Port)
	if err != nil {
		return 0, err
	}
	defer loopback.Reset(raw)
	defer context.AfterFunc(ctx, func() { loopback.Reset(raw) })()
	conn, buffer := tls.Client(raw, loopback.TLS()), make([]byte, pieceSize)
	for ; load.Sleep(ctx, piecePause) == nil; pieces++ {
		if pieces%(largeReply/pieceSize) == 0 {
			_, _ = io.WriteString(conn, load.OpenHead("/large")+"\r\n") // a failure shows in the read
		}
		if _, err := io.ReadFull(conn, buffer); err != nil {
			return pieces, err
		}
	}
	return pieces, nil
}
