package drill

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/puzzle"
)

// TenantField is where clients name their tenant, in the drills that have tenants.
const TenantField = "X-Tenant"

const (
	regularRate = 2  // requests a second from each regular
	searchEvery = 10 // one in so many of them is a search
	// A regular needs a connection for each request that it is waiting on.
	connsPerRegular = regularRate*int(Patience/time.Second) + 1
	honestTenants   = 5
	// A visitor reads no more of a reply, and then closes its connection.
	longestReply = 64 << 10
)

const (
	probeCrowd = iota
	regularCrowd
	newcomerCrowd
	attackerCrowd
)

var (
	errNoReply    = errors.New("closed")
	errWrongReply = errors.New("wrong reply")
	errCutShort   = errors.New("cut short")
	errLate       = errors.New("late")
)

// refusal is a reply with a status other than the one that was hoped for.
type refusal struct {
	status int
	puzzle string // if it is a challenge
}

func (r refusal) Error() string { return fmt.Sprintf("status %d", r.status) }

// site is what clients talk to: the proxy's port, or the origin's own.
type site struct {
	port   *loopback.Port
	origin *origin
	secure bool
}

// visitor is a client with a browser's habits.
type visitor struct {
	site    site
	client  loopback.Client
	fields  string        // further lines for each head
	idle    chan net.Conn // connections beyond its capacity are closed after use
	counter *scoreboard   // counts its connections, if it is an attacker
}

// visit fetches target by the deadline.
func (v *visitor) visit(ctx context.Context, target string, deadline time.Time) error {
	reply, body, err := v.ask(ctx, openHead(http.MethodGet, target), deadline)
	switch {
	case err != nil:
		return err
	case reply.StatusCode != http.StatusOK:
		return refusal{reply.StatusCode, reply.Header.Get(puzzle.Field)}
	case string(body) != v.site.origin.page(target):
		return errWrongReply
	}
	return nil
}

// ask makes one request. Like a browser, it tries once more on a new connection
// if a reused one closes before the first byte of the reply.
func (v *visitor) ask(ctx context.Context, head string, deadline time.Time) (*http.Response, []byte, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	head += v.fields + "\r\n"
	select {
	case conn := <-v.idle:
		if reply, body, err := v.fetch(ctx, conn, head); !errors.Is(err, errNoReply) {
			return reply, body, err
		}
	default:
	}
	conn, err := v.client.Dial(ctx, v.site.port)
	if err != nil {
		return nil, nil, lateOr(err, errNoReply)
	}
	if v.counter != nil {
		v.counter.opened()
	}
	if v.site.secure {
		return v.fetch(ctx, tls.Client(conn, loopback.TLS()), head)
	}
	return v.fetch(ctx, conn, head)
}

// fetch takes over conn, and keeps it for the next visit if it can.
func (v *visitor) fetch(ctx context.Context, conn net.Conn, head string) (*http.Response, []byte, error) {
	inTime := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	reply, body, err := exchange(conn, head)
	if inTime() && err == nil && !reply.Close && len(body) < longestReply {
		select {
		case v.idle <- conn:
			return reply, body, nil
		default:
		}
	}
	v.hangUp(conn)
	return reply, body, err
}

func exchange(conn net.Conn, head string) (*http.Response, []byte, error) {
	if _, err := io.WriteString(conn, head); err != nil {
		return nil, nil, lateOr(err, errNoReply)
	}
	in := bufio.NewReaderSize(conn, 2*pageSize)
	if _, err := in.Peek(1); err != nil {
		return nil, nil, lateOr(err, errNoReply)
	}
	method, _, _ := strings.Cut(head, " ")
	reply, err := http.ReadResponse(in, &http.Request{Method: method})
	if err != nil {
		return nil, nil, lateOr(err, errCutShort)
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, longestReply))
	if err != nil {
		return nil, nil, lateOr(err, errCutShort)
	}
	return reply, body, nil
}

func (v *visitor) hangUp(conn net.Conn) {
	_ = conn.Close()
	if v.counter != nil {
		v.counter.closed()
	}
}

