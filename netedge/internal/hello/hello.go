// Package hello finds the end of a TLS ClientHello, reads what it shows of the client, and takes its fingerprint.
package hello

import "errors"

const (
	recordHeader    = 5
	handshakeRecord = 22
	messageHeader   = 4
	clientHello     = 1
	// maxSize is far above real ones, which reach 2 KiB with post-quantum keys. maxRecords allows
	// for clients that split theirs to get past filters.
	maxSize    = 16 << 10
	maxRecords = 64
)

// ErrNotTLS means that the bytes cannot become a ClientHello.
var ErrNotTLS = errors.New("not a TLS ClientHello")

// Whole reports whether data holds all the records of a ClientHello.
func Whole(data []byte) (bool, error) {
	var header [messageHeader]byte
	total := 0
	for range maxRecords {
		if len(data) > 0 && data[0] != handshakeRecord || len(data) > 1 && data[1] != 3 {
			return false, ErrNotTLS
		}
		if len(data) < recordHeader {
			return false, nil
		}
		size := int(data[3])<<8 | int(data[4])
		if size == 0 || total+size > maxSize {
			return false, ErrNotTLS
		}
		data = data[recordHeader:]
		if len(data) < size {
			return false, nil
		}
		copy(header[min(total, messageHeader):], data[:size])
		data, total = data[size:], total+size
		if header[0] != clientHello {
			return false, ErrNotTLS
		}
		if total >= messageHeader+(int(header[1])<<16|int(header[2])<<8|int(header[3])) {
			return true, nil
		}
	}
	return false, ErrNotTLS
}
