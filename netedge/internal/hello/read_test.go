package hello

import (
	"bytes"
	"crypto/tls"
	"io"
	"slices"
	"testing"
)

func (s sample) withTicket(extension uint16, content []byte) []byte {
	records := s.records(maxSize)
	added := slices.Concat(packed(extension), prefixed(2, content))
	const beforeExtensions = recordHeader + messageHeader + 2 + 32 + 3 + 2 + 2
	head := records[recordHeader+messageHeader : beforeExtensions+2*len(s.ciphers)]
	body := slices.Concat(head, prefixed(2, slices.Concat(records[beforeExtensions+2*len(s.ciphers)+2:], added)))
	return slices.Concat([]byte{handshakeRecord, 3, 1}, prefixed(2, append([]byte{clientHello}, prefixed(3, body)...)))
}

func TestReadFindsTheTicketOfEitherVersion(t *testing.T) {
	s := worked()
	s.extensions = slices.DeleteFunc(s.extensions, variesWithSession)
	identities := slices.Concat(prefixed(2, []byte("first")), packed(0, 0), prefixed(2, []byte("second")), packed(0, 0))
	var h Hello
	for _, c := range []struct {
		records []byte
		want    string
	}{
		{s.withTicket(sessionTicket, []byte("old")), "old"},
		{s.withTicket(preSharedKey, slices.Concat(prefixed(2, identities), prefixed(2, prefixed(1, make([]byte, 32))))), "first"},
		{s.records(7), ""},
	} {
		if ok := h.Read(c.records); !ok || string(h.Ticket) != c.want || h.Info.ServerName != "a" {
			t.Errorf("got %v, the ticket %q and the name %q; want the ticket %q", ok, h.Ticket, h.Info.ServerName, c.want)
		}
	}
}

func TestReadGivesUpOnVeryLongLists(t *testing.T) {
	var h Hello
	for size, want := range map[int]bool{longestList: true, longestList + 1: false} {
		codes := slices.Repeat([]uint16{0x1301}, size)
		for _, s := range []sample{{ciphers: codes}, {extensions: codes}, {extensions: []uint16{signatureAlgorithms}, signatures: codes}} {
			if h.Read(s.records(1000)) != want {
				t.Errorf("%d ciphers, %d extensions, %d signatures: want %v", len(s.ciphers), len(s.extensions), len(s.signatures), want)
			}
		}
	}
}

// FuzzRead holds that a waiting client has the shape that crypto/tls will find.
func FuzzRead(f *testing.F) {
	for _, seed := range [][]byte{realHello(f), worked().records(1000), worked().records(3), sample{}.records(1000)} {
		f.Add(seed)
	}
	var h Hello
	f.Fuzz(func(t *testing.T, records []byte) {
		ok := h.Read(records)
		ours := Fingerprint(&h.Info)
		if whole, _ := Whole(records); !whole {
			return
		}
		_ = tls.Server(recorded{records: bytes.NewReader(records)}, &tls.Config{GetConfigForClient: func(theirs *tls.ClientHelloInfo) (*tls.Config, error) {
			if max(len(theirs.CipherSuites), len(theirs.Extensions), len(theirs.SignatureSchemes)) > longestList {
				return nil, io.EOF
			}
			// A name of another type than host_name, which no client sends, hides the one behind it.
			if !ok || ours != Fingerprint(theirs) || h.Info.ServerName != theirs.ServerName && h.Info.ServerName != "" {
				t.Errorf("read %v: %s for %q, want %s for %q", ok, ours.Exact, h.Info.ServerName, Fingerprint(theirs).Exact, theirs.ServerName)
			}
			return nil, io.EOF
		}}).Handshake()
	})
}
