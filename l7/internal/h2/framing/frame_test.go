package framing

import (
	"bytes"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// FuzzFrames compares with x/net's reader.
func FuzzFrames(f *testing.F) {
	f.Add(append(appendHeader(nil, Data, padded, 1, 4), 2, 'a', 0, 0))
	f.Add(append(appendHeader(nil, Headers, prioritised|endHeaders, 1, 6), 0, 0, 0, 0, 0, 0x82))
	f.Fuzz(func(t *testing.T, data []byte) {
		ours, _, whole, _ := cut(data)
		if !whole {
			return
		}
		content, err := ours.content()
		var want []byte
		switch theirs, _ := http2.NewFramer(nil, bytes.NewReader(data)).ReadFrame(); theirs := theirs.(type) {
		case *http2.DataFrame:
			want = theirs.Data()
		case *http2.HeadersFrame:
			if theirs.Priority.StreamDep == theirs.StreamID && err != nil {
				return // x/net leaves this fault to its server
			}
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
		fields, err := hpack.NewDecoder(4096, nil).DecodeFull(AppendField(nil, "X-Name", []byte(value)))
		if err != nil || len(fields) != 1 || fields[0].Name != "x-name" || fields[0].Value != value {
			t.Fatalf("a value of %d bytes: %v", size, err)
		}
	}
}
