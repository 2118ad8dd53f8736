package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall/bench/internal/child"
	"seawall/bench/internal/fleet"
	"seawall/bench/internal/gitea"
	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
	"seawall/bench/internal/stats"
	"seawall/l7/browsertest"
)

const (
	// userPatience is for one page, clone or push.
	userPatience = 10 * time.Second
	botPatience  = 3 * time.Second
	thinkingTime = 2 * time.Second
	// signedIn holds on a page of Gitea's that has the user's menu.
	signedIn = `document.querySelector('a[href="/user/settings"]')`
)

// giteaRun is a Gitea that is being measured.
type giteaRun struct {
	*lab
	*gitea.Gitea
	capacity float64 // deep pages a second
}

func (l *lab) gitea(ctx context.Context) error {
	// Gitea gets the proxy's core, or under a flood it would starve the browser.
	g, err := gitea.Install(ctx, l.matrix.gitea, l.onProxyCore)
	if err != nil {
		return err
	}
	defer g.Remove()
	f := giteaRun{lab: l, Gitea: g}
	if f.capacity, err = f.measureCapacity(ctx); err != nil {
		return err
	}
	t := newTable(l.out, "Gitea", fmt.Sprintf("Gitea serves %.1f deep pages a second, and the fleet asks for %d times that. "+
		"Each cell gives the tries that succeeded within %v, and their median and longest time.", f.capacity, fleet.Strength, userPatience),
		"Fleet", "Proxy", "Pages in Chromium, signed in", "git clone", "git push", "Fleet's views: tried, solved, served", "Generator's lag")
	var failures []error
	for _, bots := range fleet.Fleets() {
		if !strings.HasPrefix(bots.Number, "4") {
			continue
		}
		// Without a challenge, the fleet's two kinds are the same.
		if bots.Number == "4" && slices.Contains(l.proxies, bare) {
			failures = append(failures, f.trial(ctx, t, bare, g.Port, bots))
		}
		failures = append(failures, l.eachBuild(func(build proxy.Contender) error { return f.shieldedTrial(ctx, t, build, bots) }))
	}
	return errors.Join(failures...)
}

func (f giteaRun) anyPage() string { return f.Pages[rand.IntN(len(f.Pages))] }

// measureCapacity keeps a few requests under way, as many as keep a core busy.
func (f giteaRun) measureCapacity(ctx context.Context) (float64, error) {
	ask := func(page string) int { return load.Ask(ctx, f.Port, loopback.Client{}, page).Status }
	// Gitea takes a push in after it has answered it.
	if _, err := await(ctx, "Gitea to show the repository", func() bool { return ask(f.Pages[0]) == http.StatusOK }); err != nil {
		return 0, err
	}
	var served atomic.Int64
	var clients errgroup.Group
	start := time.Now()
	for range 4 {
		clients.Go(func() error {
			for ; time.Since(start) < f.overloadDuration; served.Add(1) {
				page := f.anyPage()
				if status := ask(page); status != http.StatusOK {
					return fmt.Errorf("with no flood, %s gave status %d", page, status)
				}
			}
			return nil
		})
	}
	err := clients.Wait()
	return float64(served.Load()) / time.Since(start).Seconds(), err
}

func (f giteaRun) shieldedTrial(ctx context.Context, t table, build proxy.Contender, bots fleet.Fleet) error {
	settings := proxy.Settings{
		Site: &proxy.Site{}, Flags: []string{"--shield", "--challenge-bits", smallPuzzle},
		Policy: fmt.Sprintf("members: {cookies: [%s], check: %s}\n", gitea.SessionCookie, gitea.AccountPath),
	}
	sharingOurCore := lab{dir: f.dir} // Gitea has the proxy's core
	s, err := child.Serve(ctx, sharingOurCore.front(build, settings), f.Port.Addr(), gitea.Healthy)
	if err != nil {
		return err
	}
	defer s.Close()
	return errors.Join(f.trial(ctx, t, build.Name, s.Port, bots), s.Err())
}

// trial has the user sign in and work, first in peace and then under the fleet.
func (f giteaRun) trial(ctx context.Context, t table, name string, front *loopback.Port, bots fleet.Fleet) error {
	profile, err := os.MkdirTemp(f.dir, "browser-")
	if err != nil {
		return err
	}
	tab, err := browsertest.Launch(ctx, profile)
	if err != nil {
		return err
	}
	defer tab.Stop()
	if err := f.signIn(tab, front); err != nil {
		return fmt.Errorf("%s: sign in: %w", name, err)
	}
	calm := f.work(ctx, tab, front, cmp.Or(f.matrix.warmUp, 15*time.Second))
	t.row(slices.Concat([]string{"None", name}, calm, []string{"-", "-"})...)

	flooding, stop := context.WithCancel(ctx)
	var flooded []string
	var user sync.WaitGroup
	user.Go(func() {
		defer stop()
		flooded = f.work(flooding, tab, front, cmp.Or(f.matrix.duration, 40*time.Second))
	})
	got, lag, err := fleet.Flood(flooding, front, bots, fleet.Strength*f.capacity, botPatience, f.Pages)
	stop()
	user.Wait()
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	t.row(slices.Concat([]string{bots.String(), name}, flooded, []string{fleetViews(got), milliseconds(float64(lag))})...)
	return f.Restart(ctx)
}

func (f giteaRun) signIn(tab *browsertest.Tab, front *loopback.Port) error {
	deadline := time.Now().Add(3 * userPatience)
	if err := tab.Open(deadline, "http://"+front.Addr().String()+"/user/login", "document.getElementById('user_name')"); err != nil {
		return err
	}
	if _, err := tab.Run(deadline, fmt.Sprintf(`{ const form = document.getElementById('user_name').form;
		form.user_name.value = %q; form.password.value = %q; form.submit() }`, gitea.User, f.Password)); err != nil {
		return err
	}
	return tab.Await(deadline, signedIn)
}

// work browses, clones and pushes side by side, and returns a cell for each.
func (f giteaRun) work(ctx context.Context, tab *browsertest.Tab, front *loopback.Port, length time.Duration) []string {
	tasks := []func(context.Context) error{
		func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			return tab.Open(deadline, "http://"+front.Addr().String()+f.anyPage(), signedIn+" && document.querySelector('.page-content.repository')")
		},
		func(ctx context.Context) error { return f.Clone(ctx, front) },
		func(ctx context.Context) error { return f.Push(ctx, front) },
	}
	cells := make([]string, len(tasks))
	var working sync.WaitGroup
	for i, task := range tasks {
		working.Go(func() { cells[i] = f.repeat(ctx, task, length) })
	}
	working.Wait()
	return cells
}

func (f giteaRun) repeat(ctx context.Context, task func(context.Context) error, length time.Duration) string {
	var times []time.Duration
	tries := 0
	for end := time.Now().Add(length); load.Sleep(ctx, thinkingTime) == nil && (tries == 0 || time.Now().Before(end)); tries++ {
		begun := time.Now()
		trying, cancel := context.WithTimeout(ctx, userPatience)
		err := task(trying)
		cancel()
		if err != nil {
			fmt.Fprintln(f.progress, "gitea:", err)
			continue
		}
		times = append(times, time.Since(begun))
	}
	return fmt.Sprintf("%d of %d; %s, %s", len(times), tries, milliseconds(stats.Median(times)), milliseconds(stats.Quantile(times, 1)))
}
