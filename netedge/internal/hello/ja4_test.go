package hello

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// sample is a ClientHello as plain data.
type sample struct {
	ciphers, extensions, versions, signatures []uint16
	protocol                                  string
}

func prefixed(lengthSize int, content []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(content)))[4-lengthSize:], content...)
}

func packed(codes ...uint16) (list []byte) {
	for _, code := range codes {
		list = binary.BigEndian.AppendUint16(list, code)
	}
	return list
}

func (s sample) records(recordSize int) (records []byte) {
	bodies := map[uint16][]byte{
		supportedVersions: prefixed(1, packed(s.versions...)), signatureAlgorithms: prefixed(2, packed(s.signatures...)),
		alpn: prefixed(2, append(prefixed(1, []byte(s.protocol)), "\x03foo"...)),
		// crypto/tls looks inside the other extensions of the worked example too.
		serverName: prefixed(2, append([]byte{0}, prefixed(2, []byte("a"))...)), 5: {1, 0, 0, 0, 0}, 0xa: prefixed(2, packed(29)),
		0xb: {1, 0}, 0x2d: {1, 1}, 0x33: {0, 0}, 0xff01: {0},
	}
	body := slices.Concat(packed(0x0303), make([]byte, 32), prefixed(1, []byte("id")), prefixed(2, packed(s.ciphers...)), []byte{1, 0})
	var extensions []byte
	for _, kind := range s.extensions {
		extensions = slices.Concat(extensions, packed(kind), prefixed(2, bodies[kind]))
	}
	if extensions != nil {
		body = append(body, prefixed(2, extensions)...)
	}
	for fragment := range slices.Chunk(append([]byte{clientHello}, prefixed(3, body)...), recordSize) {
		records = slices.Concat(records, []byte{handshakeRecord, 3, 1}, prefixed(2, fragment))
	}
	return records
}

// info is what crypto/tls would report, also for samples whose random extensions it would refuse.
func (s sample) info() *tls.ClientHelloInfo {
	h := &tls.ClientHelloInfo{CipherSuites: s.ciphers, Extensions: s.extensions, SupportedVersions: []uint16{tls.VersionTLS12}}
	if slices.Contains(s.extensions, supportedVersions) {
		h.SupportedVersions = s.versions
	}
	if slices.Contains(s.extensions, alpn) {
		h.SupportedProtos = []string{s.protocol, "foo"}
	}
	for _, scheme := range s.signatures {
		if slices.Contains(s.extensions, signatureAlgorithms) {
			h.SignatureSchemes = append(h.SignatureSchemes, tls.SignatureScheme(scheme))
		}
	}
	return h
}

func (s sample) fingerprints() (exact, steady string) {
	prints := Fingerprint(s.info())
	return string(prints.Exact[:]), string(prints.Steady[:])
}

// recorded is a client that has sent its records and listens to nothing.
type recorded struct {
	net.Conn
	records io.Reader
}

func (r recorded) Read(p []byte) (int, error) { return r.records.Read(p) }
func (recorded) Write(p []byte) (int, error)  { return len(p), nil }

func read(records []byte) (prints Fingerprints, ok bool) {
	_ = tls.Server(recorded{records: bytes.NewReader(records)}, &tls.Config{GetConfigForClient: func(h *tls.ClientHelloInfo) (*tls.Config, error) {
		prints, ok = Fingerprint(h), true
		return nil, io.EOF
	}}).Handshake()
	return prints, ok
}

func TestRecordsOfAnySizeGiveTheSameFingerprints(t *testing.T) {
	for _, s := range []sample{worked(), {}} {
		for size := 1; size < 300; size++ {
			if prints, ok := read(s.records(size)); !ok || prints != Fingerprint(s.info()) {
				t.Fatalf("records of %d bytes give %q, %v", size, prints, ok)
			}
		}
	}
}

// worked has the values of the specification's worked example, and some GREASE.
func worked() sample {
	return sample{
		ciphers:    []uint16{0x2a2a, 0x1301, 0x1302, 0x1303, 0xc02b, 0xc02f, 0xc02c, 0xc030, 0xcca9, 0xcca8, 0xc013, 0xc014, 0x9c, 0x9d, 0x2f, 0x35},
		extensions: []uint16{0xbaba, 0x1b, 0, 0x33, 0x10, 0x4469, 0x17, 0x2d, 0xd, 5, 0x23, 0x12, 0x2b, 0xff01, 0xb, 0xa, 0x15},
		signatures: []uint16{0x0403, 0x0804, 0x0401, 0x0503, 0x0805, 0x0501, 0x0806, 0x0601},
		versions:   []uint16{0xfafa, 0x0304, 0x0303}, protocol: "h2",
	}
}

