package netedge

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"seawall/netedge/internal/socket"
	"seawall/netedge/internal/sys"
)

// withAndWithoutRing has one loop, so that its connections share their batches.
func withAndWithoutRing(t *testing.T, rules Rules, test func(*testing.T, *rig)) {
	for _, withoutRing := range []bool{false, true} {
		t.Run(fmt.Sprint("withoutRing=", withoutRing), func(t *testing.T) {
			test(t, newRig(t, Options{Loops: 1, withoutRing: withoutRing}, rules))
		})
	}
}

// filler fills its socket unnoticed, sends a last word, reports all that, and ends as its request says.
type filler struct {
	lines
	sent chan<- string
}

func (f filler) Serve(c *Conn) Next {
	next := Next(c.Buffered()[0] - '0')
	c.Discard(2)
	_ = unix.SetsockoptInt(int(c.stream.FD), unix.SOL_SOCKET, unix.SO_SNDBUF, 4096)
	filled := 0
	for n, errno := 0, unix.Errno(0); errno == 0; n, errno = sys.Send(int(c.stream.FD), make([]byte, 1<<16)) {
		filled += n
	}
	last := strings.Repeat("x", socket.PostSize)
	n, _ := c.Send([]byte(last))
	f.sent <- string(make([]byte, filled)) + last[:n]
	return next
}

func TestPostedBytesOutliveTheirRequestWhenTheSocketIsFull(t *testing.T) {
	sent := make(chan string, 1)
	withAndWithoutRing(t, Rules{Protocol: filler{sent: sent}, IdleTimeout: time.Second}, func(t *testing.T, r *rig) {
		for _, next := range []Next{KeepAlive, Close, Linger} {
			c := r.dial("127.0.1.1", fmt.Sprintf("%d\n", next))
			want := <-sent
			r.advance(2 * lingerSilence)
			if c.expect(want); next != KeepAlive {
				c.expectEnd()
			}
		}
	})
}

// mirror sends back what it reads, in pieces of changing sizes.
type mirror struct{ lines }

func (mirror) Scan([]byte, int) HeadState { return HeadWhole }

func (mirror) Serve(c *Conn) Next {
	_ = unix.SetsockoptInt(int(c.stream.FD), unix.SOL_SOCKET, unix.SO_SNDBUF, 32<<10)
	sizes := rand.New(rand.NewPCG(1, 2))
	var held []byte
	for buffer := make([]byte, 3*socket.PostSize); ; {
		var n int
		var err error
		if len(held) > 0 {
			n, err = c.SendParts([3][]byte{held[:len(held)/2], held[len(held)/2:]})
			held = held[n:]
		} else {
			n, err = c.Read(buffer[:1+sizes.IntN(len(buffer))>>sizes.IntN(8)])
			held = buffer[:n]
		}
		switch {
		case errors.Is(err, io.EOF):
			return Close
		case err != nil && !errors.Is(err, ErrAgain), n == 0 && c.Wait(0, Never) != nil, sizes.IntN(4) == 0 && c.Yield() != nil:
			return Abort
		}
	}
}

func TestBatchedReadsAndSendsKeepEveryStreamInOrder(t *testing.T) {
	withAndWithoutRing(t, Rules{Protocol: mirror{}}, func(t *testing.T, r *rig) {
		var clients sync.WaitGroup
		defer clients.Wait()
		for seed := range byte(2 * socket.EventsAtOnce) {
			conn, err := net.Dial("tcp", r.listener.Addr().String())
			must(t, err)
			c, source, text := newCaller(t, conn), rand.NewChaCha8([32]byte{seed}), make([]byte, 100<<10)
			_, _ = source.Read(text)
			clients.Go(func() {
				for rest, n := text, 0; len(rest) > 0 && err == nil; rest = rest[n:] {
					n, err = c.Write(rest[:min(len(rest), 1+int(source.Uint64()%(2*socket.AheadSize)))])
				}
				_ = c.CloseWrite()
			})
			clients.Go(func() {
				if got, err := io.ReadAll(c); err != nil || !bytes.Equal(got, text) {
					t.Errorf("client %d got %d bytes that are not its own: %v", seed, len(got), err)
				}
			})
		}
	})
}

// With more events than socket.EventsAtOnce, an earlier group may drain a socket through its owner's other one.
// What comes after that has an event of its own, but only for as long as it stays in the kernel.
func TestBytesThatFollowADrainedEventAreNotStranded(t *testing.T) {
	r := newRig(t, Options{Loops: 1}, Rules{})
	callers := []caller{r.dial("127.0.1.1", ""), r.dial("127.0.1.1", "")}
	l := r.loops[0]
	r.Visit(0, func() {
		for _, c := range callers {
			_, _ = c.Write([]byte("\n"))
		}
		var events []unix.EpollEvent
		for c := range l.clients {
			_, _ = unix.Poll([]unix.PollFd{{Fd: c.stream.FD, Events: unix.POLLIN}}, int(patience.Milliseconds()))
			events = append(events, unix.EpollEvent{Events: unix.EPOLLIN, Fd: c.stream.FD, Pad: int32(c.stream.Generation)})
		}
		l.dispatch(events)
		for _, c := range callers {
			_, _ = c.Write([]byte("\n"))
		}
		l.readAhead(events)
		l.act(events, 0)
		l.poller.KeepUnread()
	})
	for _, c := range callers {
		c.expect("127.0.1.1\n127.0.1.1\n")
	}
}

// pourer reports how much a client that does not read lets it send.
type pourer struct {
	lines
	sent chan<- int64
}

func (p pourer) Serve(c *Conn) Next {
	for c.Writable() {
		if _, err := c.Send(c.Scratch()); err != nil {
			break
		}
	}
	p.sent <- sys.Unacknowledged(int(c.stream.FD))
	return Abort
}

func TestKernelHoldsLittleForAStalledReader(t *testing.T) {
	const socketQueue = 64 << 10
	sent := make(chan int64, 1)
	newRig(t, Options{SocketQueue: socketQueue}, Rules{Protocol: pourer{sent: sent}}).dial("127.0.1.1", "\n")
	// A segment's worth more may be queued, and a window's worth in flight.
	if held := <-sent; held == 0 || held > 5*socketQueue {
		t.Errorf("the kernel holds %d bytes", held)
	}
}
