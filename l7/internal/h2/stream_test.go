package h2

import (
	"strings"
	"testing"

	"golang.org/x/net/http2/hpack"

	"seawall/l7/internal/h2/framing"
	"seawall/l7/internal/wire"
)

// FuzzRequest holds that a request made from any fields is one request to an HTTP/1.1 reader, framed as its stream is.
func FuzzRequest(f *testing.F) {
	f.Add(":method|POST|:scheme|https|:path|/a?b|:authority|a|content-length|3|cookie|a|cookie|b", false)
	f.Add(":method|GET|:scheme|https|:path|/|host|a|x| 1\r\n\r\n|te|trailers", true)
	var parser wire.Parser
	f.Fuzz(func(t *testing.T, text string, endsStream bool) {
		var st Stream
		st.head.Begin(1024)
		for words := strings.Split(text, "|"); len(words) >= 2; words = words[2:] {
			st.head.Add(hpack.HeaderField{Name: words[0], Value: words[1]})
		}
		if !st.fillRequest(endsStream) || st.head.Oversize || st.request.Settle() != nil {
			return
		}
		head := st.request.AppendExcept(st.request.AppendLine(nil, nil), 0)
		if st.request.BodySize == wire.Chunked {
			head = append(head, wire.ChunkedLine...)
		}
		head = append(head, "\r\n"...)
		var request wire.Request
		end, err := parser.Request(&request, head)
		if err != nil && st.request.Named("trailer") != nil {
			return // fasthttp refuses some announcements of trailers; we drop those trailers
		}
		if err != nil || end != len(head) || request.BodySize != st.request.BodySize || request.Upgrades || request.Len() < st.request.Len() ||
			string(request.Method) != st.head.Pseudo[framing.Method] || string(request.Target) != st.head.Pseudo[framing.Path] {
			t.Fatalf("%q is read as another request (%v)", head, err)
		}
	})
}