func TestJA4OfTheSpecification(t *testing.T) {
	for want, change := range map[string]func(*sample){
		"t13d1516h2_8daaf6152771_e5627efa2ab1": func(*sample) {},
		"t13d1516h2_8daaf6152771_6d807ffa2a79": func(s *sample) { s.signatures = nil },
		"t12i000000_000000000000_000000000000": func(s *sample) { *s = sample{} },
		"t13d1516h1_":                          func(s *sample) { s.protocol = "http/1.1" },
		"t13d1516xx_":                          func(s *sample) { s.protocol = "x" },
		"t13d1516ad_":                          func(s *sample) { s.protocol = "\xab\xcd" },
		"t13d15163b_":                          func(s *sample) { s.protocol = "0\xab" },
		"t13d151601_":                          func(s *sample) { s.protocol = "0\xab\xcd1" },
	} {
		s := worked()
		change(&s)
		if got, _ := s.fingerprints(); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// plainJA4 is the model, for samples that offer TLS 1.3 and h2 if they have the extensions for that.
func plainJA4(s sample) string {
	texts := func(codes []uint16) (list []string) {
		for _, code := range codes {
			if text := fmt.Sprintf("%04x", code); text[1] != 'a' || text[:2] != text[2:] {
				list = append(list, text)
			}
		}
		return list
	}
	digest := func(text string) string {
		if text == "" {
			return "000000000000"
		}
		return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:12]
	}
	ciphers, extensions := slices.Sorted(slices.Values(texts(s.ciphers))), slices.Sorted(slices.Values(texts(s.extensions)))
	with := func(extension, present, absent string) string {
		if slices.Contains(extensions, extension) {
			return present
		}
		return absent
	}
	head := fmt.Sprintf("t%s%s%02d%02d%s", with("002b", "13", "12"), with("0000", "d", "i"), min(len(ciphers), 99), min(len(extensions), 99), with("0010", "h2", "00"))
	signatures := with("000d", "_"+strings.Join(texts(s.signatures), ","), "")
	extensions = slices.DeleteFunc(extensions, func(e string) bool { return e == "0000" || e == "0010" })
	return head + "_" + digest(strings.Join(ciphers, ",")) + "_" + digest(strings.TrimSuffix(strings.Join(extensions, ",")+signatures, "_"))
}

func TestJA4AgreesWithAPlainModel(t *testing.T) {
	code := rapid.OneOf(rapid.Uint16(), rapid.SampledFrom(append(worked().extensions, 0x0a1a, preSharedKey)))
	rapid.Check(t, func(t *rapid.T) {
		s := worked()
		s.ciphers = rapid.SliceOfN(code, rapid.SampledFrom([]int{0, 150}).Draw(t, "least"), 200).Draw(t, "ciphers")
		s.extensions = rapid.SliceOfNDistinct(code, 0, 150, rapid.ID).Draw(t, "extensions")
		s.signatures = rapid.SliceOfN(code, 0, 20).Draw(t, "signatures")
		exact, steady := s.fingerprints()
		if want := plainJA4(s); exact != want {
			t.Fatalf("got %s, want %s", exact, want)
		}
		s.extensions = slices.DeleteFunc(s.extensions, variesWithSession)
		if want := plainJA4(s); steady != want {
			t.Fatalf("steady: got %s, want %s", steady, want)
		}
	})
}

func TestFingerprintAllocatesNothing(t *testing.T) {
	h := worked().info()
	if n := testing.AllocsPerRun(20, func() { Fingerprint(h) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkFingerprint(b *testing.B) {
	h := worked().info()
	for b.Loop() {
		Fingerprint(h)
	}
}

func FuzzFingerprint(f *testing.F) {
	f.Add(worked().records(1000))
	f.Add(worked().records(3))
	f.Add(sample{}.records(1000))
	form := regexp.MustCompile(`^t(1[0-3]|s[23]|00)[di]\d{4}[[:alnum:]]{2}(_[0-9a-f]{12}){2}$`)
	f.Fuzz(func(t *testing.T, records []byte) {
		if prints, ok := read(records); ok && (!form.Match(prints.Exact[:]) || !form.Match(prints.Steady[:])) {
			t.Errorf("got %q", prints)
		}
	})
}
