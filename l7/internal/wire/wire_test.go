package wire

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"
)

// FuzzRequest holds that whatever is accepted, net/http frames the same way once it is forwarded.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{
		"GET / HTTP/1.1\r\nHost: a\r\n\r\n", "\r\nPOST http://a:1?x HTTP/1.0\r\nContent-Length: 03\r\n\r\nabc",
		"PUT /a HTTP/1.1\r\nhost: a\r\nTransfer-Encoding: chunked\r\nConnection: x, close\r\nX: \t1\r\n\r\n",
		"GET / HTTP/1.1\nHost: a\n\n", "GET / HTTP/1.1\r\nHost: a\r\nContent_Length: 1\r\nX: 1\r\n 2\r\n\r\n",
	} {
		f.Add([]byte(seed))
	}
	var parser Parser
	f.Fuzz(func(t *testing.T, data []byte) {
		var r Request
		size, err := parser.Request(&r, data)
		if err != nil {
			return
		}
		head := data[SkipBlankLines(data):size]
		for cut := 1; cut < len(head); cut++ {
			if HeadEnds(head[:cut], cut-1) || !HeadEnds(head, cut) || !HeadEnds(data[size-len(head):], cut) {
				t.Fatalf("the end is misplaced when the head is split at %d", cut)
			}
		}
		// net/http is stricter about targets, which frame nothing.
		forwarded := append(r.AppendExcept(r.AppendLine(nil, []byte("/")), 0), "\r\n"...)
		reader := bufio.NewReader(bytes.NewReader(forwarded))
		theirs, err := http.ReadRequest(reader)
		if err != nil {
			if !r.Has(TransferEncoding) || !strings.Contains(err.Error(), "trailer") {
				t.Fatalf("net/http refuses %q: %v", forwarded, err)
			}
			return
		}
		if theirs.ContentLength != r.BodySize || theirs.Method != string(r.Method) || reader.Buffered() != 0 {
			t.Fatalf("net/http reads a body of %d, we of %d", theirs.ContentLength, r.BodySize)
		}
	})
}

func FuzzResponse(f *testing.F) {
	for _, seed := range []string{
		"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nabc", "HTTP/1.0 404\r\n\r\n", "HTTP/1.1 103 \r\nLink: x\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n",
	} {
		f.Add([]byte(seed))
	}
	var parser Parser
	f.Fuzz(func(t *testing.T, data []byte) {
		var r Response
		size, err := parser.Response(&r, data)
		if err != nil || r.Bodyless() {
			return
		}
		theirs, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(data[:size])), nil)
		if err != nil {
			if !strings.Contains(err.Error(), "trailer") {
				t.Fatalf("net/http refuses it: %v", err)
			}
			return
		}
		if theirs.StatusCode != r.Status || theirs.ContentLength != max(r.BodySize, -1) || (len(theirs.TransferEncoding) > 0) != (r.BodySize == Chunked) {
			t.Fatalf("net/http reads %d with %d bytes, we %d with %d", theirs.StatusCode, theirs.ContentLength, r.Status, r.BodySize)
		}
	})
}

// FuzzRepair holds that a repaired head is clean, and ends in the same place however it arrives.
func FuzzRepair(f *testing.F) {
	for _, seed := range []string{
		"HTTP/1.1 200 OK\nContent-Length : 3, 3\n\nabc", "\r\nHTTP/2  999x\r\r\nA: \x00\n b\nword\nA/b: 1\n\r\n",
		"HTTP/1.1 200\nTransfer-Encoding: identity\nTransfer-Encoding:\n chunked\n\n",
	} {
		f.Add([]byte(seed))
	}
	var parser Parser
	f.Fuzz(func(t *testing.T, data []byte) {
		var r, strict Response
		size, err := parser.RepairResponse(&r, data, false)
		if err != nil || size == 0 {
			return
		}
		if n, err := parser.Response(&strict, data); err == nil && (n != size || strict.Status != r.Status || strict.BodySize != r.BodySize) {
			t.Fatalf("a sound head of %d bytes with a body of %d becomes %d and %d", n, strict.BodySize, size, r.BodySize)
		}
		sent := append(r.AppendExcept(r.AppendStatusLine(nil), 0), "\r\n"...)
		theirs, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(sent)), nil)
		if err != nil || theirs.StatusCode != r.Status || !r.Bodyless() && theirs.ContentLength != max(r.BodySize, -1) {
			t.Fatalf("net/http reads %q as %+v: %v", sent, theirs, err)
		}
		for cut := range min(size, 200) {
			if n, err := parser.RepairResponse(&r, data[:cut], false); n != 0 || err != nil {
				t.Fatalf("the first %d bytes give %d, %v", cut, n, err)
			}
		}
	})
}

