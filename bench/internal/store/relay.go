package store

import (
	"context"
	"io"
	"net"
	"sync/atomic"

	"seawall/bench/internal/loopback"
)

// relayConns is far more than the nodes of a cluster open.
const relayConns = 10_000

// Relay stands before a server, and can lose replies to commands that the server has run.
type Relay struct {
	// Close ends the relay and its connections.
	Close        func()
	port, server *loopback.Port

	oneIn, replies, lost atomic.Int64
}

// StartRelay loses nothing until it is told to.
func (r *Redis) StartRelay(ctx context.Context) (relay *Relay, err error) {
	relay = &Relay{server: r.port}
	relay.port, relay.Close, err = loopback.Accept(ctx, relayConns, relay.carry)
	return relay, err
}

func (r *Relay) carry(ctx context.Context, near *net.TCPConn) {
	far, err := loopback.Client{}.Dial(ctx, r.server)
	if err != nil {
		return
	}
	defer far.Close()
	defer context.AfterFunc(ctx, func() { _ = far.Close() })()
	go func() { // ends when near is closed
		_, _ = io.Copy(far, near)
		_ = far.Close()
	}()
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
