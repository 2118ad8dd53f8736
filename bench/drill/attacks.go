package drill

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"seawall/bench/internal/loopback"
)

// The limits that a proxy is given in a drill, unless its attack names others. The attacks are cut to fit them.
const (
	Slots   = 4000    // client connections in all
	Rate    = 20      // requests a second from one address
	MaxBody = 1 << 20 // bytes in a request's body
)

const (
	ramp           = time.Second // over which an attack's connections first open
	reconnectAfter = 500 * time.Millisecond
	floor          = 256 // bytes a second: Seawall's default --min-rate
	heavyRate      = Rate * 8 / 10
	heavyBody      = MaxBody * 8 / 10
	// Each of an address's connections takes its turn this often, so the rate
	// holds until replies take longer than that.
	heavyTurn = 2 * time.Second
)

// Attack is a pattern of load, from those that Attacks lists.
type Attack struct {
	Name string
	// Slots and Rate, if set, replace the usual limits.
	Slots, Rate int
	// Overload marks an attack on the origin's time, for a proxy that knows the number of Workers.
	Overload bool
	// Challenge marks one that calls for a proof of work as well.
	Challenge bool
	// Tenants has every client name its tenant in TenantField. The attackers share one.
	Tenants bool
	// Secure has every client speak TLS, and DearKey calls for an RSA certificate.
	Secure, DearKey bool
	// Patient marks attackers that need a long warm-up, in which they behave well.
	Patient bool

	connections int // at most
	addresses   int
	window      int // a fixed receive buffer, if set
	// An attack is played by each connection, or as a flood, or by a tool.
	play  func(context.Context, attacker)
	flood *flood
	tool  *tool
}

// Attacks lists the drills. Drill 1 is the first.
func Attacks() []Attack {
	// Too long to finish in a drill, too short to be refused for its size.
	slowPost := postHead(MaxBody / 4)
	return slices.Concat([]Attack{
		{Name: "slow heads", connections: 6000, addresses: 3000,
			play: trickle(openHead(http.MethodGet, PagePath)+"X-Padding: ", 1, 2*time.Second)},
		{Name: "slow bodies", connections: 6000, addresses: 3000,
			play: trickle(slowPost+"x", 1, 2*time.Second)},
		{Name: "bodies just above the floor", connections: 6000, addresses: 3000,
			play: trickle(slowPost+strings.Repeat("x", 8<<10), floor*5/4, time.Second)},
		{Name: "slow readers", connections: 1000, addresses: 1000, window: 4096,
			play: readSlowly},
		{Name: "large and frequent bodies", connections: 20 * heavyRate * int(heavyTurn/time.Second), addresses: 20,
			play: postSteadily([]byte(postHead(heavyBody) + strings.Repeat("x", heavyBody)))},
	}, overloads(), tlsAttacks(), outsideAttacks())
}

// Scaled is the same attack from a share of its addresses: one at least, all at most.
func (a Attack) Scaled(share float64) Attack {
	if a.addresses > 0 {
		each := a.connections / a.addresses
		a.addresses = min(a.addresses, max(1, int(math.Round(float64(a.addresses)*share))))
		a.connections = a.addresses * each
	}
	return a
}

func (a Attack) String() string {
	if a.flood != nil {
		return fmt.Sprintf("%s: %d requests a second from %d addresses", a.Name, time.Duration(a.addresses)*time.Second/a.flood.every, a.addresses)
	}
	return fmt.Sprintf("%s: %d connections from %d addresses", a.Name, a.connections, a.addresses)
}

func postHead(size int) string {
	return fmt.Sprintf("%sContent-Type: application/octet-stream\r\nContent-Length: %d\r\n\r\n",
		openHead(http.MethodPost, uploadPath), size)
}

// attack plays the plan's attack until ctx ends.
func (r *run) attack(ctx context.Context) error {
	a := r.plan.Attack
	switch {
	case a.tool != nil:
		return r.playTool(ctx, a.tool)
	case a.flood != nil:
		r.flood(ctx, a.flood)
		return nil
	}
	var attackers sync.WaitGroup
	for i := range a.connections {
		client := loopback.Scattered(attackerCrowd, r.firstAttacker+i%a.addresses)
		client.Window = a.window
		attackers.Go(func() { a.play(ctx, attacker{r, client, float64(i) / float64(a.connections)}) })
	}
	attackers.Wait()
	return nil
}

// attacker holds at most one connection at a time.
type attacker struct {
	run    *run
	client loopback.Client
	place  float64 // among the attackers, from 0 to 1
}

