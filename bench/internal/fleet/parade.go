package fleet

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"seawall/bench/internal/loopback"
)

const (
	paradeConns    = 64
	paradePatience = 10 * time.Second
)

// Parade sends requests first to last-1 as fast as they are answered, from 127.0.0.1 as a trusted proxy would.
// Each has an address, a shape and a cookie that no other has. In turn, the cookie is a forged one of the shield's,
// an invented session, or the real one that the reply before it set. It also returns how many were real.
func Parade(ctx context.Context, to *loopback.Port, first, last int) (got Tally, genuine int, err error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	s := &site{nodes: []*loopback.Port{to}, abort: abort}
	var score scoreboard
	var taken, returned atomic.Int64
	var conns sync.WaitGroup
	for range paradeConns {
		conns.Go(func() {
			t := tab{site: s, client: client{jar: newJar()}}
			defer t.hangUp()
			for ctx.Err() == nil {
				n := first + int(taken.Add(1)) - 1
				if n >= last {
					return
				}
				cookie, isGenuine := paradeCookie(n, t.jar.value(shieldCookie))
				if isGenuine {
					returned.Add(1)
				}
				t.jar, t.deadline = newJar(), time.Now().Add(paradePatience)
				_, miss := t.ask(http.MethodGet, deepPage(), paradeFields(n, cookie))
				score.bot(outcome{miss: miss}, 0)
			}
		})
	}
	conns.Wait()
	return score.result.Fleet, int(returned.Load()), context.Cause(ctx)
}

// paradeCookie is given the shield's cookie that the reply before set, if it set one.
func paradeCookie(n int, given string) (cookie string, isGenuine bool) {
	switch {
	case n%3 == 0:
		return SessionCookie + "=" + rand.Text(), false
	case n%3 == 1 && given != "":
		return shieldCookie + "=" + given, true
	}
	return shieldCookie + "=" + forge(given), false
}

// NthAddress scatters n over IPv4, for use as a key: it is never dialled. An odd multiplier never repeats a value.
func NthAddress(n int) netip.Addr {
	var addr [4]byte
	binary.BigEndian.PutUint32(addr[:], uint32(n+1)*2654435761)
	return netip.AddrFrom4(addr)
}

func paradeFields(n int, cookie string) []string {
	return []string{fmt.Sprintf("User-Agent: Mozilla/5.0 (build %d)", n), acceptPage, fmt.Sprintf("X-%x: 1", n),
		"X-Forwarded-For: " + NthAddress(n).String(), "Cookie: " + cookie}
}
