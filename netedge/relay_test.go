package netedge

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// relayed returns a rig that relays to a port of the test's, and a function that connects through it.
func relayed(t *testing.T, rules Rules, relay TCPRelay, proxyVersion int) (*rig, func() (near, far caller)) {
	origin, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { origin.Close() })
	r := newRig(t, Options{}, rules)
	relay.Upstream = r.Upstream(UpstreamOptions{Servers: []string{origin.Addr().String()}, SendProxyProtocol: proxyVersion})
	rules.Protocol = &relay
	r.listener.SetRules(rules)
	return r, func() (near, far caller) {
		near = r.dial("127.0.0.2", "")
		conn, err := origin.Accept()
		must(t, err)
		return near, newCaller(t, conn)
	}
}

func TestRelayLetsTheServerSpeakFirstAndPassesHalfClose(t *testing.T) {
	r, connect := relayed(t, Rules{ConnsPerIP: 1, HeaderTimeout: time.Second, StreamIdleTimeout: time.Hour}, TCPRelay{}, 0)
	near, far := connect()
	far.send("220 hello\n")
	near.expect("220 hello\n")
	r.dial("127.0.0.2", "").expectEnd()
	r.advance(59 * time.Minute)
	near.send("QUIT\n")
	must(t, near.CloseWrite())
	far.expect("QUIT\n").expectEnd()
	r.advance(time.Minute)
	far.send("bye\n")
	far.Close()
	near.expect("bye\n").expectEnd()
	r.Census()

	near, far = connect()
	r.advance(time.Hour)
	near.expectEnd()
	far.expectEnd()
}

func TestRelayCarriesBulkBothWays(t *testing.T) {
	_, connect := relayed(t, Rules{}, TCPRelay{}, 0)
	near, far := connect()
	data := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	go func() {
		_, _ = near.Write(data)
		_ = near.CloseWrite()
	}()
	go func() {
		_, _ = io.Copy(far.TCPConn, far.TCPConn)
		far.Close()
	}()
	if echoed, err := io.ReadAll(near); err != nil || !bytes.Equal(echoed, data) {
		t.Fatalf("%d bytes came back, %v", len(echoed), err)
	}
}

func TestRelayStepsOverUrgentData(t *testing.T) {
	_, connect := relayed(t, Rules{}, TCPRelay{}, 0)
	near, far := connect()
	raw, err := near.SyscallConn()
	must(t, err)
	for _, before := range []string{"a", string(make([]byte, 256<<10))} {
		near.send(before)
		must(t, raw.Write(func(fd uintptr) bool { return unix.Send(int(fd), []byte("!"), unix.MSG_OOB) == nil }))
		near.send("after")
		far.expect(before + "after")
	}
}

func TestRelayPassesOnAReset(t *testing.T) {
	_, connect := relayed(t, Rules{}, TCPRelay{}, 0)
	near, far := connect()
	far.send("x")
	near.expect("x")
	must(t, far.SetLinger(0))
	far.Close()
	if _, err := io.ReadAll(near); err == nil {
		t.Error("a reset arrived as an orderly end")
	}
}

func TestRelayDeadlinesThatAreSet(t *testing.T) {
	r, connect := relayed(t, Rules{}, TCPRelay{FirstByteTimeout: 10 * time.Second}, 0)
	silent, _ := connect()
	near, far := connect()
	near.send("a")
	r.advance(10 * time.Second)
	silent.expectEnd()
	near.send("b")
	far.expect("ab")

	r, connect = relayed(t, Rules{MinRate: 256, MinRateGrace: 5 * time.Second}, TCPRelay{}, 0)
	near, _ = connect()
	near.send("a")
	r.advance(5 * time.Second)
	near.expectEnd()
}

func TestRelayIntroducesItsClient(t *testing.T) {
	r, connect := relayed(t, Rules{}, TCPRelay{}, 1)
	near, far := connect()
	near.send("data")
	far.expect(fmt.Sprintf("PROXY TCP4 127.0.0.2 127.0.0.1 %d %d\r\ndata", near.LocalAddr().(*net.TCPAddr).Port, r.listener.Addr().Port()))
}