// due is its moment when all the attackers are spread evenly over period.
func (a attacker) due(period time.Duration) time.Time {
	return a.run.start.Add(time.Duration(a.place * float64(period)))
}

// connect calls use with a new connection, and resets that when ctx ends. It does
// nothing if the connection is refused.
func (a attacker) connect(ctx context.Context, use func(*net.TCPConn)) {
	conn, err := a.client.Dial(ctx, a.run.site.port)
	if err != nil {
		return
	}
	a.run.score.opened()
	defer a.run.score.closed()
	defer loopback.Reset(conn)
	defer context.AfterFunc(ctx, func() { loopback.Reset(conn) })()
	use(conn)
}

// keepConnecting calls connect when the attacker is due, and again after a pause whenever the connection ends.
func (a attacker) keepConnecting(ctx context.Context, use func(*net.TCPConn)) {
	for wait := time.Until(a.due(ramp)); sleep(ctx, wait); wait = reconnectAfter {
		a.connect(ctx, use)
	}
}

// readStatus takes the first few bytes of a reply, and counts its status.
func (a attacker) readStatus(conn net.Conn) (int, error) {
	var start [len("HTTP/1.1 200")]byte
	if _, err := io.ReadFull(conn, start[:]); err != nil {
		return 0, err
	}
	status, _ := strconv.Atoi(string(start[len("HTTP/1.1 "):])) // nonsense counts as status 0
	a.run.score.answered(status)
	return status, nil
}

// trickle sends opening and then a few bytes at each interval. When it is
// answered or closed, it comes back after a pause.
func trickle(opening string, bytes int, interval time.Duration) func(context.Context, attacker) {
	first, drip := []byte(opening), []byte(strings.Repeat("x", bytes))
	return func(ctx context.Context, a attacker) {
		a.keepConnecting(ctx, func(conn *net.TCPConn) {
			for next := first; ; next = drip {
				if _, err := conn.Write(next); err != nil {
					return
				}
				_ = conn.SetReadDeadline(time.Now().Add(interval))
				if _, err := a.readStatus(conn); !errors.Is(err, os.ErrDeadlineExceeded) {
					return
				}
			}
		})
	}
}

// readSlowly asks once for a large reply.
func readSlowly(ctx context.Context, a attacker) {
	if sleep(ctx, time.Until(a.due(ramp))) {
		a.connect(ctx, func(conn *net.TCPConn) { a.downloadSlowly(ctx, conn) })
	}
}

// keepReadingSlowly asks again, after a pause, whenever it is refused or closed.
func keepReadingSlowly(ctx context.Context, a attacker) {
	a.keepConnecting(ctx, func(conn *net.TCPConn) { a.downloadSlowly(ctx, conn) })
}

// downloadSlowly asks for a large reply, and takes 16 bytes of it a second.
func (a attacker) downloadSlowly(ctx context.Context, conn *net.TCPConn) {
	if _, err := io.WriteString(conn, openHead(http.MethodGet, downloadPath)+"\r\n"); err != nil {
		return
	}
	status, err := a.readStatus(conn)
	var few [16]byte
	// A read alone would not show a reset until the buffer had drained.
	for err == nil && status == http.StatusOK && sleep(ctx, time.Second) && loopback.Established(conn) {
		_, err = conn.Read(few[:])
	}
}

// postSteadily sends request at each of its turns, whatever the last answer was.
func postSteadily(request []byte) func(context.Context, attacker) {
	return func(ctx context.Context, a attacker) {
		due := a.due(heavyTurn)
		for sleep(ctx, time.Until(due)) {
			turnSpent := true
			a.connect(ctx, func(conn *net.TCPConn) {
				in := bufio.NewReader(conn)
				for a.post(conn, in, request) {
					due = nextTurn(due, time.Now())
					if !sleep(ctx, time.Until(due)) || !loopback.Established(conn) {
						turnSpent = false
						return
					}
				}
			})
			if turnSpent {
				due = nextTurn(due, time.Now())
			}
		}
	}
}

// nextTurn skips the turns that have passed: making up for them would break the rate limit.
func nextTurn(last, now time.Time) time.Time {
	return last.Add((now.Sub(last)/heavyTurn + 1) * heavyTurn)
}

// post reports whether conn can take another request.
func (a attacker) post(conn net.Conn, in *bufio.Reader, request []byte) bool {
	_, writeErr := conn.Write(request) // an early refusal may still be there to read
	reply, err := http.ReadResponse(in, nil)
	if err != nil {
		return false
	}
	a.run.score.answered(reply.StatusCode)
	_, err = io.Copy(io.Discard, reply.Body)
	return writeErr == nil && err == nil && !reply.Close
}
