package l7_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

func withCompression(s *setup) { s.Default.Compress = true }

func prose(size int) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, "<li>Item %d of a long list</li>\n", i*i)
	}
	return text.String()[:size]
}

func decoder(t *testing.T, coding string, body io.Reader) io.Reader {
	t.Helper()
	switch coding {
	case "gzip":
		reader, err := gzip.NewReader(body)
		must(t, err)
		return reader
	case "zstd":
		reader, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1))
		must(t, err)
		return reader
	}
	return body
}

func (r reply) decodes(t *testing.T, coding, want string) reply {
	t.Helper()
	r.withFields(t, "Content-Encoding", coding)
	got, err := io.ReadAll(decoder(t, coding, strings.NewReader(r.body)))
	if err != nil || string(got) != want || coding != "" && len(r.body) > len(want)/2 {
		t.Fatalf("%d bytes gave %d (%v), want %d", len(r.body), len(got), err, len(want))
	}
	return r
}

func TestTextIsCompressed(t *testing.T) {
	t.Parallel()
	for _, size := range []int{2000, 300 << 10} {
		page := prose(size)
		s := newSite(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("ETag", `"1"`)
			http.ServeContent(w, r, "page.html", time.Time{}, strings.NewReader(page))
		}), withCompression)
		client := s.dial()
		for _, coding := range []string{"gzip", "zstd", "gzip"} {
			s.advance(time.Second) // which earns the loop time to compress in
			client.ask(getWith("Accept-Encoding: "+coding)).decodes(t, coding, page).withFields(t, "Vary", "Accept-Encoding", "ETag", `W/"1"`, "Accept-Ranges", "")
		}
		client.ask(get).decodes(t, "", page).withFields(t, "Vary", "Accept-Encoding", "ETag", `"1"`)
		client.ask(getWith("Accept-Encoding: gzip", `If-None-Match: W/"1"`)).is(t, 304).withFields(t, "Vary", "Accept-Encoding", "ETag", `W/"1"`)
		client.ask(getWith(`If-None-Match: "1"`)).is(t, 304).withFields(t, "ETag", `"1"`)
		client.ask(getWith("Accept-Encoding: gzip", "Range: bytes=10-1009")).is(t, 206).decodes(t, "", page[10:1010])
	}
}

func TestWhatIsNeverCompressed(t *testing.T) {
	t.Parallel()
	const text = "Content-Type: text/html"
	page, origin := prose(2000), newRawOrigin(t)
	s := newSite(t, origin.address(), withCompression)
	for _, c := range []struct{ fields, body string }{
		{"Content-Type: text/event-stream", page}, {"Content-Type: image/png", page}, {"Content-Type: application/zip", page}, {"X-No: type", page},
		{text + "\r\nCache-Control: private, No-Transform", page}, {text + "\r\nContent-Encoding: br", page},
		{text + "\r\nContent-Digest: sha-256=:YQ==:", page}, {text, page[:100]},
	} {
		client := s.queue("127.0.0.1", getWith("Accept-Encoding: gzip, zstd"))
		origin.next("/").send(closingPage(200, c.body, c.fields))
		if got := client.reply().withFields(t, "Vary", ""); got.body != c.body {
			t.Errorf("%q: the body was changed", c.fields)
		}
	}
}

func TestResponseHeadersComeBeforeCompression(t *testing.T) {
	t.Parallel()
	page := prose(2000)
	s := newSite(t, serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) }), withCompression)
	s.ask(getWith("Accept-Encoding: gzip")).decodes(t, "gzip", page)
	s.reload(func(s *setup) { s.ResponseHeaders = map[string]string{"Cache-Control": "no-transform"} })
	s.ask(getWith("Accept-Encoding: gzip")).decodes(t, "", page)
}

func TestACompressedReplyArrivesAsItIsWritten(t *testing.T) {
	t.Parallel()
	for _, coding := range []string{"gzip", "zstd"} {
		_, client, upstream, _ := scripted(t, getWith("Accept-Encoding: "+coding), withCompression)
		upstream.send("HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nVary: Cookie\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nfirst\n\r\n")
		response, err := http.ReadResponse(client.reader, nil)
		must(t, err)
		reply{Response: response}.withFields(t, "Content-Encoding", coding, "Vary", "Cookie|Accept-Encoding")
		body := decoder(t, coding, response.Body)
		first := make([]byte, len("first\n"))
		_, err = io.ReadFull(body, first)
		must(t, err)
		upstream.send("4\r\nlast\r\n0\r\nX-Sum: 1\r\n\r\n")
		rest, err := io.ReadAll(body)
		if string(first)+string(rest) != "first\nlast" || err != nil || response.Trailer.Get("X-Sum") != "1" {
			t.Errorf("%s: got %q, %q, %v and the trailers %v", coding, first, rest, err, response.Trailer)
		}
	}
}

// The clock stands still, so the loop earns no time: compressing for each request would soon send them plain.
func TestAStoredReplyIsCompressedOnce(t *testing.T) {
	t.Parallel()
	page := prose(1 << 20)
	s := newSite(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "max-age=600")
		w.Header().Set("ETag", `"1"`)
		fmt.Fprint(w, page)
	}), withCompression, withCache, noClientLimits)
	client := s.dial()
	client.ask(get).decodes(t, "", page)
	for _, coding := range []string{"gzip", "zstd"} {
		s.advance(10 * time.Second)
		first := client.ask(getWith("Accept-Encoding: "+coding)).decodes(t, coding, page).withFields(t, "ETag", `W/"1"`)
		for range 300 {
			if again := client.ask(getWith("Accept-Encoding: " + coding)); again.body != first.body || again.ContentLength != int64(len(first.body)) {
				t.Fatalf("%s: a hit has %d bytes, where the first had %d", coding, len(again.body), len(first.body))
			}
		}
	}
	client.ask(get).decodes(t, "", page).withFields(t, "ETag", `"1"`)
	client.ask(getWith("Accept-Encoding: gzip", `If-None-Match: W/"1"`)).is(t, 304).withFields(t, "ETag", `W/"1"`)
}

func TestA304KeepsTheVaryOfACompressedReply(t *testing.T) {
	t.Parallel()
	s := newSite(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Vary", "Origin")
		w.WriteHeader(http.StatusNotModified)
	}), func(s *setup) { s.Default.Compress = true })
	if got := s.ask(getWith("Accept-Encoding: gzip", `If-None-Match: W/"1"`)).is(t, 304).Header.Values("Vary"); strings.Join(got, ", ") != "Origin, Accept-Encoding" {
		t.Errorf("Vary is %q", got)
	}
}
