package drill

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/loopback"
)

const (
	// The limits are low, so that a trickle is enough to cross them.
	stayFlags       = "--rate 20/s --max-body 64KiB --risk-size 16KiB --risk-rate 10/s --upstream-concurrency 4"
	stayRegulars    = 30
	stayOriginConns = 64
)

// Stay runs the sample site behind executable, a Seawall binary, with its dashboard open and under 200 requests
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
	var ports [3]*loopback.Port
	for i := range ports {
		if ports[i], err = loopback.Reserve(); err != nil {
			return err
		}
		defer ports[i].Close()
	}
	originPort, frontPort, adminAddr := ports[0], ports[1], ports[2].Addr().String()
	playing, stop := context.WithCancel(ctx)
	defer stop()
	origin, err := startOrigin(playing, originPort, stayOriginConns)
	if err != nil {
		return err
	}
	cmd := exec.Command(executable, append(strings.Fields(stayFlags), "--listen", frontPort.Addr().String(), "--upstream", originPort.Addr().String(),
		"--shm", "off", "--state-dir", state, "--admin", adminAddr, "--admin-token-file", tokenFile)...)
	// The user's own settings could join it to a real cluster, where a ban made for fun would count.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(strings.ToUpper(entry), "SEAWALL_") })
	guarded := site{port: frontPort, origin: origin}
	proxy, err := child.Start(playing, cmd, guarded.probe)
	if err != nil {
		return err
	}
	defer proxy.Stop()
	go func() {
		<-proxy.Exited()
		stop()
	}()
	fmt.Fprintf(out, "\nThe site stays up for %.0f minutes, with %d regulars and four clients that misbehave, behind\n\n    seawall %s\n\n"+
		"Dashboard:  http://%s/#token=%s\nTerminal:   seawall top --admin %[4]s\n\nThe token lets you ban them, and ends with this demo. Ctrl-C stops it.\n",
		longestDrill.Minutes(), stayRegulars, stayFlags, adminAddr, token)
	(&run{site: guarded, start: time.Now()}).linger(playing)
	if ctx.Err() != nil {
		return nil
	}
	return proxy.Err()
}

// linger ignores what its clients are answered: the dashboard shows that.
func (r *run) linger(ctx context.Context) {
	var actors sync.WaitGroup
	defer actors.Wait()
	act := func(perSecond int, visit func(n int, due time.Time)) {
		actors.Go(func() { r.pace(ctx, perSecond, time.Second, 0, longestDrill, visit) })
	}
	keeper := func(crowd, index int) *visitor {
		v := r.newVisitor(crowd, index)
		v.idle = make(chan net.Conn, connsPerRegular)
		context.AfterFunc(ctx, v.leave)
		return &v
	}
	var regulars []*visitor
	for i := range stayRegulars {
		regulars = append(regulars, keeper(regularCrowd, i))
	}
	act(stayRegulars, func(n int, due time.Time) {
		// Squaring makes some of them busier than others.
		luck := float64(n*37%101) / 101
		i := int(luck * luck * stayRegulars)
		if n%3 == 0 {
			regulars[i].upload(ctx, (40+n%50)<<(i%8), due)
		} else {
			_ = regulars[i].visit(ctx, usualPath(n, stayRegulars), due.Add(Patience))
		}
	})
	flooder, searcher, uploader, idler := keeper(attackerCrowd, 7), keeper(attackerCrowd, 300), keeper(attackerCrowd, 601), keeper(attackerCrowd, 902)
	act(110, func(n int, due time.Time) {
		const swell = 40 * time.Second
		if height := 0.65 + 0.35*math.Sin(2*math.Pi*float64(due.Sub(r.start))/float64(swell)); float64(n*37%101)/101 < height {
			_ = flooder.visit(ctx, PagePath, due.Add(Patience))
		}
	})
	act(18, func(_ int, due time.Time) { _ = searcher.visit(ctx, searchPath, due.Add(Patience)) })
	act(15, func(_ int, due time.Time) { uploader.upload(ctx, 40<<10, due) })
	act(1, func(int, time.Time) { idler.dawdle(ctx) })
}

func (v *visitor) upload(ctx context.Context, size int, due time.Time) {
	ctx, cancel := context.WithDeadline(ctx, due.Add(Patience))
	defer cancel()
	if conn, err := v.client.Dial(ctx, v.site.port); err == nil {
		_, _, _ = v.fetch(ctx, conn, fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", openHead(http.MethodPost, uploadPath), size, v.site.origin.filler[:size]))
	}
}

// dawdle sends a head without its end, and waits to be turned away.
func (v *visitor) dawdle(ctx context.Context) {
	const longestWait = 15 * time.Second
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	if conn, err := v.client.Dial(ctx, v.site.port); err == nil {
		_, _, _ = v.fetch(ctx, conn, openHead(http.MethodGet, PagePath))
	}
}
