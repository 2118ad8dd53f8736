package store

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"seawall/bench/internal/loopback"
)

// Relay stands before a server, and can lose replies to commands that the server has run.
type Relay struct {
	port    *loopback.Port
	stop    context.CancelFunc
	running sync.WaitGroup

	oneIn, replies, lost atomic.Int64
}

// StartRelay loses nothing until it is told to.
func (r *Redis) StartRelay(ctx context.Context) (*Relay, error) {
	port, listener, err := loopback.Listen()
	if err != nil {
		return nil, err
	}
	relay := &Relay{port: port}
	ctx, relay.stop = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	relay.running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			relay.running.Go(func() { relay.carry(ctx, near, r.port) })
		}
	})
	return relay, nil
}

func (r *Relay) carry(ctx context.Context, near net.Conn, to *loopback.Port) {
	defer near.Close()
	far, err := loopback.Client{}.Dial(ctx, to)
	if err != nil {
		return
	}
	defer far.Close()
	defer context.AfterFunc(ctx, func() { _ = far.Close() })()
	r.running.Go(func() {
		_, _ = io.Copy(far, near)
		_ = far.Close()
	})
	for buffer := make([]byte, 32<<10); ; {
		n, err := far.Read(buffer)
		if err != nil {
			return
		}
		if oneIn := r.oneIn.Load(); oneIn > 0 && r.replies.Add(1)%oneIn == 0 {
			r.lost.Add(1)
			return
		}
		if _, err := near.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// Lose has one in so many replies lost, each with its connection. 0 ends that.
func (r *Relay) Lose(oneIn int) { r.oneIn.Store(int64(oneIn)) }

// Lost counts the replies that were lost.
func (r *Relay) Lost() int { return int(r.lost.Load()) }

// URL is for --redis.
func (r *Relay) URL() string { return "redis://" + r.port.Addr().String() }

// Close ends the relay and its connections.
func (r *Relay) Close() {
	r.stop()
	r.running.Wait()
	_ = r.port.Close()
}
