package hello

import (
	"crypto/tls"
	"net"
	"slices"
	"testing"
)

func realHello(t testing.TB) []byte {
	near, far := net.Pipe()
	defer far.Close()
	go tls.Client(near, &tls.Config{ServerName: "app.example"}).Handshake() //nolint:errcheck // it is cut off
	buffer := make([]byte, maxSize)
	n, err := far.Read(buffer)
	if err != nil {
		t.Fatal(err)
	}
	return buffer[:n]
}

func TestRealHelloInOneRecordOrMany(t *testing.T) {
	one := realHello(t)
	var many []byte
	message := one[recordHeader:]
	for _, piece := range append([][]byte{message[:1], message[1:3]}, slices.Collect(slices.Chunk(message[3:], 100))...) {
		many = append(append(many, handshakeRecord, 3, 1, 0, byte(len(piece))), piece...)
	}
	for _, data := range [][]byte{one, many} {
		for cut := range len(data) + 1 {
			if whole, err := Whole(data[:cut]); err != nil || whole != (cut == len(data)) {
				t.Fatalf("%d of %d bytes: %v, %v", cut, len(data), whole, err)
			}
		}
	}
	for _, data := range []string{"GET / HTTP/1.1", "\x16\x03\x01\xff\xff", "\x16\x03\x01\x00\x00", "\x16\x03\x01\x00\x01\x02"} {
		if _, err := Whole([]byte(data)); err == nil {
			t.Errorf("%q may become a hello", data)
		}
	}
}

// FuzzWhole holds that the room never keeps more than a bounded hello.
func FuzzWhole(f *testing.F) {
	f.Add(realHello(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		whole, err := Whole(data)
		if !whole && err == nil && len(data) > maxSize+maxRecords*recordHeader {
			t.Fatal("still waiting")
		}
		if again, _ := Whole(append(data, 0)); whole && !again {
			t.Fatal("a further byte undid the hello")
		}
	})
}
