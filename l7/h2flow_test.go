package l7_test

import (
	"io"
	"net/http"
	"testing"

	"golang.org/x/net/http2"
)

// Go's client takes a whole window into memory, and returns it in the steps in which its caller reads.
func TestWindowMayBeReturnedInSmallSteps(t *testing.T) {
	const size, step = 4 << 20, 4 << 10
	s := newSite(t, serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, noise(size)) }), withTLS(t))
	f := s.dialH2("127.0.0.2", http2.Setting{ID: http2.SettingInitialWindowSize, Val: size})
	must(t, f.WriteWindowUpdate(0, size))
	f.open(1, true, h2Head("GET", "/"))
	for got := 0; got < size; {
		frame, err := f.ReadFrame()
		must(t, err)
		if data, ok := frame.(*http2.DataFrame); ok {
			got += len(data.Data())
		}
	}
	for range size / step {
		_, _ = f.WriteWindowUpdate(0, step), f.WriteWindowUpdate(1, step)
	}
	f.open(3, true, h2Head("HEAD", "/"))
	f.expect("200")
}

func TestDataThatWasOnItsWayToAnEndedStreamIsNoFault(t *testing.T) {
	f := newSite(t, serve(t, echo), withTLS(t), func(s *setup) { s.Default.MaxBody = 1024 }).dialH2("127.0.0.2")
	f.open(1, false, h2Head("POST", "/", "content-length", "100000"))
	f.expect("413")
	f.expect("reset NO_ERROR")
	for range 2000 {
		_ = f.WriteData(1, false, []byte("x"))
	}
	f.open(3, true, h2Head("HEAD", "/"))
	f.expect("200")
}

// curl 7.88 drops a reply that it reads together with the reset of its upload.
func TestAnUploadIsResetOnlyOnceItsRefusalHasBeenRead(t *testing.T) {
	f := newSite(t, serve(t, echo), withTLS(t), func(s *setup) { s.Default.MaxBody = 1024 }).dialH2("127.0.0.2")
	f.open(1, false, h2Head("POST", "/", "content-length", "100000"))
	f.expect("413")
	var ping *http2.PingFrame
	for ping == nil {
		frame, err := f.ReadFrame()
		must(t, err)
		if frame.Header().Type == http2.FrameRSTStream {
			t.Fatal("the reset came with the reply")
		}
		ping, _ = frame.(*http2.PingFrame)
	}
	data := ping.Data
	f.open(3, true, h2Head("HEAD", "/"))
	f.expect("200")
	must(t, f.WritePing(true, data))
	f.expect("reset NO_ERROR")
}
