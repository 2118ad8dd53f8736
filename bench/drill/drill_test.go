package drill

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"seawall/bench/internal/loopback"
)

const mockFrontEnv = "DRILL_TEST_FRONT"

// TestMain doubles as the mock front, so that drills start a real process.
func TestMain(m *testing.M) {
	if os.Getenv(mockFrontEnv) != "" {
		fmt.Println(serveMockFront(os.Args[1], os.Args[2]))
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

// serveMockFront buffers whole requests and replies, which is all that a small
// slow attack calls for.
func serveMockFront(listen, origin string) error {
	return http.ListenAndServe(listen, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err != nil {
			return
		}
		reply, err := http.Get("http://" + origin + r.RequestURI)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body)
		_, _ = w.Write(body)
	}))
}

func mockFront(listen, origin netip.AddrPort) (*exec.Cmd, error) {
	cmd := exec.Command(os.Args[0], listen.String(), origin.String())
	cmd.Env = append(os.Environ(), mockFrontEnv+"=1")
	return cmd, nil
}

func smallPlan(attack Attack) Plan {
	return Plan{Attack: attack, regulars: 5, newcomers: 10, WarmUp: 200 * time.Millisecond, Duration: 2 * time.Second}
}

func mustRun(t *testing.T, front Front, plan Plan) Result {
	t.Helper()
	result, err := Run(t.Context(), front, plan)
	if err != nil {
		t.Fatal(err)
	}
	if result.Regulars.Visits != 20 || result.Newcomers.Visits != 20 || result.Load.open != 0 {
		t.Errorf("want 20 visits of each kind, and no connection left open: %+v", result)
	}
	return result
}

func TestSlowAttacksStarveOnlyABareOrigin(t *testing.T) {
	// These mostly wait, so all run at once, however few the cores.
	var running sync.WaitGroup
	defer running.Wait()
	for _, attack := range Attacks()[:4] {
		attack = attack.Scaled(40 / float64(attack.connections))
		test := func(t *testing.T) {
			bare := mustRun(t, nil, smallPlan(attack))
			if bare.Newcomers.MissesBySecond[1] != 10 || bare.Newcomers.MissesByCause["late"] < 10 {
				t.Errorf("bare: want every newcomer of the last second late: %+v", bare.Newcomers)
			}
			guarded := mustRun(t, mockFront, smallPlan(attack))
			// Short of all, since a busy machine can make a visit late.
			if guarded.Regulars.share() < 0.5 || guarded.Newcomers.share() < 0.5 {
				t.Errorf("behind a buffering front: %+v", guarded)
			}
			for _, load := range []Load{bare.Load, guarded.Load} {
				if load.Opened != 40 || load.PeakOpen != 40 || load.MeanOpen < 10 || load.Replies[http.StatusBadRequest] > 0 {
					t.Errorf("want 40 well-formed connections held: %+v", load)
				}
			}
		}
		running.Go(func() { t.Run(attack.Name, test) })
	}
}

func TestHeavySendersKeepToTheirRate(t *testing.T) {
	t.Parallel()
	begun := time.Now()
	load := mustRun(t, nil, smallPlan(Attacks()[4].Scaled(0))).Load
	most := int(time.Since(begun).Seconds()*heavyRate) + 1
	if got := load.Replies[http.StatusOK]; got < heavyRate/2 || got > most || len(load.Replies) != 1 {
		t.Errorf("one address got replies %v, want about %d and at most %d", load.Replies, 2*heavyRate, most)
	}
}

func listeningSite(t *testing.T) (site, net.Listener) {
	t.Helper()
	port, err := loopback.Reserve()
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", port.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close(); port.Close() })
	return site{port: port, origin: &origin{token: "token", filler: make([]byte, pageSize)}}, listener
}

// mockSite hands the nth connection to serve, with the body that "/page" should have.
func mockSite(t *testing.T, serve func(n int32, conn net.Conn, page string)) (site, *atomic.Int32) {
	t.Helper()
	s, listener := listeningSite(t)
	accepted := new(atomic.Int32)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			n := accepted.Add(1)
			_, _ = http.ReadRequest(bufio.NewReader(conn))
			serve(n, conn, s.origin.page(PagePath))
			conn.Close()
		}
	}()
	return s, accepted
}

func reply(conn net.Conn, status int, body string) {
	fmt.Fprintf(conn, "HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s", status, len(body), body)
}

