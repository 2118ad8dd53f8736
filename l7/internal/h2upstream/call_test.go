package h2upstream

import (
	"encoding/binary"
	"testing"
)

// FuzzMessages compares the scan, in pieces of any size, with a reader that has all the bytes.
func FuzzMessages(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x02ab\x01\x00\x00\x00\x00\x00\x00\x00\x01\x00c"), uint8(2))
	f.Add([]byte("\x00\x00\x00\x00\x01a"), uint8(200))
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		var c call
		for at := 0; at < len(data); {
			end := min(at+1+int(step), len(data))
			c.scan(data[at:end])
			at = end
			whole := 0
			for at-whole >= prefixSize && at-whole-prefixSize >= int(binary.BigEndian.Uint32(data[whole+1:])) {
				whole += prefixSize + int(binary.BigEndian.Uint32(data[whole+1:]))
			}
			if c.whole != int64(whole) || (c.prefix == 0) != (whole == at) {
				t.Fatalf("after %d bytes: %+v, want %d in whole messages", at, c, whole)
			}
		}
	})
}
