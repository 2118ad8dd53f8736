package l7_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"seawall/netedge"
)

func TestHeaderDeadline(t *testing.T) {
	s := newSite(t, serve(t, echo))
	unused, trickling, kept := s.dial(), s.dial(), s.dial()
	kept.ask(post("x")+"\r\n").is(t, 200)
	for _, c := range "GET / HTT" {
		trickling.send(string(c))
		s.advance(time.Second)
	}
	if census := s.edge.Census(); census.Heads != 2 {
		t.Fatalf("before the deadline: %+v", census)
	}
	s.advance(time.Second)
	trickling.reply().is(t, 408, `"reason":"slow_header"`)
	unused.expectEnd()
	if refused := s.edge.Census().Refused; len(refused) != 1 || refused["slow_header"] != 1 {
		t.Errorf("refusals %v; an unused connection is none", refused)
	}

	s.advance(45 * time.Second)
	kept.send("GET / HTTP/1.1\r\n")
	s.advance(9 * time.Second)
	kept.ask("Host: a\r\n\r\n").is(t, 200)
	s.advance(time.Minute)
	kept.expectEnd()
}

func TestHeaderDeadlineStartsAfterTheProxyHeader(t *testing.T) {
	s := newSite(t, serve(t, echo), trustLoopback, func(s *setup) {
		s.rules.ProxyProtocol, s.rules.HeaderTimeout, s.ClientIPHeader = true, time.Second, ""
	})
	prompt, slow := s.dial(), s.dial()
	prompt.send("PROXY TCP4 203.0.113.7 192.0.2.1 50000 80\r\n")
	slow.send("PROXY TCP4 203.0.113.8 192.0.2.1 50000 80\r\n")
	s.advance(2 * time.Second)
	if got := prompt.ask(get).is(t, 200).Header.Get("X-Client"); got != "203.0.113.7" {
		t.Errorf("the client is %s", got)
	}
	slow.send("GET /")
	s.advance(time.Second)
	slow.reply().is(t, 408)
}

func TestUploadIsJudgedByItsProgress(t *testing.T) {
	// Each step sends some bytes and then lets time pass.
	type step struct {
		bytes int
		pause time.Duration
	}
	repeat := func(n int, steps ...step) (all []step) {
		for range n {
			all = append(all, steps...)
		}
		return all
	}
	steady := repeat(5, step{2 << 10, time.Second})
	for name, c := range map[string]struct {
		steps []step
		want  int
	}{
		"2 KiB/s with 10 s stalls":      {repeat(8, append(steady, step{0, 10 * time.Second})...), 200},
		"just above the floor":          {repeat(100, step{260, time.Second}), 200},
		"half the floor":                {repeat(29, step{128, time.Second}), 408},
		"a burst buys no long silence":  {[]step{{20 << 10, 15 * time.Second}}, 408},
		"a stall within the grace":      {[]step{{1, 14 * time.Second}}, 200},
		"stalls that nothing makes up":  {repeat(2, step{1, 8 * time.Second}), 408},
		"nothing at all after the head": {[]step{{0, 15 * time.Second}}, 408},
	} {
		for mode, change := range bodyModes {
			t.Run(name+"/"+mode, func(t *testing.T) {
				s := newSite(t, serve(t, echo), change)
				client, total := s.dial(), 1
				for _, step := range c.steps {
					total += step.bytes
				}
				client.send(postHead(total, "Expect: 100-continue\r\n"))
				client.head()
				for _, step := range c.steps {
					client.send(strings.Repeat("x", step.bytes))
					s.advance(step.pause)
				}
				if c.want == 200 {
					client.send("x")
				}
				client.reply().is(t, c.want)
			})
		}
	}
}

func TestTimeAtTheUpstreamIsNotTheClients(t *testing.T) {
	strict := func(s *setup) { s.rules.HeaderTimeout, s.rules.MinRateGrace = time.Second, time.Second }
	for _, request := range []string{get, post("body")} {
		s, client, upstream, _ := scripted(t, request, strict)
		s.advance(59 * time.Second)
		upstream.send("HTTP/1.1 200 OK\r\nContent-Type: Text/Event-Stream; charset=utf-8\r\n\r\n")
		client.head()
		for range 3 {
			s.advance(59 * time.Minute)
			upstream.send("data: 1\n\n")
			client.expect("9\r\ndata: 1\n\n\r\n")
		}
		s.advance(time.Hour)
		client.expectEnd()
	}

	// An upstream that takes a streamed body slowly holds the client up, which is not its fault.
	body := noise(9 << 20)
	s, client, upstream, _ := scripted(t, postHead(len(body)), strict, streamBodies)
	go client.Write([]byte(body)) //nolint:errcheck // a failure shows below
	upstream.expect(body[:1])
	for range 200 {
		s.advance(0)
	}
	s.advance(30 * time.Second)
	upstream.expect(body[1:])
	upstream.send(okReply)
	client.reply().is(t, 200)
}

