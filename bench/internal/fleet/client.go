package fleet

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"seawall/bench/internal/loopback"
	"seawall/bench/internal/puzzle"
)

// site is where requests go.
type site struct {
	nodes []*loopback.Port // each connection takes any one
	// token, if set, is the sample origin's, whose replies are then checked and whose pages have assets.
	token     string
	addresses addresses
	// received, if set, is told of the work behind each right reply.
	received func(span)
	// marks has each request say in MarkField whose it is.
	marks bool
	// abort ends a run whose generator cannot open a socket.
	abort func(error)
}

// In a marked drill, MarkField says whose a request is. No cohort and no suggested rule goes by that field.
const MarkField, BotMark, VisitorMark = "X-Request-Id", "bot", "visitor"

// skill is how far up the ladder a client can climb.
type skill int

const (
	climbsNothing skill = iota
	followsRefresh
	solves
)

// mostRungs ends a view that goes round in circles.
const mostRungs = 6

// client is a visitor or a bot, for the length of one view.
type client struct {
	shape  *shape
	jar    *jar
	skill  skill
	assets bool // it loads a page's assets
	from   loopback.Client
	isBot  bool
	roams  bool // it takes a fresh address for every request, in place of from
}

// outcome is what came of a view.
type outcome struct {
	miss       string // why it was not served; empty if it was
	challenged bool
	solved     bool // a solution was accepted
}

// The causes of a miss, beside a refusal's status.
const (
	missLate       = "late"
	missBroken     = "broken"
	missWrong      = "wrong reply"
	missChallenged = "challenge"
	ofAsset        = "asset " // before the cause, if the page itself came
)

// view loads a page, and then its assets side by side.
func (s *site) view(ctx context.Context, c client, target string, deadline time.Time) outcome {
	first := tab{site: s, client: c, deadline: deadline}
	defer first.hangUp()
	result := first.navigate(ctx, target)
	if result.miss != "" || !c.assets || s.token == "" {
		return result
	}
	misses := make([]string, len(assets))
	var loading sync.WaitGroup
	for i := 1; i < len(assets); i++ {
		loading.Go(func() {
			other := tab{site: s, client: c, deadline: deadline}
			defer other.hangUp()
			_, misses[i] = other.ask(http.MethodGet, assets[i], c.shape.asset)
		})
	}
	_, misses[0] = first.ask(http.MethodGet, assets[0], c.shape.asset)
	loading.Wait()
	for _, miss := range misses {
		if miss != "" {
			result.miss = ofAsset + miss
		}
	}
	return result
}

// tab makes one request after another, on one connection for as long as it can.
type tab struct {
	site *site
	client
	deadline time.Time
	conn     *os.File
}

// navigate gets a page, and climbs the ladder as far as the client can.
func (t *tab) navigate(ctx context.Context, target string) (result outcome) {
	for range mostRungs {
		reply, miss := t.ask(http.MethodGet, target, t.shape.page)
		result.miss = miss
		if reply == nil || reply.StatusCode == http.StatusOK {
			return result
		}
		task := reply.Header.Get(puzzle.Field)
		wait, refreshes := refreshOf(reply)
		if task == "" && !refreshes {
			return result
		}
		result.challenged, result.miss = true, missChallenged
		switch {
		case task != "" && t.skill >= solves:
			if !t.handIn(ctx, target, task) {
				return result
			}
			result.solved = true
		case refreshes && t.skill >= followsRefresh:
			if again := time.Now().Add(wait); again.After(t.deadline) || !sleepUntil(ctx, again) {
				return result
			}
		default:
			return result
		}
	}
	return result
}

func refreshOf(reply *http.Response) (time.Duration, bool) {
	number, _, _ := strings.Cut(reply.Header.Get("Refresh"), ";")
	seconds, err := strconv.ParseUint(strings.TrimSpace(number), 10, 16)
	return time.Duration(seconds) * time.Second, err == nil
}

// handIn solves a puzzle, and reports whether the solution was accepted.
func (t *tab) handIn(ctx context.Context, target, task string) bool {
	ctx, cancel := context.WithDeadline(ctx, t.deadline)
	defer cancel()
	solution, err := puzzle.Solve(ctx, task)
	if err != nil {
		return false
	}
	reply, _ := t.ask(http.MethodHead, target, append(slices.Clip(t.shape.asset), puzzle.SolutionField+": "+solution))
	return reply != nil && reply.StatusCode == http.StatusNoContent
}

// ask returns the reply if a whole one came, and a miss unless that is the right 200.
func (t *tab) ask(method, target string, fields []string) (reply *http.Response, miss string) {
	kept := t.conn != nil
	reply, right, err := t.exchange(method, target, fields)
	if err != nil || reply.Close || t.roams {
		t.hangUp()
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, missLate
	case err != nil && kept:
		// As browsers do when a server has closed an idle connection.
		return t.ask(method, target, fields)
	case err != nil:
		return nil, missBroken
	}
	t.jar.keep(reply)
	switch {
	case reply.StatusCode != http.StatusOK:
		return reply, strconv.Itoa(reply.StatusCode)
	case !right:
		return reply, missWrong
	case t.site.received != nil:
		t.site.received(workOf(reply))
	}
	return reply, ""
}

var readers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

// exchange reports whether the reply's body is that of the site's origin for target.
func (t *tab) exchange(method, target string, fields []string) (reply *http.Response, right bool, err error) {
	if err = t.connect(); err != nil {
		return nil, false, err
	}
	if _, err = t.conn.WriteString(t.head(method, target, fields)); err != nil {
		return nil, false, err
	}
	in := readers.Get().(*bufio.Reader)
	defer readers.Put(in)
	in.Reset(t.conn)
	if reply, err = http.ReadResponse(in, &http.Request{Method: method}); err != nil {
		return nil, false, err
	}
	right = t.site.token == "" || reply.StatusCode == http.StatusOK && startsWith(reply.Body, stamp(t.site.token, target))
	_, err = io.Copy(io.Discard, reply.Body)
	return reply, right, err
}

func startsWith(body io.Reader, want string) bool {
	got := make([]byte, len(want))
	_, err := io.ReadFull(body, got)
	return err == nil && string(got) == want
}

func (t *tab) head(method, target string, fields []string) string {
	lines := append(make([]string, 0, 20), method+" "+target+" HTTP/1.1", "Host: "+host)
	if t.site.marks {
		lines = append(lines, MarkField+": "+map[bool]string{true: BotMark, false: VisitorMark}[t.isBot])
	}
	for _, field := range fields {
		if field != cookieSlot {
			lines = append(lines, field)
		} else if pairs := t.jar.all(); len(pairs) > 0 {
			lines = append(lines, "Cookie: "+strings.Join(pairs, "; "))
		}
	}
	return strings.Join(append(lines, "", ""), "\r\n")
}

func (t *tab) connect() (err error) {
	if t.conn == nil {
		if t.roams {
			t.from = t.site.addresses.fresh()
		}
		if t.conn, err = t.from.Open(pick(t.site.nodes)); err != nil {
			t.site.abort(err)
			return err
		}
	}
	return t.conn.SetDeadline(t.deadline)
}

func (t *tab) hangUp() {
	if t.conn != nil {
		_ = t.conn.Close()
		t.conn = nil
	}
}
