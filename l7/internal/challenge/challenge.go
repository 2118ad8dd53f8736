package challenge

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/binary"
	"iter"
	"net/netip"
	"strconv"
	"time"

	"seawall/counters"
	"seawall/l7/internal/seal"
	"seawall/l7/internal/wire"
)

const (
	// parts is the number of searches in a puzzle. Their sum varies by about a sixth, where a single
	// search would now and then take five times as long as usual.
	parts = 32

	// puzzleTime is enough for a browser that has no compiler for scripts.
	puzzleTime = 10 * time.Minute
	passTime   = 12 * time.Hour
	// clockSkew is how far ahead the clock of the node that set a puzzle may be.
	clockSkew = time.Minute

	version    = "1."
	cookieName = "seawall_pass"
	// maxCookies caps the passes that are tried in one Cookie line; the rest are ignored.
	maxCookies = 4

	stampSize     = 24 // a time and its signature
	stampTextSize = stampSize / 3 * 4
	forPuzzle     = 'p'
	forPass       = 'c'
	forID         = 'i'
)

// Gate sets puzzles and checks passes. Nodes with the same secret accept each other's.
type Gate struct {
	key  seal.Key
	bits int
	// prefix begins every puzzle.
	prefix string

	workPuzzleKey, workPassKey seal.Key
}

// New returns a gate whose puzzles take 32 × 2^bits hashes on average; bits is from 1 to 24.
func New(secret []byte, bits int) *Gate {
	return &Gate{
		key: seal.NewKey(secret, cookieName+version), bits: bits, prefix: version + strconv.Itoa(bits) + ".",
		workPuzzleKey: seal.NewKey(secret, WorkCookieName+version+"puzzle"), workPassKey: seal.NewKey(secret, WorkCookieName+version),
	}
}

// stamp needs one block of SHA-256 where HMAC needs more. The input has a fixed length and the digest
// is cut, so it cannot be extended.
func (g *Gate) stamp(purpose byte, client netip.Addr, second int64) (stamp [stampSize]byte) {
	binary.BigEndian.PutUint64(stamp[:], uint64(second))
	network := counters.SubnetKey(client.Unmap()).Bytes()
	input := append(append(make([]byte, 0, sha256.BlockSize), g.key[:]...), purpose)
	sum := sha256.Sum256(append(append(input, stamp[:8]...), network[:]...))
	copy(stamp[8:], sum[:])
	return stamp
}

func (g *Gate) appendStamp(dst []byte, purpose byte, client netip.Addr, second int64) []byte {
	stamp := g.stamp(purpose, client, second)
	return base64.RawURLEncoding.AppendEncode(dst, stamp[:])
}

// readStamp returns the time in a stamp, if that was made here for the purpose and the client's network.
func (g *Gate) readStamp(text []byte, purpose byte, client netip.Addr) (second int64, ok bool) {
	var got [stampSize]byte
	if len(text) != stampTextSize {
		return 0, false
	}
	if n, err := base64.RawURLEncoding.Decode(got[:], text); err != nil || n != stampSize {
		return 0, false
	}
	second = int64(binary.BigEndian.Uint64(got[:]))
	want := g.stamp(purpose, client, second)
	return second, subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

func seconds[T counters.Instant | time.Duration](t T) int64 { return int64(t) / int64(time.Second) }

// AppendPuzzle writes a puzzle for the client.
func (g *Gate) AppendPuzzle(dst []byte, client netip.Addr, now counters.Instant) []byte {
	return g.appendStamp(append(dst, g.prefix...), forPuzzle, client, seconds(now))
}

// Redeem checks a solution, and if it is right appends the Set-Cookie line of the pass that it earns. The pass
// keeps the latest stamp in cookies that is for another network, as a browser may alternate between IPv4 and IPv6.
func (g *Gate) Redeem(dst, solution, cookies []byte, client netip.Addr, secure bool, now counters.Instant) (_ []byte, ok bool) {
	puzzle, nonces, _ := bytes.Cut(solution, []byte{':'})
	stamp, ok := bytes.CutPrefix(puzzle, []byte(g.prefix))
	if !ok {
		return dst, false
	}
	set, ok := g.readStamp(stamp, forPuzzle, client)
	if !ok || !isCurrent(set, now) || !g.solves(puzzle, nonces) {
		return dst, false
	}
	expires := set + seconds(passTime)
	dst = g.appendStamp(append(dst, "Set-Cookie: "+cookieName+"="+version...), forPass, client, expires)
	for held := range passStamps(cookies) {
		if g.isForAnotherNetwork(held, client, now) {
			dst = append(append(dst, '.'), held...)
			break
		}
	}
	return wire.EndCookie(dst, expires-seconds(now), "", secure), true
}

// isCurrent reports whether a puzzle that was set in that second may still be handed in.
func isCurrent(set int64, now counters.Instant) bool {
	age := seconds(now) - set
	return age < seconds(puzzleTime) && age >= -seconds(clockSkew)
}

// solves stops at the first wrong part, so a guess costs the gate one hash.
func (g *Gate) solves(puzzle, nonces []byte) bool {
	message := append(make([]byte, 8, sha256.BlockSize), puzzle...)
	for part := range uint32(parts) {
		digits, rest, more := bytes.Cut(nonces, []byte{','})
		nonce, ok := wire.ParseNumber(digits, 1<<32) // any that is too large stops at the limit
		nonces = rest
		if !ok || nonce == 1<<32 || more != (part < parts-1) {
			return false
		}
		binary.BigEndian.PutUint32(message, part)
		binary.BigEndian.PutUint32(message[4:], uint32(nonce))
		if sum := sha256.Sum256(message); binary.BigEndian.Uint32(sum[:])>>(32-g.bits) != 0 {
			return false
		}
	}
	return true
}

// passStamps yields the stamps of the passes in a Cookie line. A pass has one or two, the latest first.
func passStamps(cookies []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for range maxCookies {
			_, rest, found := bytes.Cut(cookies, []byte(cookieName+"="+version))
			var value []byte
			value, cookies, _ = bytes.Cut(rest, []byte{';'})
			latest, earlier, hasTwo := bytes.Cut(bytes.TrimRight(value, " \t"), []byte{'.'})
			if !found || !yield(latest) || hasTwo && !yield(earlier) {
				return
			}
		}
	}
}

// HoldsPass reports whether a Cookie line has a pass, good or not.
func HoldsPass(cookies []byte) bool { return bytes.Contains(cookies, []byte(cookieName+"=")) }

// Admits reports whether a Cookie line holds a pass that is good for the client now.
func (g *Gate) Admits(cookies []byte, client netip.Addr, now counters.Instant) bool {
	for stamp := range passStamps(cookies) {
		if expires, ok := g.readStamp(stamp, forPass, client); ok && seconds(now) < expires {
			return true
		}
	}
	return false
}

// isForAnotherNetwork can check only the stamp's form and its time.
func (g *Gate) isForAnotherNetwork(stamp []byte, client netip.Addr, now counters.Instant) bool {
	expires, isForClient := g.readStamp(stamp, forPass, client)
	return !isForClient && seconds(now) < expires
}

// NetworkID stands for the holders of a network's passes, who are one client as they can share them.
func (g *Gate) NetworkID(client netip.Addr) uint64 {
	stamp := g.stamp(forID, client, 0)
	return max(binary.BigEndian.Uint64(stamp[8:]), 1)
}