func TestVisitorAcceptsOnlyTheRightReplyAndRetriesOnlyAReusedConnection(t *testing.T) {
	s, accepted := mockSite(t, func(n int32, conn net.Conn, page string) {
		switch n {
		case 1, 2:
			reply(conn, http.StatusOK, page)
		case 5:
			reply(conn, http.StatusOK, strings.Replace(page, "token", "other", 1))
		case 6:
			reply(conn, http.StatusTooManyRequests, page)
		}
	})
	v := visitor{site: s, client: loopback.Scattered(regularCrowd, 0), idle: make(chan net.Conn, 1)}
	for i, want := range []string{"<nil>", "<nil>", "closed", "closed", "wrong reply", "status 429"} {
		err := v.visit(t.Context(), PagePath, time.Now().Add(time.Minute))
		if fmt.Sprint(err) != want || int(accepted.Load()) != i+1 {
			t.Errorf("visit %d: %v after %d connections, want %s after %d", i+1, err, accepted.Load(), want, i+1)
		}
	}
}

func TestTricklersComeBackAfterAPause(t *testing.T) {
	s, _ := mockSite(t, func(_ int32, conn net.Conn, _ string) { reply(conn, http.StatusRequestTimeout, "") })
	result, err := play(t.Context(), s, Plan{Attack: Attacks()[1].Scaled(0), Duration: 2 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	load := result.Load
	if load.Opened < 3 || load.Opened > 10 || load.PeakOpen > 2 || load.Replies[http.StatusRequestTimeout] == 0 {
		t.Errorf("want two connections, each reopened about twice a second: %+v", load)
	}
}

func TestRunEndsEarlyAndLeavesNoProcess(t *testing.T) {
	stopped := errors.New("stopped by the user")
	for want, interrupt := range map[string]func(*exec.Cmd, context.CancelCauseFunc){
		stopped.Error():  func(_ *exec.Cmd, cancel context.CancelCauseFunc) { cancel(stopped) },
		"signal: killed": func(cmd *exec.Cmd, _ context.CancelCauseFunc) { _ = cmd.Process.Kill() },
	} {
		ctx, cancel := context.WithCancelCause(t.Context())
		var cmd *exec.Cmd
		plan := Plan{Attack: Attacks()[0].Scaled(0), regulars: 2, Duration: time.Minute, progress: func(Result) { interrupt(cmd, cancel) }}
		_, err := Run(ctx, func(listen, origin netip.AddrPort) (_ *exec.Cmd, err error) {
			cmd, err = mockFront(listen, origin)
			return cmd, err
		}, plan)
		cancel(nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
		if err := cmd.Process.Signal(syscall.Signal(0)); !errors.Is(err, os.ErrProcessDone) {
			t.Errorf("%s: the front is still there: %v", want, err)
		}
	}
}

func TestRunNamesWhatIsWrong(t *testing.T) {
	failing := func(_, _ netip.AddrPort) (*exec.Cmd, error) {
		return exec.Command("sh", "-c", "echo no such flag >&2; exit 2"), nil
	}
	for want, plan := range map[string]Plan{
		"no such flag": {Duration: time.Second},
		"must last":    {Duration: 24 * time.Hour},
		"regulars":     {Duration: time.Second, regulars: -1},
	} {
		if _, err := Run(t.Context(), failing, plan); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
}

func TestOriginCosts(t *testing.T) {
	got := fmt.Sprint(cost(PagePath, 0), cost(searchPath, 0), cost(uploadPath, 512<<10), cost(downloadPath, 0))
	if want := "5ms 100ms 50ms 5ms"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestScaledStaysWithinTheFullAttack(t *testing.T) {
	for share, want := range map[float64]int{-1: 2, 0: 2, 0.5: 3000, 100: 6000} {
		if got := Attacks()[0].Scaled(share).connections; got != want {
			t.Errorf("share %v: %d connections, want %d", share, got, want)
		}
	}
}

func TestDemoFitsTheOpenFileLimit(t *testing.T) {
	largest := Attacks()[0]
	for limit := 1023; limit < 5000; limit += 7 {
		if need := NewPlan(largest.Scaled(shareThatFits(largest, limit)), time.Second).descriptors(); need > limit {
			t.Fatalf("under a limit of %d the demo needs %d", limit, need)
		}
		if need := fleetDescriptors(demoFleet(time.Second, time.Second, limit)); need > limit {
			t.Fatalf("under a limit of %d the demo's fleet needs %d", limit, need)
		}
	}
}

func TestDemoPrintsItsTable(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	if err := demo(t.Context(), &out, 200*time.Millisecond, 100*time.Millisecond, func([]string) Front { return mockFront }); err != nil {
		t.Fatal(err)
	}
	rows := regexp.MustCompile(`(?m)(regulars|newcomers)( +\d+% \(\d+ of (20|4)\)){2}$`).FindAllString(out.String(), -1)
	classes := regexp.MustCompile(`(?m)^  [A-Z][a-z ]+( +\d+% \(\d+ of [2-5]\)){2}$`).FindAllString(out.String(), -1)
	if len(classes) != 6 || len(rows) != 4 || strings.ContainsAny(out.String(), "\r\x1b") {
		t.Errorf("want six rows under the fleet and four under slow clients, in plain text:\n%s", &out)
	}
}

func (t Tally) share() float64 { return float64(t.Served) / float64(max(1, t.Visits)) }
