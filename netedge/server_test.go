package netedge

import (
	"errors"
	"testing"
	"time"
	"unsafe"
)

func TestUpstreamsThatShareAServerKeepTheirOwnVerdicts(t *testing.T) {
	shared, _ := openPort(t)
	other, _ := openPort(t)
	r := newRig(t, Options{Loops: 1}, Rules{})
	client, upstream := r.connectTo(shared.String(), other.String())
	upstream.SetHealth(0, errors.New("status 500"))
	r.Upstream(UpstreamOptions{Servers: []string{shared.String()}}).SetHealth(0, nil)
	for range 4 {
		client.reaches("new", other)
	}
}

func TestIdleUpstreamConnectionsRetireOldestFirst(t *testing.T) {
	address, listener := openPort(t)
	r := newRig(t, Options{Loops: 1}, Rules{})
	client, _ := r.connectTo(address.String())
	var far []caller
	for range 2 {
		client.reaches("new", address)
		conn, err := listener.Accept()
		must(t, err)
		far = append(far, newCaller(t, conn))
		r.advance(pooledFor - time.Second)
	}
	far[0].expectEnd()
	r.Visit(0, func() {
		if r.loops[0].pools[0].oldest() == nil {
			t.Error("the newer connection retired early")
		}
	})
	r.advance(time.Second)
	far[1].expectEnd()
}

func TestAWaitingConnectionIsSmall(t *testing.T) {
	if size := unsafe.Sizeof(Conn{}); size > 464 {
		t.Errorf("a Conn takes %d bytes", size)
	}
}
