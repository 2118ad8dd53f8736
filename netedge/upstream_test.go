package netedge

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"seawall/netedge/internal/resolve"
)

// connector answers a line with the port of an upstream connection, which it then pools. "new" asks for an unused one.
type connector struct {
	lines
	upstream *Upstream
}

func (p connector) Serve(c *Conn) Next {
	maxIdle := time.Hour
	if bytes.HasPrefix(c.Buffered(), []byte("new")) {
		maxIdle = 0
	}
	c.Discard(len(c.Buffered()))
	s, _, err := c.Connect(p.upstream, maxIdle, Never)
	answer := fmt.Sprint(err)
	if err == nil {
		if name, err := unix.Getpeername(int(s.stream.FD)); err == nil {
			answer = fmt.Sprint(name.(*unix.SockaddrInet4).Port)
		}
		s.Release()
	}
	_, _ = c.Send([]byte(answer + "\n"))
	return KeepAlive
}

// connectTo returns a client whose lines make connections to the servers.
func (r *rig) connectTo(servers ...string) (caller, *Upstream) {
	upstream := r.Upstream(UpstreamOptions{Servers: servers})
	r.listener.SetRules(Rules{Protocol: connector{upstream: upstream}, IPv6Prefix: 64})
	return r.dial("127.0.0.2", ""), upstream
}

func (c caller) reaches(line string, server netip.AddrPort) {
	c.t.Helper()
	c.send(line + "\n")
	c.expect(fmt.Sprintln(server.Port()))
}

// openPort leaves its callers in the backlog.
func openPort(t *testing.T) (netip.AddrPort, net.Listener) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return netip.MustParseAddrPort(listener.Addr().String()), listener
}

func TestNameIsFollowedToItsNewAddress(t *testing.T) {
	blue, _ := openPort(t)
	green, greenListener := openPort(t)
	var current atomic.Pointer[netip.AddrPort]
	current.Store(&blue)
	r := newRig(t, Options{Loops: 1}, Rules{})
	var nameServer sync.Mutex
	r.lookUp = func(context.Context, string) ([]netip.AddrPort, error) {
		nameServer.Lock()
		defer nameServer.Unlock()
		return []netip.AddrPort{*current.Load()}, nil
	}
	client, upstream := r.connectTo("app.example:80")
	client.reaches("any", blue)

	// Under steady traffic, which never needs a new connection, and does not wait for the look-up.
	current.Store(&green)
	r.advance(resolve.Every + time.Second)
	nameServer.Lock()
	client.reaches("any", blue)
	nameServer.Unlock()
	for deadline := time.Now().Add(patience); upstream.servers[0].name.Result().Addrs[0] != green; r.Census() {
		if time.Now().After(deadline) {
			t.Fatal("the name was not looked up again")
		}
	}
	client.reaches("any", green)

	// After a quiet hour, not even the first request goes to the old address.
	current.Store(&blue)
	r.advance(time.Hour)
	client.reaches("any", blue)

	// Nor does the next one after a failure.
	current.Store(&green)
	r.advance(time.Hour)
	client.reaches("any", green)
	greenListener.Close()
	client.send("new\n")
	client.expect(unix.ECONNREFUSED.Error() + "\n")
	current.Store(&blue)
	r.advance(2 * time.Second)
	client.reaches("new", blue)
}

func TestRequestsAreSpreadOverTheAddressesOfAName(t *testing.T) {
	var addrs []netip.AddrPort
	var listeners []net.Listener
	for range 3 {
		addr, listener := openPort(t)
		addrs, listeners = append(addrs, addr), append(listeners, listener)
	}
	r := newRig(t, Options{Loops: 1}, Rules{})
	r.lookUp = func(context.Context, string) ([]netip.AddrPort, error) { return addrs, nil }
	client, upstream := r.connectTo("app.example:80")
	for i := range 90 {
		client.reaches("any", addrs[(i+1)%3])
	}
	r.Visit(0, func() {
		if idle := len(upstream.servers[0].pools[0].idle); idle != len(addrs) {
			t.Errorf("%d connections were made", idle)
		}
	})

	listeners[1].Close()
	client.reaches("new", addrs[2])
	for range 5 {
		client.reaches("new", addrs[2])
		client.reaches("new", addrs[0])
	}
}

func TestServersThatNobodyUsesAreForgotten(t *testing.T) {
	r := newRig(t, Options{Loops: 1}, Rules{})
	inUse := UpstreamOptions{Servers: []string{"unix:kept"}}
	kept := r.Upstream(inUse)
	r.Upstream(UpstreamOptions{Servers: []string{"unix:removed"}})
	runtime.GC()
	if again := r.Upstream(inUse); again.servers[0] != kept.servers[0] || len(r.servers) != 1 {
		t.Errorf("%d servers are known, want only the one in use", len(r.servers))
	}
}
