package l7_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"seawall/netedge"
)

// sendWhole has an upstream reply to a client that does not read, and lets the time pass after which that is spooled.
func (s *site) sendWhole(upstream *peer, body string) {
	s.t.Helper()
	go fmt.Fprintf(upstream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	ended, before := make(chan struct{}), s.spooled()
	go func() {
		defer close(ended)
		_, _ = io.Copy(io.Discard, upstream.reader)
	}()
	for looks := 0; ; looks++ {
		select {
		case <-ended:
			return
		case <-time.After(100 * time.Millisecond):
		}
		if s.spooled() == before {
			s.advance(time.Second)
		}
		if looks == 600 {
			s.t.Fatal("the upstream is never freed")
		}
	}
}

func (s *site) spooled() int64 { return s.proxy.SpoolUsed() }

// sizedOrBusy is sized, but never answers /busy.
func sizedOrBusy(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/busy" {
		<-r.Context().Done()
		return
	}
	sized(w, r)
}

func (s *site) pass(seconds int) {
	for range seconds {
		s.advance(time.Second)
	}
}

func TestALargeReplyIsSpooledWhenOthersWaitAndAllOfItFits(t *testing.T) {
	s := newSite(t, serve(t, sizedOrBusy), oneLoop)
	reader, tooLarge := s.download("127.0.0.2"), s.dialFrom("127.0.0.3")
	tooLarge.send(getPath("/100000000"))
	tooLarge.head()
	s.settle()
	s.pass(1)
	if used := s.spooled(); used != 0 {
		t.Fatalf("%d bytes are spooled for nobody", used)
	}
	waiting := s.dial()
	defer waiting.Close()
	waiting.send(getPath("/busy"))
	s.untilServing(3)
	s.settle()
	s.pass(2)
	if used := s.spooled(); used < 12<<20 || used > 16<<20 {
		t.Errorf("%d bytes are spooled, want the rest of the reply that fits", used)
	}
	reader.skip(16 << 20)
	tooLarge.Close()
}

func TestDownloadsThatFillTheSpoolCutNobodyWhoMoves(t *testing.T) {
	const size = 2 << 20
	s := newSite(t, serve(t, sizedOrBusy), oneLoop, func(s *setup) { s.SpoolSize = 16 * size })
	upload := s.dialFrom("127.0.0.3")
	upload.send("POST /0 HTTP/1.1\r\nHost: a\r\nContent-Length: 65537\r\n\r\n" + noise(64<<10))
	waiting := s.dial()
	waiting.send(getPath("/busy"))
	// Nothing but their kernels' first acknowledgements shows that these read.
	var readers []*peer
	for range 20 {
		reader := s.dialFrom("127.0.0.2")
		defer reader.Close()
		reader.send(getPath(fmt.Sprint("/", size)))
		reader.head()
		readers = append(readers, reader)
	}
	s.settle()
	s.pass(4)
	if used := s.spooled(); used < 7*size {
		t.Fatalf("only %d bytes are spooled", used)
	}
	s.download("127.0.0.4").skip(16 << 20)
	s.ask("POST /0 HTTP/1.1\r\nHost: a\r\nContent-Length: 307200\r\n\r\n"+noise(300<<10)).is(t, 200)
	upload.ask("x").is(t, 200)

	// However long they pause, they are in nobody's way.
	must(t, waiting.SetLinger(0))
	waiting.Close()
	s.settle()
	s.pass(60)
	if refused := s.edge.Census().Refused; len(refused) > 0 {
		t.Fatalf("refusals %v", refused)
	}
	readers[0].skip(size)
	s.settle()
	s.pass(2)

	waiting = s.dial()
	defer waiting.Close()
	waiting.send(getPath("/busy"))
	s.until("a reader that has stopped gives way", func(c netedge.Census) bool {
		s.advance(100 * time.Millisecond)
		return c.Refused["evicted"] > 0
	})
}
