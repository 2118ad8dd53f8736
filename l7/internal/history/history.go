// Package history makes and reads the signed cookie in which a browser carries its own record of visits.
//
// The cookie is good on any network, and on any node that has the secret. The package keeps no state,
// reads no clock and allocates nothing. Times are Unix seconds.
package history

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"net/netip"

	"seawall/counters"
	"seawall/l7/internal/seal"
	"seawall/l7/internal/wire"
)

// CookieName is the cookie's name.
const CookieName = "seawall_shield"

const (
	version     = "1."
	payloadSize = 8 + 4 + 4 + 1 + 2

	hour = 60 * 60
	day  = 24 * hour
	year = 365 * day
	// leastGap keeps a redirect and its page from counting as two visits.
	leastGap = 2
)

// Visit is what the cookie holds.
type Visit struct {
	// ID is random, and never zero.
	ID uint64
	// First is when the cookie was first set, and Last the time of the last visit that counted.
	First, Last uint32
	// Visits is 0 until a page has been served, and stops at 255.
	Visits uint8
	// Network is a short keyed hash of the /24 or /48 where the cookie was last set.
	Network uint16
}

// New returns the record of a browser that has been served nothing yet. The id need only be unique, as
// it is worth nothing without its signature.
func New(network uint16, now uint32) Visit {
	return Visit{ID: max(rand.Uint64(), 1), First: now, Last: now, Network: network}
}

// Due reports whether a page that is served now is a separate visit. The gap grows with the history,
// so the count cannot be run up quickly, least of all in an overload.
func (v Visit) Due(now uint32, underPressure bool) bool {
	if v.Visits == 0 {
		return true
	}
	gap := max(leastGap, min(int64(v.Last)-int64(v.First), day))
	if underPressure {
		gap = max(gap, hour)
	}
	return int64(now)-int64(v.Last) >= gap
}

// Counted returns the record with one more visit.
func (v Visit) Counted(network uint16, now uint32) Visit {
	if v.Visits < math.MaxUint8 {
		v.Visits++
	}
	v.Last, v.Network = max(v.Last, now), network
	return v
}

// Outranks reports whether v is the better of two cookies that one browser has sent.
func (v Visit) Outranks(other Visit) bool {
	if v.Visits != other.Visits {
		return v.Visits > other.Visits
	}
	return v.First < other.First
}

// Signer writes and reads the cookie.
type Signer struct{ cookie, network seal.Key }

// NewSigner returns the same signer on every node that has the secret.
func NewSigner(secret []byte) *Signer {
	return &Signer{cookie: seal.NewKey(secret, CookieName+version), network: seal.NewKey(secret, CookieName+version+"network")}
}

// Network returns the hash of the client's /24, or /48 for IPv6.
func (s *Signer) Network(client netip.Addr) uint16 {
	network := counters.SubnetKey(client.Unmap()).Bytes()
	sum := s.network.Sum(network[:])
	return binary.BigEndian.Uint16(sum[:])
}

// Read returns the record in a cookie's value, if this signer made it within the last year.
func (s *Signer) Read(value []byte, now uint32) (Visit, bool) {
	var room [payloadSize + seal.SignatureSize]byte
	payload, ok := s.cookie.Open(room[:], value, version)
	if !ok || len(payload) != payloadSize {
		return Visit{}, false
	}
	v := Visit{
		ID: binary.BigEndian.Uint64(payload), First: binary.BigEndian.Uint32(payload[8:]), Last: binary.BigEndian.Uint32(payload[12:]),
		Visits: payload[16], Network: binary.BigEndian.Uint16(payload[17:]),
	}
	if int64(now)-int64(v.Last) > year {
		return Visit{}, false
	}
	return v, true
}

// AppendValue writes the cookie's value.
func (s *Signer) AppendValue(dst []byte, v Visit) []byte {
	payload := binary.BigEndian.AppendUint64(make([]byte, 0, payloadSize), v.ID)
	payload = binary.BigEndian.AppendUint32(payload, v.First)
	payload = binary.BigEndian.AppendUint32(payload, v.Last)
	payload = binary.BigEndian.AppendUint16(append(payload, v.Visits), v.Network)
	return s.cookie.Append(append(dst, version...), payload)
}

// AppendField writes the Set-Cookie line that gives a browser the record for a year.
func (s *Signer) AppendField(dst []byte, v Visit, secure bool) []byte {
	dst = s.AppendValue(append(dst, "Set-Cookie: "+CookieName+"="...), v)
	return wire.EndCookie(dst, year, "", secure)
}