func (v *visitor) leave() {
	for len(v.idle) > 0 {
		v.hangUp(<-v.idle)
	}
}

// lateOr reduces a network error to one of the few causes that a Tally lists.
func lateOr(err, otherwise error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		return errLate
	}
	return otherwise
}

// openHead is a browser's navigation without its final blank line. Visitors and
// attackers send the same fields, so that a proxy cannot tell them apart by those.
func openHead(method, target string) string {
	return method + " " + target + " HTTP/1.1\r\nHost: site.example\r\nUser-Agent: seawall-drill\r\n" +
		"Accept: text/html,*/*;q=0.8\r\nSec-Fetch-Mode: navigate\r\nSec-Fetch-Dest: document\r\n"
}

// newVisitor keeps up to so many idle connections, until it leaves.
func (r *run) newVisitor(crowd, index, kept int) *visitor {
	v := &visitor{site: r.site, client: loopback.Scattered(crowd, index), idle: make(chan net.Conn, kept)}
	if r.plan.Attack.Tenants {
		tenant := index % honestTenants
		if crowd == attackerCrowd {
			tenant = honestTenants
		}
		v.fields = fmt.Sprintf("%s: tenant-%d\r\n", TenantField, tenant)
	}
	return v
}

// usualPath is the nth request of a crowd that takes turns, each member searching now and then.
func usualPath(n, crowd int) string {
	if (n%crowd+n/crowd)%searchEvery == 0 {
		return searchPath
	}
	return PagePath
}

// numbered makes a target that no other visit has, so that a reply cannot pass for another's.
func numbered(path string, crowd, n int) string {
	return fmt.Sprintf("%s?visit=%d", path, n*loopback.Crowds+crowd)
}

// regulars come back again and again on kept connections. A challenge is a miss for them.
func (r *run) regulars(ctx context.Context) {
	crowd := make([]*visitor, r.plan.regulars)
	for i := range crowd {
		crowd[i] = r.newVisitor(regularCrowd, i, connsPerRegular)
		defer crowd[i].leave()
	}
	r.pace(ctx, len(crowd)*regularRate, time.Second, -r.plan.WarmUp, r.plan.Duration, func(n int, due time.Time) {
		o, path := outcome{due: due.Sub(r.start), lag: time.Since(due)}, usualPath(n, len(crowd))
		o.err = crowd[n%len(crowd)].visit(ctx, numbered(path, regularCrowd, n), due.Add(Patience))
		o.latency = time.Since(due)
		if o.due < 0 {
			return
		}
		r.score.visited(&r.score.result.Regulars, o)
		if path == searchPath {
			r.score.visited(&r.score.result.Searches, o)
		}
	})
}

// newcomers each ask for one page, from an address that was never seen before. One that
// is challenged does the work, and its patience begins again when it has the solution.
func (r *run) newcomers(ctx context.Context) {
	r.pace(ctx, r.plan.newcomers, time.Second, -r.plan.WarmUp, r.plan.Duration, func(n int, due time.Time) {
		o := outcome{due: due.Sub(r.start), lag: time.Since(due)}
		v, target := r.newVisitor(newcomerCrowd, n, 0), numbered(PagePath, newcomerCrowd, n)
		o.err = v.visit(ctx, target, due.Add(Patience))
		if refused, _ := errors.AsType[refusal](o.err); refused.puzzle != "" {
			o.challenged = true
			due, o.err = v.passChallenge(ctx, target, refused.puzzle)
		}
		o.latency = time.Since(due)
		if o.due >= 0 {
			r.score.visited(&r.score.result.Newcomers, o)
		}
	})
}

// pace starts count evenly spaced visits in each period, between two times that are
// measured from the attack's start. It waits for no reply until the last has begun.
func (r *run) pace(ctx context.Context, count int, period, from, until time.Duration, visit func(n int, due time.Time)) {
	visits := ((until-from)*time.Duration(count) + period - 1) / period
	load.OnTime(ctx, int(visits), func(n int) time.Time { return r.start.Add(from + time.Duration(n)*period/time.Duration(count)) }, visit)
}
