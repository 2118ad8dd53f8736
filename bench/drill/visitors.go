package drill

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"seawall/bench/internal/loopback"
)

const (
	regularRate = 2  // requests a second from each regular
	searchEvery = 10 // one in so many of them is a search
	// A regular needs a connection for each request that it is waiting on.
	connsPerRegular = regularRate*int(Patience/time.Second) + 1
)

// The second byte of each kind of client's address.
const (
	probeGroup = 10 * (iota + 1)
	regularGroup
	newcomerGroup
	attackerGroup
)

var (
	errNoReply    = errors.New("closed")
	errWrongReply = errors.New("wrong reply")
	errLate       = errors.New("late")
)

// site is what clients talk to: the proxy's port, or the origin's own.
type site struct {
	port   *loopback.Port
	origin *origin
}

// visitor is an honest client with a browser's habits.
type visitor struct {
	site   site
	client loopback.Client
	idle   chan *net.TCPConn // connections beyond its capacity are closed after use
}

// visit fetches target by the deadline. Like a browser, it tries once more on
// a new connection if a reused one closes before the first byte of the reply.
func (v *visitor) visit(ctx context.Context, target string, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	select {
	case conn := <-v.idle:
		if err := v.fetch(conn, target, deadline); !errors.Is(err, errNoReply) {
			return err
		}
	default:
	}
	conn, err := v.client.Dial(ctx, v.site.port)
	if err != nil {
		return lateOr(err, errNoReply)
	}
	return v.fetch(conn, target, deadline)
}

// fetch takes over conn, and keeps it for the next visit if it can.
func (v *visitor) fetch(conn *net.TCPConn, target string, deadline time.Time) error {
	_ = conn.SetDeadline(deadline)
	reusable, err := v.exchange(conn, target)
	if reusable {
		select {
		case v.idle <- conn:
			return err
		default:
		}
	}
	_ = conn.Close()
	return err
}

func (v *visitor) exchange(conn net.Conn, target string) (reusable bool, err error) {
	if _, err := io.WriteString(conn, openHead(http.MethodGet, target)+"\r\n"); err != nil {
		return false, lateOr(err, errNoReply)
	}
	in := bufio.NewReader(conn)
	if _, err := in.Peek(1); err != nil {
		return false, lateOr(err, errNoReply)
	}
	reply, err := http.ReadResponse(in, nil)
	if err != nil {
		return false, lateOr(err, errWrongReply)
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, 4*pageSize))
	switch {
	case reply.StatusCode != http.StatusOK:
		return false, fmt.Errorf("status %d", reply.StatusCode)
	case err != nil:
		return false, lateOr(err, errWrongReply)
	case string(body) != v.site.origin.page(target):
		return false, errWrongReply
	}
	return !reply.Close, nil
}

func (v *visitor) leave() {
	for len(v.idle) > 0 {
		_ = (<-v.idle).Close()
	}
}

// lateOr reduces a network error to one of the few causes that a Tally lists.
func lateOr(err, otherwise error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		return errLate
	}
	return otherwise
}

// openHead is a request's head without its final blank line. Visitors and
// attackers send the same fields, so that a proxy cannot tell them apart by those.
func openHead(method, target string) string {
	return method + " " + target + " HTTP/1.1\r\nHost: site.example\r\nUser-Agent: seawall-drill\r\nAccept: */*\r\n"
}

// regulars come back again and again on kept connections.
func (r *run) regulars(ctx context.Context) {
	crowd := make([]visitor, r.plan.Regulars)
	for i := range crowd {
		crowd[i] = visitor{r.site, loopback.Client{Group: regularGroup, Index: i}, make(chan *net.TCPConn, connsPerRegular)}
		defer crowd[i].leave()
	}
	r.arrivals(ctx, len(crowd)*regularRate, &r.score.result.Regulars, func(n int) (*visitor, string) {
		who, round := n%len(crowd), n/len(crowd)
		if (who+round)%searchEvery == 0 {
			return &crowd[who], searchPath
		}
		return &crowd[who], pagePath
	})
}

// newcomers each ask for one page, from an address that was never seen before.
func (r *run) newcomers(ctx context.Context) {
	r.arrivals(ctx, r.plan.Newcomers, &r.score.result.Newcomers, func(n int) (*visitor, string) {
		return &visitor{site: r.site, client: loopback.Client{Group: newcomerGroup, Index: n}}, pagePath
	})
}

// arrivals starts perSecond evenly spaced visits a second, without waiting for
// replies, and returns when the last has ended. Those of the warm-up do not count.
func (r *run) arrivals(ctx context.Context, perSecond int, tally *Tally, next func(n int) (*visitor, string)) {
	var visits sync.WaitGroup
	defer visits.Wait()
	for n := 0; perSecond > 0; n++ {
		offset := time.Duration(n)*time.Second/time.Duration(perSecond) - r.plan.WarmUp
		due := r.start.Add(offset)
		if offset >= r.plan.Duration || !sleep(ctx, time.Until(due)) {
			return
		}
		who, path := next(n)
		visits.Go(func() {
			lag := time.Since(due)
			err := who.visit(ctx, fmt.Sprintf("%s?visit=%d-%d", path, who.client.Group, n), due.Add(Patience))
			if offset >= 0 {
				r.score.visited(tally, outcome{offset, lag, time.Since(due), err})
			}
		})
	}
}
