package h2

import (
	"bytes"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"seawall/l7/internal/wire"
)

// FuzzRequest holds that the head made from any fields is one request, framed as its stream is.
func FuzzRequest(f *testing.F) {
	f.Add(":method|POST|:scheme|https|:path|/a?b|:authority|a|content-length|3|cookie|a|cookie|b", false)
	f.Add(":method|GET|:scheme|https|:path|/|host|a|x| 1\r\n\r\n|te|trailers", true)
	var parser wire.Parser
	f.Fuzz(func(t *testing.T, text string, endsStream bool) {
		var builder requestBuilder
		builder.begin(1024, false)
		for words := strings.Split(text, "|"); len(words) >= 2; words = words[2:] {
			builder.add(hpack.HeaderField{Name: words[0], Value: words[1]})
		}
		head, size, ok := builder.finish(endsStream)
		var request wire.Request
		if end, err := parser.Request(&request, head); ok && err == nil {
			if endsStream {
				size = 0
			}
			if end != len(head) || request.BodySize != size || string(request.Method) != builder.method || string(request.Target) != builder.path || request.WebSocket {
				t.Fatalf("%q is read as another request", head)
			}
		}
	})
}

// FuzzFrames compares with x/net's reader.
func FuzzFrames(f *testing.F) {
	f.Add(append(appendFrameHeader(nil, dataFrame, padded, 1, 4), 2, 'a', 0, 0))
	f.Add(append(appendFrameHeader(nil, headersFrame, prioritised|endHeaders, 1, 6), 0, 0, 0, 0, 0, 0x82))
	f.Fuzz(func(t *testing.T, data []byte) {
		ours, _, whole, _ := cutFrame(data)
		if !whole {
			return
		}
		content, err := ours.content()
		var want []byte
		switch theirs, _ := http2.NewFramer(nil, bytes.NewReader(data)).ReadFrame(); theirs := theirs.(type) {
		case *http2.DataFrame:
			want = theirs.Data()
		case *http2.HeadersFrame:
			want = theirs.HeaderBlockFragment()
		default:
			return
		}
		if err != nil || !bytes.Equal(content, want) {
			t.Fatalf("we read %q (%v), x/net %q", content, err, want)
		}
	})
}

func TestLiteralsDecode(t *testing.T) {
	for size := 0; size < 20000; size += 1 + size/3 {
		value := strings.Repeat("V", size)
		fields, err := hpack.NewDecoder(decoderTable, nil).DecodeFull(appendLiteral([]byte{emptyTheTable}, []byte("X-Name"), []byte(value)))
		if err != nil || len(fields) != 1 || fields[0].Name != "x-name" || fields[0].Value != value {
			t.Fatalf("a value of %d bytes: %v", size, err)
		}
	}
}