// decodeInPieces returns the data, what follows the body, and the body framed anew.
func decodeInPieces(input []byte, pieceSize int) (data, rest, reframed []byte, done bool) {
	var body Body
	body.Reset(Chunked)
	for len(input) > 0 && !body.Done() {
		n := min(pieceSize, len(input))
		piece, over, err := body.Decode(bytes.Clone(input[:n]))
		if err != nil {
			return nil, nil, nil, false
		}
		data, input = append(data, piece.Data...), input[n-len(over):]
		reframed = piece.AppendChunkEnd(append(piece.AppendChunkStart(reframed), piece.Data...))
	}
	return data, input, reframed, body.Done()
}

func FuzzChunks(f *testing.F) {
	for _, seed := range []string{"1\r\na\r\n0\r\n\r\nnext", "00A ;x=\"y\"\r\n0123456789\r\n0\r\nA: 1\r\nHost: b\r\n\r\n", "1\na\n0\n\n"} {
		f.Add([]byte(seed), uint8(0))
	}
	f.Fuzz(func(t *testing.T, input []byte, pieceSize uint8) {
		data, rest, _, done := decodeInPieces(input, len(input))
		splitData, splitRest, reframed, splitDone := decodeInPieces(input, int(pieceSize)+1)
		if done != splitDone || done && (!bytes.Equal(data, splitData) || !bytes.Equal(rest, splitRest)) {
			t.Fatal("the result depends on how the input is split")
		}
		if !done {
			return
		}
		if theirs, err := io.ReadAll(httputil.NewChunkedReader(bytes.NewReader(reframed))); err != nil || !bytes.Equal(theirs, data) {
			t.Fatalf("net/http reads %q, %v from %q", theirs, err, reframed)
		}
	})
}

func TestChunksOfNetHTTPDecode(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var want, encoded bytes.Buffer
		writer := httputil.NewChunkedWriter(&encoded)
		for range random.IntN(8) {
			_, _ = io.MultiWriter(writer, &want).Write(bytes.Repeat([]byte{byte(random.Int()), '\r', '\n'}, random.IntN(200)))
		}
		writer.Close()
		encoded.WriteString("\r\nnext")
		data, rest, _, done := decodeInPieces(encoded.Bytes(), 1+random.IntN(300))
		if !done || !bytes.Equal(data, want.Bytes()) || string(rest) != "next" {
			t.Fatalf("decoding %q gave %q and %q", encoded.Bytes(), data, rest)
		}
	}
}

func TestChunkFramingIsBounded(t *testing.T) {
	for name, input := range map[string]string{
		"one long extension":   "1;" + strings.Repeat("x", maxChunkLine),
		"many long extensions": strings.Repeat("1;"+strings.Repeat("x", 1000)+"\r\na\r\n", 10),
		"endless trailers":     "0\r\n" + strings.Repeat("A: 1\r\n", maxTrailers),
	} {
		var body Body
		body.Reset(Chunked)
		if _, _, err := body.Decode([]byte(input)); err == nil {
			t.Errorf("%s is accepted", name)
		}
	}
	if _, _, _, done := decodeInPieces([]byte(strings.Repeat("1\r\na\r\n", 50000)+"0\r\n\r\n"), 4096); !done {
		t.Error("a body of one-byte chunks is refused")
	}
}

func TestSpanTextAgreesWithAPlainLoop(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 20000 {
		data := bytes.Repeat([]byte{"a \x80\xff~"[random.IntN(5)]}, 1+random.IntN(30))
		for range 2 {
			data[random.IntN(len(data))] = byte(random.Int())
		}
		want := 0
		for want < len(data) && (data[want] == '\t' || data[want] >= ' ' && data[want] != 0x7f) {
			want++
		}
		if got := spanText(data, 0); got != want {
			t.Fatalf("%q: %d, want %d", data, got, want)
		}
	}
}
