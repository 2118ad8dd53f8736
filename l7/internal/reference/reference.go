// Package reference makes and reads the short code on a refusal's page. The code holds the time, the reason and a hash of
// the name that refused, so any node can explain it months later, however many refusals have come since. It does not give
// the client's address away, as visitors post such codes in public.
//
// Visitors keep references, so the layout has a version, and the numbers of the reasons never change.
package reference

import (
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"seawall/counters"
)

// The fields, from the lowest bit. The last group of four characters is thus the same for all of a client's refusals for one reason.
const (
	reasonBits, clientBits, checkBits, nameBits, minuteBits = 5, 15, 5, 13, 20

	clientAt  = reasonBits
	checkAt   = clientAt + clientBits
	nameAt    = checkAt + checkBits
	minuteAt  = nameAt + nameBits
	versionAt = minuteAt + minuteBits

	version = 1
	// digits are Crockford's, of which none is easily taken for another.
	digits, length = "0123456789ABCDEFGHJKMNPQRSTVWXYZ", 12
)

// Reference is never zero.
type Reference uint64

// Kind is the sort of thing that a name belongs to.
type Kind uint8

// The kinds.
const (
	Route Kind = iota
	Limit
	Rule
)

// New takes an empty name if nothing named has a part in the refusal.
func New(at time.Time, reason uint8, kind Kind, name string, client netip.Addr) Reference {
	r := version<<versionAt | low(uint64(at.Unix()/60), minuteBits)<<minuteAt | hashName(kind, name)<<nameAt |
		hashClient(client)<<clientAt | low(uint64(reason), reasonBits)
	return Reference(r | checkOf(r)<<checkAt)
}

func low(word uint64, bits int) uint64 { return word & (1<<bits - 1) }

func hashName(kind Kind, name string) uint64 {
	if name == "" {
		return 0
	}
	return (xxhash.Sum64String(name)+uint64(kind))%(1<<nameBits-1) + 1
}

func hashClient(client netip.Addr) uint64 {
	return low(counters.AddrKey(client, 128).Hash(), clientBits)
}

// checkOf notices any one wrong digit: it weighs them by odd numbers, and leaves its own out.
func checkOf(r uint64) (sum uint64) {
	for place := range uint64(length) {
		if place*5 != checkAt {
			sum += (2*place + 1) * low(r>>(place*5), 5)
		}
	}
	return low(sum, checkBits)
}

// Append writes three groups of four characters.
func (r Reference) Append(dst []byte) []byte {
	for place := length - 1; place >= 0; place-- {
		dst = append(dst, digits[low(uint64(r)>>(place*5), 5)])
		if place%4 == 0 && place > 0 {
			dst = append(dst, '-')
		}
	}
	return dst
}

func (r Reference) String() string { return string(r.Append(nil)) }

// Ending returns the last group.
func (r Reference) Ending() string { return r.String()[length-2:] }

// ErrWrong is for a text that has the form of a reference, and is none.
var ErrWrong = errors.New("that reference has a wrong character, or is from another version of Seawall")

var lookalikes = strings.NewReplacer("-", "", " ", "", "O", "0", "I", "1", "L", "1")

// Parse reads a reference as people copy it.
func Parse(text string) (Reference, error) {
	text = lookalikes.Replace(strings.ToUpper(strings.TrimSpace(text)))
	if len(text) != length || strings.Trim(text, digits) != "" {
		return 0, errors.New("want the reference on the page, three groups of four letters and digits")
	}
	var r uint64
	for _, c := range text {
		r = r<<5 | uint64(strings.IndexRune(digits, c))
	}
	if r>>versionAt != version || low(r>>checkAt, checkBits) != checkOf(r) {
		return 0, ErrWrong
	}
	return Reference(r), nil
}

// Time returns the minute of the refusal, taken to be within the two years up to a day after now.
func (r Reference) Time(now time.Time) time.Time {
	latest := uint64(now.Add(24*time.Hour).Unix() / 60)
	return time.Unix(int64(latest-low(latest-uint64(r)>>minuteAt, minuteBits))*60, 0).UTC()
}

// Reason returns the number that New was given.
func (r Reference) Reason() uint8 { return uint8(low(uint64(r), reasonBits)) }

// Names reports whether this may be the name that New was given.
func (r Reference) Names(kind Kind, name string) bool {
	return low(uint64(r)>>nameAt, nameBits) == hashName(kind, name)
}
