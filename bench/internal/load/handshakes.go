package load

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall/bench/internal/loopback"
	"seawall/bench/internal/stats"
)

// Handshakes is the Tool that makes each request on a new TLS connection. wrk would always resume its sessions.
// A refusal is an error, and so is another kind of handshake than the work names.
func Handshakes(ctx context.Context, to *loopback.Port, work Work, d time.Duration, _ string) (Report, error) {
	config, err := work.clientTLS(ctx, to)
	if err != nil {
		return Report{}, err
	}
	return repeat(ctx, work.Connections, d, func(ctx context.Context) error {
		state, err := Visit(ctx, to, loopback.Client{}, config, work.Path)
		if err == nil && (state.DidResume != work.Resume || state.CurveID != config.CurvePreferences[0]) {
			return fmt.Errorf("a handshake used %v, and resumed: %v", state.CurveID, state.DidResume)
		}
		return err
	})
}

// Hellos is the Tool that has the server compute a handshake, and leaves at its first byte. That costs the client next to nothing.
func Hellos(ctx context.Context, to *loopback.Port, work Work, d time.Duration, _ string) (Report, error) {
	hello, err := work.Hello(ctx, to)
	if err != nil {
		return Report{}, err
	}
	var clients atomic.Int64
	return repeat(ctx, work.Connections, d, func(ctx context.Context) error {
		return Greet(ctx, to, loopback.Scattered(0, int(clients.Add(1))), hello, patience)
	})
}

// TLS is that of a new client. With PostQuantum it offers both key shares, as browsers do.
func (w Work) TLS() *tls.Config {
	config := loopback.TLS()
	if w.PostQuantum {
		config.CurvePreferences = []tls.CurveID{tls.X25519MLKEM768, tls.X25519}
	}
	config.ClientSessionCache = forgetful{}
	if w.Resume {
		config.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	}
	return config
}

// forgetful has a client ask for tickets, as browsers do, and keeps none. Otherwise only OpenSSL would do the work of sending them.
type forgetful struct{}

func (forgetful) Get(string) (*tls.ClientSessionState, bool) { return nil, false }
func (forgetful) Put(string, *tls.ClientSessionState)        {}

// clientTLS holds a ticket of the server's, if the work resumes.
func (w Work) clientTLS(ctx context.Context, to *loopback.Port) (_ *tls.Config, err error) {
	config := w.TLS()
	if w.Resume {
		_, err = Visit(ctx, to, loopback.Client{}, config, w.Path)
	}
	return config, err
}

// Hello returns the first message of the work's handshakes.
func (w Work) Hello(ctx context.Context, to *loopback.Port) ([]byte, error) {
	config, err := w.clientTLS(ctx, to)
	return loopback.Hello(config), err
}

// repeat has each of the clients do its task again and again for d.
func repeat(ctx context.Context, clients int, d time.Duration, task func(context.Context) error) (Report, error) {
	var mu sync.Mutex
	var latencies []time.Duration
	running, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for range clients {
		running.Go(func() error {
			for begun := start; begun.Sub(start) < d; begun = time.Now() {
				if err := task(ctx); err != nil {
					return err
				}
				mu.Lock()
				latencies = append(latencies, time.Since(begun))
				mu.Unlock()
			}
			return nil
		})
	}
	err := running.Wait()
	return Report{Requests: len(latencies), PerSecond: float64(len(latencies)) / time.Since(start).Seconds(), P99: time.Duration(stats.Quantile(latencies, 0.99))}, err
}

// Visit makes one request on a new TLS connection.
func Visit(ctx context.Context, to *loopback.Port, from loopback.Client, config *tls.Config, path string) (tls.ConnectionState, error) {
	raw, err := dial(ctx, to, from)
	if err != nil {
		return tls.ConnectionState{}, err
	}
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn := tls.Client(raw, config)
	defer conn.Close()
	answer, err := Exchange(conn, path)
	if answer.Status >= http.StatusBadRequest {
		err = fmt.Errorf("a request got status %d", answer.Status)
	}
	return conn.ConnectionState(), err
}

// Greet sends a hello, and resets the connection once the server's handshake begins or its patience ends.
func Greet(ctx context.Context, to *loopback.Port, from loopback.Client, hello []byte, patience time.Duration) error {
	deadline := time.Now().Add(patience)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	conn, err := from.Dial(ctx, to)
	if err != nil {
		return err
	}
	defer loopback.Reset(conn)
	_ = conn.SetDeadline(deadline)
	if _, err := conn.Write(hello); err != nil {
		return err
	}
	const handshakeRecord = 22
	var first [1]byte
	if _, err = conn.Read(first[:]); err == nil && first[0] != handshakeRecord {
		return errors.New("the server refused a hello")
	}
	return err
}
