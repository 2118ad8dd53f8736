package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"seawall/bench/drill"
	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
	"seawall/bench/internal/stats"
)

const (
	mostFloodRounds = 3
	// A flood runs for floodLead before anybody is timed, and then for floodSpan.
	floodLead, floodSpan = time.Second, 3 * time.Second
	// These are for each round, at full scale.
	returningBrowsers, newBrowsers = 120, 45
	// The bystander has so many connections, and makes so many requests a second on them all.
	bystanders, bystanderRate = 4, 400
	inTime                    = time.Second
)

// onlooker is one proxy under a flood, and the honest clients that it has met.
type onlooker struct {
	proxy.Contender
	server server
	hello  []byte
	// capacity is how many hellos a second it answers.
	capacity float64
	// browsers hold a ticket each. bots and visits count the addresses used so far.
	browsers     []*tls.Config
	bots, visits int

	p99                      []time.Duration
	offered, answered        []float64
	returning, unlike, alike drill.Tally
}

// urgently is a prefix that puts a program ahead of the flood, whose core it shares. Only a privileged user has one.
var urgently = sync.OnceValue(func() []string {
	prefix := []string{"chrt", "--fifo", "1"}
	if prefixed(prefix, exec.Command("true")).Run() != nil {
		return nil
	}
	return prefix
})

func (l *lab) bystanders(ctx context.Context) error {
	origin, err := l.startOrigin(ctx, urgently()...)
	if err != nil {
		return err
	}
	defer origin.Close()
	note := fmt.Sprintf("Medians of %d interleaved rounds of %v; shares are of all rounds.", min(l.rounds, mostFloodRounds), floodSpan)
	if urgently() == nil {
		note += " Without real-time priority, the bystander also waits for the flood's generator."
	}
	t := newTable(l.out, "Bystanders", note,
		"Load", "Proxy", "Bystander's p99", "Returning", "New, unlike the flood", "New, like the flood", "Hellos a second", "Over its capacity", "Answered")
	for _, f := range l.floods {
		err = errors.Join(err, named(f.name, l.floodRow(ctx, t, f, origin.Port)))
	}
	return err
}

func (l *lab) floodRow(ctx context.Context, t table, f flood, origin *loopback.Port) error {
	contenders, err := l.contendersFor(f.work())
	if err != nil {
		return err
	}
	settings := row{}.defended()
	settings.TLS, settings.MaxConns = f.key, heldSlots
	if f.downloads > 0 {
		settings.Buffer = 256 << 10
	}
	var all []*onlooker
	var capacity float64
	for _, c := range contenders {
		o := &onlooker{Contender: c}
		if o.server, err = l.startProxy(ctx, c, origin, settings); err != nil {
			return err
		}
		defer o.server.Close()
		if o.capacity, err = o.prepare(ctx, f, l.scaled(returningBrowsers)); err != nil {
			return named(c.Name, err)
		}
		all, capacity = append(all, o), max(capacity, o.capacity)
	}
	for round := range min(l.rounds, mostFloodRounds) * len(all) {
		o := all[(round+round/len(all))%len(all)]
		if err := errors.Join(l.floodRound(ctx, o, f, 2*capacity*l.scale), o.server.awaitIdle(ctx)); err != nil {
			return named(o.Name, err)
		}
	}
	for _, o := range all {
		excess := "-"
		if o.capacity > 0 {
			excess = fmt.Sprintf("%.1f", stats.Median(o.offered)/o.capacity)
		}
		t.row(f.title, o.Name, milliseconds(stats.Median(o.p99)), share(o.returning), share(o.unlike), share(o.alike),
			count(stats.Median(o.offered)), excess, count(stats.Median(o.answered)))
	}
	return nil
}

// prepare has the returning browsers make their first visit, and finds how many hellos a second the proxy answers.
func (o *onlooker) prepare(ctx context.Context, f flood, browsers int) (capacity float64, err error) {
	for i := range browsers {
		config := f.work().TLS()
		config.ClientSessionCache = tls.NewLRUClientSessionCache(1)
		if _, err := load.Visit(ctx, o.server.Port, loopback.Client{Group: 2, Index: i}, config, "/"); err != nil {
			return 0, err
		}
		o.browsers = append(o.browsers, config)
	}
	if f.hellos == nil {
		return 0, nil
	}
	if o.hello, err = f.work().Hello(ctx, o.server.Port); err != nil {
		return 0, err
	}
	trial, err := load.Hellos(ctx, o.server.Port, f.work(), time.Second, "")
	o.bots = trial.Requests + 1
	return trial.PerSecond, err
}

func (l *lab) floodRound(ctx context.Context, o *onlooker, f flood, perSecond float64) error {
	const length = floodLead + floodSpan + inTime
	var running sync.WaitGroup
	// The bystander is a process of its own, so that it does not wait for the flood's goroutines.
	var bystander load.Report
	var err, downloadErr error
	running.Go(func() {
		work := load.Work{Path: "/", Connections: bystanders, Secure: true, Rate: bystanderRate, WarmUp: floodLead, Prefix: urgently()}
		bystander, err = load.H2load(ctx, o.server.Port, work, floodSpan, l.dir)
	})
	_ = load.Sleep(ctx, load.Opening)
	running.Go(func() { downloadErr = o.download(ctx, l.scaled(f.downloads), length) })
	running.Go(func() {
		sent, answered := o.sendHellos(ctx, perSecond, length)
		o.offered, o.answered = append(o.offered, float64(sent)/length.Seconds()), append(o.answered, float64(answered)/length.Seconds())
	})
	start, newcomers := time.Now().Add(floodLead), max(1, l.scaled(newBrowsers))
	for _, class := range []struct {
		tally   *drill.Tally
		configs []*tls.Config
	}{
		{&o.returning, o.browsers},
		{&o.unlike, several(newcomers, func() *tls.Config { return loopback.TLS("http/1.1") })},
		{&o.alike, several(newcomers, f.work().TLS)},
	} {
		first := o.visits
		o.visits += len(class.configs)
		running.Go(func() { o.visit(ctx, class.tally, class.configs, first, start) })
	}
	running.Wait()
	o.p99 = append(o.p99, bystander.P99)
	return errors.Join(err, downloadErr, row{}.checkStatuses(bystander))
}

func several(n int, newConfig func() *tls.Config) (configs []*tls.Config) {
	for range n {
		configs = append(configs, newConfig())
	}
	return configs
}

// visit has each client connect once, from an address that the proxy has never seen.
func (o *onlooker) visit(ctx context.Context, tally *drill.Tally, clients []*tls.Config, firstAddress int, start time.Time) {
	var served atomic.Int64
	due := func(i int) time.Time { return start.Add(floodSpan * time.Duration(i) / time.Duration(len(clients))) }
	load.OnTime(ctx, len(clients), due, func(i int, _ time.Time) {
		ctx, cancel := context.WithTimeout(ctx, inTime)
		defer cancel()
		if _, err := load.Visit(ctx, o.server.Port, loopback.Scattered(1, firstAddress+i), clients[i], "/"); err == nil {
			served.Add(1)
		}
	})
	tally.Visits, tally.Served = tally.Visits+len(clients), tally.Served+int(served.Load())
}

// awaitIdle lets a proxy work off what a flood has left in its backlog, as the next one needs the core.
func (s server) awaitIdle(ctx context.Context) error {
	const look = 100 * time.Millisecond
	_, err := await(ctx, "the proxy to fall idle", func() bool {
		before, _ := s.CPU() // a proxy that has ended fails its next round
		_ = load.Sleep(ctx, look)
		after, _ := s.CPU()
		return after-before < look/10
	})
	return err
}
