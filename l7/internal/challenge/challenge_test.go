package challenge

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"seawall/counters"
)

const start = counters.Instant(1_800_000_000 * time.Second)

var home = netip.MustParseAddr("192.0.2.7")

func easyGate() *Gate { return New([]byte("secret"), 6) }

// solve follows docs/reference/challenge.md.
func solve(puzzle string) string {
	bits, _ := strconv.Atoi(strings.Split(puzzle, ".")[1])
	message := append(make([]byte, 8), puzzle...)
	var nonces []string
	for nonce := uint32(0); len(nonces) < 32; nonce++ {
		binary.BigEndian.PutUint32(message, uint32(len(nonces)))
		binary.BigEndian.PutUint32(message[4:], nonce)
		if sum := sha256.Sum256(message); binary.BigEndian.Uint32(sum[:])>>(32-bits) == 0 {
			nonces = append(nonces, strconv.Itoa(int(nonce)))
		}
	}
	return puzzle + ":" + strings.Join(nonces, ",")
}

func solutionFor(g *Gate, client netip.Addr) string {
	return solve(string(g.AppendPuzzle(nil, client, start)))
}

func passFor(t testing.TB, g *Gate, client netip.Addr, secure bool, now counters.Instant) *http.Cookie {
	t.Helper()
	line, ok := g.Redeem(nil, []byte(solutionFor(g, client)), nil, client, secure, now)
	cookie, err := http.ParseSetCookie(strings.TrimSpace(strings.TrimPrefix(string(line), "Set-Cookie:")))
	if !ok || err != nil {
		t.Fatalf("redeemed: %v, %q: %v", ok, line, err)
	}
	return cookie
}

func sent(cookie *http.Cookie) []byte { return []byte(cookie.Name + "=" + cookie.Value) }

func TestAPassEndsAFixedTimeAfterItsPuzzleWasSet(t *testing.T) {
	g := easyGate()
	pass := passFor(t, g, home, true, start.Add(time.Minute))
	if !pass.HttpOnly || !pass.Secure || pass.Path != "/" || pass.MaxAge != 12*3600-60 || passFor(t, g, home, false, start).Secure {
		t.Fatalf("cookie %+v", pass)
	}
	if !g.Admits(sent(pass), home, start.Add(passTime-1)) || g.Admits(sent(pass), home, start.Add(passTime)) {
		t.Fatal("the pass does not end on time")
	}
	for after, want := range map[time.Duration]bool{puzzleTime - 1: true, puzzleTime: false, -clockSkew: true, -2 * clockSkew: false} {
		if _, ok := g.Redeem(nil, []byte(solutionFor(g, home)), nil, home, false, start.Add(after)); ok != want {
			t.Errorf("redeemed after %v: %v", after, ok)
		}
	}
}

func TestPuzzleAndPassAreBoundToTheNetwork(t *testing.T) {
	g, random := easyGate(), rand.New(rand.NewPCG(1, 2))
	for range 300 {
		raw, prefix := make([]byte, 4), 24
		if random.IntN(2) == 0 {
			raw, prefix = make([]byte, 16), 48
		}
		for i := range raw {
			raw[i] = byte(random.Uint32())
		}
		client, _ := netip.AddrFromSlice(raw)
		bit := random.IntN(8 * len(raw))
		raw[bit/8] ^= 0x80 >> (bit % 8)
		other, _ := netip.AddrFromSlice(raw)
		_, redeemed := g.Redeem(nil, []byte(solutionFor(g, client)), nil, other, false, start)
		admitted := g.Admits(sent(passFor(t, g, client, false, start)), other, start)
		if want := netip.PrefixFrom(client, prefix).Contains(other); redeemed != want || admitted != want {
			t.Fatalf("%v for %v: redeemed %v, admitted %v", client, other, redeemed, admitted)
		}
	}
}

func TestOnlyARightSolutionEarnsAPass(t *testing.T) {
	g := easyGate()
	right := solutionFor(g, home)
	puzzle, nonces, _ := strings.Cut(right, ":")
	first, _, _ := strings.Cut(nonces, ",")
	for name, wrong := range map[string]string{
		"empty": "", "no work": puzzle, "one short": right[:strings.LastIndexByte(right, ',')], "one over": right + ",1",
		"one part for all": puzzle + ":" + strings.Repeat(first+",", 31) + first,
		"made easier":      solve(strings.Replace(puzzle, "1.6.", "1.1.", 1)),
		"other secret":     solutionFor(New([]byte("other"), 6), home),
		"overflow":         puzzle + ":" + "18446744073709551616" + nonces,
		"pass as puzzle":   solve("1.6." + strings.TrimPrefix(passFor(t, g, home, false, start).Value, "1.")),
	} {
		if line, ok := g.Redeem(nil, []byte(wrong), nil, home, false, start); ok || len(line) > 0 {
			t.Errorf("%s earns %q", name, line)
		}
	}
	if g.Admits([]byte("seawall_pass=1."+strings.TrimPrefix(puzzle, "1.6.")), home, start.Add(-time.Second)) {
		t.Error("a puzzle serves as a pass")
	}
}

func TestThePassIsFoundAmongOtherCookies(t *testing.T) {
	g := easyGate()
	pass := string(sent(passFor(t, g, home, false, start)))
	for cookies, want := range map[string]bool{
		`a={"b":1}; ` + pass + " ;c=d": true, "seawall_pass=1.old; " + pass: true, pass + "A": false, pass[:len(pass)-1]: false, "": false,
	} {
		if New([]byte("secret"), 16).Admits([]byte(cookies), home, start) != want {
			t.Errorf("%q: want %v", cookies, want)
		}
	}
}

func TestNothingAllocates(t *testing.T) {
	g := easyGate()
	pass, solution, room := sent(passFor(t, g, home, false, start)), []byte(solutionFor(g, home)), make([]byte, 0, 8<<10)
	if n := testing.AllocsPerRun(100, func() {
		puzzle := g.AppendPuzzle(room, home, start)
		NetworkPage.Append(NetworkPage.AppendFields(puzzle, puzzle, nil), puzzle, nil)
		g.Redeem(room, solution, pass, home, true, start)
		g.Admits(pass, home, start)
	}); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}

func FuzzForgery(f *testing.F) {
	g := easyGate()
	pass, solution := sent(passFor(f, g, home, false, start)), solutionFor(g, home)
	puzzle, _, _ := strings.Cut(solution, ":")
	// What is signed is the stamp, which may stand in either of a pass's two places.
	_, stamp, _ := bytes.Cut(pass, []byte("="+version))
	f.Add(pass)
	f.Add([]byte(solution))
	f.Fuzz(func(t *testing.T, text []byte) {
		if g.Admits(text, home, start) && !bytes.Contains(text, stamp) {
			t.Fatal("a pass that was never given is good")
		}
		if _, ok := g.Redeem(nil, text, text, home, false, start); ok && (!bytes.HasPrefix(text, []byte(puzzle+":")) || bytes.Count(text, []byte{','}) != parts-1) {
			t.Fatal("a puzzle that was never set is solved")
		}
	})
}
