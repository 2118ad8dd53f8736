package counters

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"net/netip"
)

// Key names a client: an address, or the digest of some text. It is the same on every node.
type Key struct{ hi, lo uint64 }

// Digests begin with this byte. It is IPv6's multicast range, from which no client comes.
const digestMark = 0xff

// AddrKey is the key of an IPv4 address, or of the first ipv6Prefix bits of an IPv6 address.
// Zones are dropped and IPv4-mapped addresses count as IPv4. A prefix outside 1 to 128 means 64.
func AddrKey(addr netip.Addr, ipv6Prefix int) Key {
	if addr.Is4() { // As16 would stall the CPU on its own stores
		b := addr.As4()
		return Key{0, 0xffff<<32 | uint64(binary.BigEndian.Uint32(b[:]))}
	}
	b := addr.As16()
	k := Key{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])}
	if k.isIPv4() {
		return k
	}
	if ipv6Prefix < 1 || ipv6Prefix > 128 {
		ipv6Prefix = 64
	}
	return k.masked(ipv6Prefix)
}

// SubnetKey is the key of an address's /24, or for IPv6 its /48.
func SubnetKey(addr netip.Addr) Key {
	k := AddrKey(addr, sitePrefix)
	if k.isIPv4() {
		return k.masked(96 + 24)
	}
	return k
}

// TextKey is the key of text that a client chose, such as a token or a phone number.
func TextKey(text []byte) Key {
	sum := sha256.Sum256(text)
	return Key{binary.BigEndian.Uint64(sum[:8]) | digestMark<<56, binary.BigEndian.Uint64(sum[8:16])}
}

// Join is the key of the ordered pair of k and next.
func (k Key) Join(next Key) Key {
	var pair [32]byte
	k.put(pair[:16])
	next.put(pair[16:])
	joined := TextKey(pair[:])
	joined.lo = ^joined.lo // or a client could send the pair's bytes as text and be counted as the pair
	return joined
}

// Hash is a cheap mix of the key for the caller's own small arrays. It has no secret seed.
func (k Key) Hash() uint64 {
	const odd1, odd2 = 0x9e3779b97f4a7c15, 0xd6e8feb86659fd93
	hi, lo := bits.Mul64(k.lo^bits.RotateLeft64(k.hi*odd2, 32), odd1)
	return hi ^ lo
}

// Addr returns the address, with the bits past its prefix zero, unless the key is a digest.
func (k Key) Addr() (netip.Addr, bool) {
	if k.isDigest() {
		return netip.Addr{}, false
	}
	return netip.AddrFrom16(k.Bytes()).Unmap(), true
}

// String is the address, or the digest in hexadecimal.
func (k Key) String() string {
	if addr, ok := k.Addr(); ok {
		return addr.String()
	}
	b := k.Bytes()
	return hex.EncodeToString(b[:])
}

// Bytes is the key's stored form.
func (k Key) Bytes() (b [16]byte) {
	k.put(b[:])
	return b
}

// KeyFromBytes undoes Bytes.
func KeyFromBytes(b [16]byte) Key {
	return Key{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])}
}

func (k Key) put(b []byte) {
	binary.BigEndian.PutUint64(b, k.hi)
	binary.BigEndian.PutUint64(b[8:], k.lo)
}

func (k Key) isIPv4() bool   { return k.hi == 0 && k.lo>>32 == 0xffff }
func (k Key) isDigest() bool { return k.hi>>56 == digestMark }
func (k Key) isIPv6() bool   { return !k.isIPv4() && !k.isDigest() }

func (k Key) masked(prefix int) Key {
	const ones = ^uint64(0)
	if prefix <= 64 {
		return Key{k.hi &^ (ones >> prefix), 0}
	}
	return Key{k.hi, k.lo &^ (ones >> (prefix - 64))}
}
