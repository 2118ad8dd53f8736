package record

import (
	"bytes"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// pair returns the two ends of one connection.
func pair(t testing.TB, suite uint16) (server, client *Session) {
	size := suites[suite].hash().Size()
	one, other := bytes.Repeat([]byte{1}, size), bytes.Repeat([]byte{2}, size)
	server, client = new(Session), new(Session)
	if err := errors.Join(server.Start(suite, one, other, 0), client.Start(suite, other, one, 0)); err != nil {
		t.Fatal(err)
	}
	return server, client
}

// raw seals any text, which should end with its type and padding.
func (s *Session) raw(text string) []byte {
	size := len(text) + tagSize
	header := []byte{dataType, 3, 3, byte(size >> 8), byte(size)}
	return s.out.aead.Seal(bytes.Clone(header), s.out.nextNonce(), []byte(text), header)
}

// The secret and its keys are the server's for application data in RFC 8448 §3.
func TestKeysOfTheWorkedExample(t *testing.T) {
	secret, _ := hex.DecodeString("a11af9f05531f856ad47116b45a950328204b4f44bfb6b3a4b4f1f3fcb631643")
	s := suites[tls.TLS_AES_128_GCM_SHA256]
	got := hex.EncodeToString(s.expand(secret, "key", 16)) + " " + hex.EncodeToString(s.expand(secret, "iv", 12))
	if got != "9f02283b6c9c07efc26bb9f2ac92e356 cf782b88dd83549aadf1e984" {
		t.Errorf("got %s", got)
	}
}

func TestWhatIsSealedOpensAsItWasSent(t *testing.T) {
	random, text := rand.New(rand.NewPCG(1, 1)), make([]byte, 3*maxText)
	for i := range text {
		text[i] = byte(random.IntN(3)) // with many zeros, which must not pass for padding
	}
	some := func() []byte { return text[random.IntN(100):][:random.IntN(1<<random.IntN(16))] }
	for _, suite := range slices.Sorted(maps.Keys(suites)) {
		from, to := pair(t, suite)
		var wire, want, got []byte
		for range 200 {
			parts, limit := [3][]byte{some(), some(), some()}, 1+random.IntN(4*maxText)
			whole, taken := slices.Concat(parts[:]...), 0
			wire, taken = from.AppendData(wire, &parts, limit)
			if taken != min(limit, len(whole)) || !bytes.Equal(slices.Concat(parts[:]...), whole[taken:]) {
				t.Fatalf("took %d of %d bytes, with a limit of %d", taken, len(whole), limit)
			}
			if want = append(want, whole[:taken]...); random.IntN(5) == 0 {
				wire, _ = from.AppendUpdate(wire)
			}
		}
		wire = from.AppendAlert(wire, CloseNotify)
		var err error
		for err == nil {
			size, room := Size(wire), make([]byte, len(some()))
			if Size(wire[:size-1]) != 0 {
				t.Fatal("a record is whole without its last byte")
			}
			var data []byte
			var inRoom bool
			if data, inRoom, err = to.Open(room, wire[:size]); inRoom {
				data = room[:len(data)]
			}
			got, wire = append(got, data...), wire[size:]
		}
		if !errors.Is(err, io.EOF) || len(wire) > 0 || !bytes.Equal(got, want) {
			t.Errorf("suite %#x: %v after %d of %d bytes", suite, err, len(got), len(want))
		}
	}
}

func TestRecordsThatCarryNoData(t *testing.T) {
	const data, handshake, alert = "\x17", "\x16", "\x15"
	for name, c := range map[string]struct {
		texts []string
		want  error
		owes  bool
	}{
		"padding":                {[]string{data + "\x00\x00"}, nil, false},
		"nothing but padding":    {[]string{"\x00\x00"}, unexpectedMessage, false},
		"no type":                {[]string{""}, unexpectedMessage, false},
		"too many empty":         {slices.Repeat([]string{data}, maxEmpty+1), unexpectedMessage, false},
		"too large":              {[]string{strings.Repeat("x", maxText+1) + data}, recordOverflow, false},
		"a change of cipher":     {[]string{"\x01\x14"}, unexpectedMessage, false},
		"an update in pieces":    {[]string{"\x18" + handshake, "\x00\x00\x01" + handshake, "\x01" + handshake}, nil, true},
		"an update without one":  {[]string{keyUpdate + "\x00" + handshake}, nil, false},
		"data inside an update":  {[]string{"\x18" + handshake, "x" + data}, unexpectedMessage, false},
		"more behind an update":  {[]string{keyUpdate + "\x00\x18" + handshake}, unexpectedMessage, false},
		"an update with a 2":     {[]string{keyUpdate + "\x02" + handshake}, illegalParameter, false},
		"a second hello":         {[]string{"\x01\x00\x00\x00" + handshake}, unexpectedMessage, false},
		"an empty handshake":     {[]string{handshake}, unexpectedMessage, false},
		"cancelled, then closed": {[]string{"\x01\x5a" + alert, "\x01\x00" + alert}, io.EOF, false},
		"a fatal alert":          {[]string{"\x02\x28" + alert}, errPeerGaveUp, false},
		"half an alert":          {[]string{"\x01" + alert}, decodeError, false},
	} {
		server, client := pair(t, tls.TLS_AES_128_GCM_SHA256)
		var err error
		for _, text := range c.texts {
			var got []byte
			if err != nil {
				t.Errorf("%s: %v too early", name, err)
			}
			if got, _, err = server.Open(nil, client.raw(text)); len(got) > 0 {
				t.Errorf("%s: got data", name)
			}
		}
		if !errors.Is(err, c.want) || server.OwesUpdate() != c.owes {
			t.Errorf("%s: %v and owing %v, want %v and %v", name, err, server.OwesUpdate(), c.want, c.owes)
		}
	}
}

func TestAClientThatOnlyListensMayKeepChangingKeys(t *testing.T) {
	server, client := pair(t, tls.TLS_AES_128_GCM_SHA256)
	for i := range 3 * maxEmpty {
		update, _ := client.AppendUpdate(nil)
		if _, _, err := server.Open(nil, update); err != nil {
			t.Fatalf("update %d: %v", i, err)
		}
		server.AppendData(nil, &[3][]byte{{1}}, 1)
	}
}

func TestNoRecordOpensChangedOrOutOfTurn(t *testing.T) {
	_, client := pair(t, tls.TLS_AES_128_GCM_SHA256)
	first, second := client.raw("one\x17"), client.raw("two\x17")
	attempts := [][]byte{second}
	for i := range first {
		attempts = append(attempts, bytes.Clone(first))
		attempts[i+1][i] ^= 1
	}
	for i, attempt := range attempts {
		server, _ := pair(t, tls.TLS_AES_128_GCM_SHA256)
		if data, _, err := server.Open(nil, attempt); err == nil {
			t.Errorf("attempt %d opens as %q", i, data)
		}
	}
}

// FuzzOpen sends each piece as a record's text, and then the whole as it is.
func FuzzOpen(f *testing.F) {
	f.Add("a\x17|\x18\x00\x16|\x00\x01\x01\x16\x00|\x01\x00\x15")
	f.Add("\x17\x03\x03\x00\x01x")
	f.Fuzz(func(t *testing.T, input string) {
		server, client := pair(t, tls.TLS_AES_128_GCM_SHA256)
		if size := Size([]byte(input)); size > 0 {
			if _, _, err := server.Open(make([]byte, 8), []byte(input[:size])); err == nil || size > MaxSize {
				t.Fatal("a forged record opens")
			}
			server, _ = pair(t, tls.TLS_AES_128_GCM_SHA256)
		}
		for text := range strings.SplitSeq(input, "|") {
			data, _, err := server.Open(nil, client.raw(text))
			if err != nil {
				return
			}
			if want, isData := strings.CutSuffix(strings.TrimRight(text, "\x00"), "\x17"); isData && string(data) != want || !isData && len(data) > 0 {
				t.Fatalf("%q opens as %q", text, data)
			}
			client.out = server.in
		}
	})
}
