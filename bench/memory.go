package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
)

const (
	heldConns = 9000
	// nginx closes idle connections once 15/16 of its slots are taken, and
	// HAProxy wants two descriptors for each: this suits both under 20,000.
	heldSlots = 9700
	settle    = 3 * time.Second
)

// connState is a state whose memory is measured. enter brings a new connection into it.
type connState struct {
	title string
	tls   proxy.Key
	// protocols are those that a TLS client offers.
	protocols []string
	enter     func(net.Conn) error
}

func (l *lab) memory(ctx context.Context, origin *loopback.Port) (err error) {
	conns := l.scaled(heldConns)
	t := newTable(l.out, "Memory", fmt.Sprintf("Growth of a new process with %s connections, each from an address of its own.", count(conns)),
		"Connections", "Proxy", "Resident, idle", "Before", "After", "Bytes each", "Bytes each, without shared tables")
	ask := func(conn net.Conn) error { return exchange(conn, http.StatusOK) }
	for _, h := range []connState{
		{"Unfinished heads", 0, nil, func(conn net.Conn) error {
			_, err := io.WriteString(conn, load.OpenHead("/", usualFields...))
			return err
		}},
		{"Idle keep-alives", 0, nil, ask},
		{"Idle TLS connections", proxy.ECDSA, nil, ask},
		{"Idle HTTP/2 connections", proxy.ECDSA, []string{"h2"}, askInFrames},
	} {
		for _, c := range l.contenders {
			err = errors.Join(err, named(h.title+", "+c.Name, l.measureConns(ctx, t, c, origin, h, conns)))
		}
	}
	return err
}

func (l *lab) measureConns(ctx context.Context, t table, c proxy.Contender, origin *loopback.Port, h connState, conns int) error {
	settings := row{}.defended()
	settings.TLS, settings.MaxConns = h.tls, heldSlots
	settings.HeaderTimeout, settings.StallTimeout, settings.IdleTimeout = 10*time.Minute, 10*time.Minute, 10*time.Minute
	s, err := l.startProxy(ctx, c, origin, settings)
	if err != nil {
		return err
	}
	defer s.Close()
	before, err := s.settledMemory(ctx)
	if err != nil {
		return err
	}
	held := make([]*net.TCPConn, conns)
	for i := range held {
		if held[i], err = (loopback.Client{Group: 1, Index: i}).Dial(ctx, s.Port); err != nil {
			return fmt.Errorf("connection %d: %w", i+1, err)
		}
		defer loopback.Reset(held[i])
		if err := h.enter(s.speak(held[i], h.protocols...)); err != nil {
			return fmt.Errorf("connection %d: %w", i+1, err)
		}
	}
	after, err := s.settledMemory(ctx)
	if err != nil {
		return err
	}
	for i, conn := range held {
		if !loopback.Established(conn) {
			return fmt.Errorf("the proxy did not keep connection %d of %d", i+1, conns)
		}
	}
	t.row(h.title, c.Name, mebibytes(before.Resident), mebibytes(before.Total), mebibytes(after.Total),
		count((after.Total-before.Total)/int64(conns)), count((after.Private-before.Private)/int64(conns)))
	return nil
}

// askInFrames makes one request in HTTP/2. The client lasts until conn is closed.
func askInFrames(conn net.Conn) error {
	transport := &http.Transport{ForceAttemptHTTP2: true, DialTLSContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}
	client, err := transport.NewClientConn(context.Background(), "https", "site.example:443")
	if err != nil {
		return err
	}
	reply, err := client.RoundTrip(&http.Request{URL: &url.URL{Scheme: "https", Host: "site.example", Path: "/"}, Header: http.Header{}})
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if _, err = io.Copy(io.Discard, reply.Body); err == nil && (reply.StatusCode != http.StatusOK || reply.ProtoMajor != 2) {
		return fmt.Errorf("got status %d in %s", reply.StatusCode, reply.Proto)
	}
	return err
}

// settledMemory first has a request answered, which shows that every earlier
// connection has left the kernel's backlog for the proxy.
func (s server) settledMemory(ctx context.Context) (child.Memory, error) {
	if err := s.expect(ctx, http.StatusOK); err != nil {
		return child.Memory{}, err
	}
	time.Sleep(settle)
	return s.Memory()
}
