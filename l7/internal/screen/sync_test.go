package screen

import (
	"net"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"seawall/counters"
	"seawall/counters/cluster"
	"seawall/l7/policy"
)

// joinSilentRedis joins another node on a real Redis and then freezes that, so that no count is ever confirmed.
func (r *rig) joinSilentRedis() {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		r.t.Fatal(err)
	}
	free.Close()
	host, port, _ := net.SplitHostPort(free.Addr().String())
	server := exec.Command("redis-server", "--bind", host, "--port", port, "--save", "", "--dir", r.t.TempDir())
	server.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := server.Start(); err != nil {
		r.t.Fatalf("this test needs redis-server: %v", err)
	}
	var syncs []*cluster.Sync
	tables := []*counters.Table{r.table, newRig(r.t, basePolicy()).table}
	r.t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
		for _, sync := range syncs {
			sync.Close()
		}
	})
	for _, table := range tables {
		sync, err := cluster.Start(table, cluster.Options{URL: "redis://" + free.Addr().String(), Timeout: time.Minute, Log: r.log})
		if err != nil {
			r.t.Fatal(err)
		}
		syncs = append(syncs, sync)
	}
	for deadline := time.Now().Add(20 * time.Second); syncs[0].Status().Nodes < 2; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("the nodes never met: %+v", syncs[0].Status())
		}
	}
	if err := server.Process.Signal(syscall.SIGSTOP); err != nil {
		r.t.Fatal(err)
	}
	var stopped syscall.WaitStatus
	if _, err := syscall.Wait4(server.Process.Pid, &stopped, syscall.WUNTRACED, nil); err != nil {
		r.t.Fatal(err)
	}
}

func TestWaitingForRedisSpendsNothingTwice(t *testing.T) {
	for mode, wantPassed := range map[counters.FailMode]bool{counters.FailLocal: true, counters.FailClosed: false} {
		p := basePolicy()
		own, shared := window(10), window(10, "all")
		own.Sync, shared.OnRedisError = counters.Local, mode
		p.Limits = map[string]policy.Limit{"own": own, "shared": shared}
		addRoute(p, "/both", "own", "shared")
		addRoute(p, "/own", "own")
		r := newRig(t, p)
		r.joinSilentRedis()
		state, passed := &r.state, 0
		for ; r.drive(state, r.parse("GET /both")) == Pass; passed++ {
			r.Finish(state, 200, r.now)
		}
		for range 3 {
			if r.Check(state, r.now) != NeedRedis {
				t.Fatalf("after %d requests none waits: %+v", passed, state.Refusal)
			}
		}
		state.RedisLate = true
		if step := r.Check(state, r.now); wantPassed && step == Pass {
			passed++
		} else if wantPassed || state.Refusal.Reason != RedisDown {
			t.Fatalf("step %d, %+v", step, state.Refusal)
		}
		for r.drive(state, r.parse("GET /own")) == Pass {
			passed++
		}
		if passed != 10 {
			t.Errorf("a limit of 10 let %d pass", passed)
		}
	}
}
