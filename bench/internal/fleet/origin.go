package fleet

import (
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	mathrand "math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
)

// What a proxy may be told of the sample site.
const (
	SessionCookie = "sid"
	AccountPath   = "/account"
	AssetPrefix   = "/static/"
)

const (
	host = "site.example"
	// landingPath is the cheapest page there is.
	landingPath = "/about"
	quickPrefix = "/tags/"
	slowPrefix  = "/report/"
	pollPrefix  = "/updates/"
	longestPoll = 3 * time.Second
	// workField says from when to when a worker was held, in nanoseconds of Unix time.
	workField = "X-Work"
)

var (
	assets = []string{AssetPrefix + "site.css", AssetPrefix + "site.js", AssetPrefix + "logo.svg"}
	filler = strings.Repeat(".", 2<<10)
)

// deepPage is one of more pages than any cache could hold.
func deepPage() string {
	return fmt.Sprintf("/%s/%s/%010x/%s", pick([]string{"core/engine", "core/tools", "web/site", "docs/manual"}),
		pick([]string{"commit", "blame", "src", "compare"}), mathrand.Int64N(1<<40), pick([]string{"README.md", "lib/parse.c", "lib/net/dial.c"}))
}

// span is a stretch of time.
type span struct{ from, to time.Time }

func (s span) overlap(other span) time.Duration {
	return max(0, min(s.to.Sub(s.from), s.to.Sub(other.from), other.to.Sub(s.from), other.to.Sub(other.from)))
}

// origin behaves like a synchronous application server. Its workers take requests in order of arrival,
// and finish work whose caller has left. Their time is booked, not slept, so a late timer costs no capacity.
type origin struct {
	port     *loopback.Port
	stop     func()
	token    string
	pageTime time.Duration
	sessions sync.Map

	mu     sync.Mutex
	free   []time.Time // when each worker is next free
	pauses []span      // in order; nothing is done during one
}

// signIn returns the cookie of a new session.
func (o *origin) signIn() string {
	id := rand.Text()
	o.sessions.Store(id, true)
	return SessionCookie + "=" + id
}

func (o *origin) signedIn(r *http.Request) bool {
	cookie, err := r.Cookie(SessionCookie)
	if err != nil {
		return false
	}
	_, known := o.sessions.Load(cookie.Value)
	return known
}

// fractionOf is a number from 0 to 1 that depends only on the path, so that twin origins agree.
func fractionOf(path string) float64 {
	return float64(crc32.ChecksumIEEE([]byte(path))) / math.MaxUint32
}

// cost is how long a request holds a worker.
func (o *origin) cost(path string) time.Duration {
	jittered := time.Duration(float64(o.pageTime) * (0.75 + fractionOf(path)/2))
	switch {
	case path == landingPath:
		return min(o.pageTime/50, time.Millisecond)
	case path == AccountPath:
		return o.pageTime / 5
	case strings.HasPrefix(path, AssetPrefix):
		return o.pageTime / 50
	case strings.HasPrefix(path, pollPrefix):
		return 0
	case strings.HasPrefix(path, quickPrefix):
		return jittered / 4
	case strings.HasPrefix(path, slowPrefix):
		return jittered * 10
	}
	return jittered
}

// book gives a request that arrives now to the worker that is free first.
func (o *origin) book(now time.Time, cost time.Duration) span {
	o.mu.Lock()
	defer o.mu.Unlock()
	worker := slices.Index(o.free, slices.MinFunc(o.free, time.Time.Compare))
	from := now
	if o.free[worker].After(now) {
		from = o.free[worker]
	}
	o.free[worker] = o.finish(from, cost)
	return span{from, o.free[worker]}
}

// finish is when work that begins at from is done. The caller holds mu.
func (o *origin) finish(from time.Time, cost time.Duration) time.Time {
	to := from.Add(cost)
	for _, pause := range o.pauses {
		if pause.to.After(from) && (pause.from.Before(to) || !pause.from.After(from)) {
			to = to.Add(min(pause.to.Sub(pause.from), pause.to.Sub(from)))
		}
	}
	return to
}

func (o *origin) pause(during span) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pauses = append(o.pauses, during)
}

// poll waits for news, and holds no worker.
func (o *origin) poll(now time.Time, path string) span {
	o.mu.Lock()
	defer o.mu.Unlock()
	news := o.finish(now.Add(time.Duration(fractionOf(path)*float64(longestPoll))), 0)
	return span{news, news}
}

func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path, kind := r.URL.Path, "text/html; charset=utf-8"
	var work span
	if strings.HasPrefix(path, pollPrefix) {
		work, kind = o.poll(time.Now(), path), "application/json"
	} else {
		work = o.book(time.Now(), o.cost(path))
	}
	if !sleepUntil(r.Context(), work.to) {
		return
	}
	if path == AccountPath && !o.signedIn(r) {
		http.Redirect(w, r, "/sign-in", http.StatusSeeOther)
		return
	}
	if strings.HasPrefix(path, AssetPrefix) {
		kind = "text/plain"
	}
	body := stamp(o.token, r.RequestURI) + filler
	w.Header().Set("Content-Type", kind)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.Header().Set(workField, fmt.Sprint(work.from.UnixNano(), work.to.UnixNano()))
	_, _ = io.WriteString(w, body)
}

// stamp starts each reply, and ties it to its origin and to its request.
func stamp(token, target string) string { return "<!-- " + token + " " + target + " -->" }

// workOf reads a reply's workField.
func workOf(reply *http.Response) span {
	first, last, _ := strings.Cut(reply.Header.Get(workField), " ")
	from, _ := strconv.ParseInt(first, 10, 64) // without the field, the span is empty
	to, _ := strconv.ParseInt(last, 10, 64)
	return span{time.Unix(0, from), time.Unix(0, to)}
}

// sleepUntil reports whether ctx is still live then.
func sleepUntil(ctx context.Context, when time.Time) bool {
	return load.Sleep(ctx, time.Until(when)) == nil
}