// narrowClient has a small receive buffer, so that what it acknowledges follows what it reads.
func narrowClient(s *site) *peer {
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 32<<10) })
	}}
	conn, err := dialer.Dial("tcp", s.listener.Addr().String())
	must(s.t, err)
	return newPeer(s.t, conn)
}

func TestDownloadIsJudgedByItsProgress(t *testing.T) {
	// The kernel takes all of the small reply at once, and the large one is spooled.
	for _, size := range []int{1 << 20, 12 << 20} {
		for _, ending := range []string{"keep-alive", "close"} {
			t.Run(fmt.Sprint(size, ending), func(t *testing.T) {
				origin, body := newRawOrigin(t), noise(size)
				s := newSite(t, origin.address())
				steady, stalled := narrowClient(s), narrowClient(s)
				for _, client := range []*peer{steady, stalled} {
					client.send("GET / HTTP/1.1\r\nHost: a\r\nConnection: " + ending + "\r\n\r\n")
					upstream := origin.accept()
					upstream.head()
					s.sendWhole(upstream, body)
					client.head()
				}
				// 600 s at 1 KiB/s, which is longer than a reader's whole credit.
				const seconds, pace = 600, 1 << 10
				for second := range seconds {
					steady.expect(body[second*pace:][:pace])
					s.advance(time.Second)
				}
				if refused := s.edge.Census().Refused; refused["slow_read"] != 1 {
					t.Fatalf("refusals %v, want the stalled reader alone", refused)
				}
				steady.expect(body[seconds*pace:])
				if _, err := stalled.rest(); err == nil {
					t.Error("the stalled reader was not reset")
				}
			})
		}
	}
}

const handshake = "GET /ws HTTP/1.1\r\nHost: a\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: k\r\n\r\n"

func acceptHandshake(client, upstream *peer) {
	upstream.send("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: upgrade\r\nSec-WebSocket-Accept: a\r\n\r\nfirst")
	client.expect("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: a\r\nConnection: Upgrade\r\n\r\nfirst")
}

func TestWebSocket(t *testing.T) {
	s, client, upstream, head := scripted(t, handshake+"early")
	if want := "GET /ws HTTP/1.1\r\nHost: a\r\nSec-WebSocket-Key: k\r\n" + forwarding + "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"; head != want {
		t.Fatalf("the upstream got %q", head)
	}
	acceptHandshake(client, upstream)
	upstream.expect("early")
	for range 3 {
		s.advance(59 * time.Minute)
		client.send("ping")
		upstream.expect("ping")
	}
	must(t, client.CloseWrite())
	upstream.expectEnd()
	s.advance(5 * time.Second)
	upstream.send("last words")
	upstream.Close()
	if rest, err := client.rest(); rest != "last words" || err != nil {
		t.Fatalf("after a half-close: %q, %v", rest, err)
	}
	s.untilEmpty()
}

func TestSlotsComeBackExactlyOnce(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), func(s *setup) { s.rules.ConnsPerIP = 2 })
	for range 5 {
		for _, play := range []func(client, upstream *peer){
			func(client, upstream *peer) {
				upstream.send("HTTP/1.1 426 No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
				client.reply().is(t, 426)
			},
			acceptHandshake,
			func(client, upstream *peer) {
				upstream.send("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nabc")
				client.head()
			},
		} {
			client := s.dial()
			client.send(handshake)
			upstream := origin.accept()
			upstream.head()
			play(client, upstream)
			client.Close()
			upstream.Close()
			s.untilEmpty()
		}
	}
	s.dial()
	s.dial()
	s.until("two are in", func(c netedge.Census) bool { return c.Heads == 2 })
	if third, err := net.Dial("tcp", s.listener.Addr().String()); err == nil {
		newPeer(t, third).expectEnd()
	}
	s.until("the third is refused", func(c netedge.Census) bool { return c.Heads == 2 && c.Refused["conns_per_ip"] == 1 })
}

func TestDrainFinishesWhatIsUnderWay(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address())
	busy, quiet := s.dial(), s.dial()
	busy.send(get)
	upstream := origin.accept()
	upstream.head()

	cut := make(chan int)
	go func() { cut <- s.stop(context.Background()) }()
	s.until("the unused connection is closed", func(c netedge.Census) bool {
		s.advance(time.Millisecond)
		return c.Heads == 0
	})
	quiet.expectEnd()
	upstream.send(okReply)
	if got := busy.reply().is(t, 200, "ok"); !got.Close {
		t.Error("the last reply does not close its connection")
	}
	_, _ = io.Copy(io.Discard, busy)
	busy.Close()
	if n := <-cut; n != 0 {
		t.Errorf("%d connections were cut", n)
	}
}
