package drill

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"math"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"seawall/bench/internal/fleet"
	"seawall/bench/internal/loopback"
)

const (
	// The limits are low, so that a trickle is enough to cross them.
	stayFlags       = "--shield --rate 20/s --max-body 64KiB --risk-size 16KiB --risk-rate 10/s --upstream-concurrency 4"
	stayRegulars    = 30
	stayOriginConns = 64
	// A fleet joins after stayCalm, with stayFleetRate requests a second.
	stayCalm, stayFleetRate = 10 * time.Second, 150
)

// Stay runs the sample site behind executable, a Seawall binary, with its dashboard open and under 350 requests
// a second for it to show. It writes the dashboard's address to out, and ends with ctx or after half an hour.
func Stay(ctx context.Context, out io.Writer, executable string) error {
	state, err := os.MkdirTemp("", "seawall-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(state)
	token, tokenFile := rand.Text(), filepath.Join(state, "token")
	if err = os.WriteFile(tokenFile, []byte(token), 0o600); err != nil {
		return err
	}
	admin, err := loopback.Reserve()
	if err != nil {
		return err
	}
	defer admin.Close()
	playing, stop := context.WithCancel(ctx)
	defer stop()
	origin, err := startOrigin(playing, stayOriginConns)
	if err != nil {
		return err
	}
	defer origin.stop()
	flags := append(strings.Fields(stayFlags), "--admin", admin.Addr().String(), "--admin-token-file", tokenFile)
	proxy, err := origin.startFront(playing, demoFront(executable, state, flags), false)
	if err != nil {
		return err
	}
	defer proxy.Close()
	proxy.OnExit(func(error) { stop() })
	fmt.Fprintf(out, "\nThe site stays up for %.0f minutes, with %d regulars and four clients that misbehave, behind\n\n    seawall %s\n\n"+
		"In %.0f seconds a fleet joins them, with a fresh address for each request. See if you can stop it.\n\n"+
		"Dashboard:  http://%s/#token=%s\nTerminal:   seawall top --admin %[5]s --admin-token-file %[7]s\n\n"+
		"The token lets you make rules and bans, and ends with this demo. Ctrl-C stops it.\n",
		longestDrill.Minutes(), stayRegulars, stayFlags, stayCalm.Seconds(), admin.Addr(), token, tokenFile)
	(&run{site: site{port: proxy.Port, origin: origin}, start: time.Now()}).playStay(playing)
	if ctx.Err() != nil {
		return nil
	}
	return proxy.Err()
}

// playStay ignores the replies, since the dashboard shows them.
func (r *run) playStay(ctx context.Context) {
	var actors sync.WaitGroup
	defer actors.Wait()
	act := func(perSecond int, visit func(n int, due time.Time)) {
		actors.Go(func() { r.pace(ctx, perSecond, time.Second, 0, longestDrill, visit) })
	}
	keptVisitor := func(crowd, index int) *visitor {
		v := r.newVisitor(crowd, index, connsPerRegular)
		context.AfterFunc(ctx, v.leave)
		return v
	}
	var regulars []*visitor
	for i := range stayRegulars {
		regulars = append(regulars, keptVisitor(regularCrowd, i))
	}
	act(stayRegulars, func(n int, due time.Time) {
		// Squaring makes some of them busier than others.
		fraction := float64(n*37%101) / 101
		i := int(fraction * fraction * stayRegulars)
		if n%3 == 0 {
			regulars[i].upload(ctx, (40+n%50)<<(i%8), due)
		} else {
			_ = regulars[i].visit(ctx, usualPath(n, stayRegulars), due.Add(Patience))
		}
	})
	flooder, searcher, uploader, idler := keptVisitor(attackerCrowd, 7), keptVisitor(attackerCrowd, 300), keptVisitor(attackerCrowd, 601), keptVisitor(attackerCrowd, 902)
	act(110, func(n int, due time.Time) {
		const swell = 40 * time.Second
		if height := 0.65 + 0.35*math.Sin(2*math.Pi*float64(due.Sub(r.start))/float64(swell)); float64(n*37%101)/101 < height {
			_ = flooder.visit(ctx, PagePath, due.Add(Patience))
		}
	})
	act(18, func(_ int, due time.Time) { _ = searcher.visit(ctx, searchPath, due.Add(Patience)) })
	act(15, func(_ int, due time.Time) { uploader.upload(ctx, 40<<10, due) })
	actors.Go(func() { r.playFleet(ctx) })
	unfinished := openHead(http.MethodGet, PagePath)
	act(1, func(_ int, due time.Time) { idler.sendOnNewConn(ctx, unfinished, due.Add(15*time.Second)) })
}

func (r *run) playFleet(ctx context.Context) {
	ctx, cancel := context.WithDeadline(ctx, r.start.Add(longestDrill))
	defer cancel()
	pages := make([]string, 10_000)
	for i := range pages {
		pages[i] = fmt.Sprintf("%s%010x/main.c", blamePrefix, mathrand.Int64N(1<<40))
	}
	if sleep(ctx, stayCalm) {
		_, _, _ = fleet.Flood(ctx, r.site.port, fleet.Fleets()[0], stayFleetRate, Patience, pages)
	}
}

func (v *visitor) upload(ctx context.Context, size int, due time.Time) {
	v.sendOnNewConn(ctx, postHead(size)+string(v.site.origin.filler[:size]), due.Add(Patience))
}

func (v *visitor) sendOnNewConn(ctx context.Context, request string, deadline time.Time) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if conn, err := v.client.Dial(ctx, v.site.port); err == nil {
		_, _, _ = v.fetch(ctx, conn, request)
	}
}
