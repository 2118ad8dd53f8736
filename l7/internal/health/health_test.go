package health

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

type oneServer struct {
	address  string
	verdicts chan error
}

func (s oneServer) Dial(ctx context.Context, _ int) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", s.address)
}

func (s oneServer) SetHealth(_ int, problem error) { s.verdicts <- problem }

func TestTwoFailuresTakeAServerOutAndOneAnswerBringsItBack(t *testing.T) {
	statuses := make(chan int, 1)
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "app" || r.URL.Path != "/health" {
			t.Errorf("asked for %s%s", r.Host, r.URL)
		}
		w.WriteHeader(max(<-statuses, http.StatusOK))
	}))
	defer origin.Close()
	server, ticks := oneServer{origin.Listener.Addr().String(), make(chan error, 1)}, make(chan time.Time)
	check := &Check{target: Target{Servers: server, Host: "app", Path: "/health"}}
	go check.run(t.Context(), ticks)

	for i, c := range []struct {
		status  int
		verdict string
	}{{200, "well"}, {500, "none"}, {302, "well"}, {503, "none"}, {404, "sick"}, {204, "well"}} {
		statuses <- c.status
		ticks <- time.Time{} // taken once the check is over
		got := "none"
		if len(server.verdicts) > 0 {
			got = map[bool]string{true: "well", false: "sick"}[<-server.verdicts == nil]
		}
		if got != c.verdict {
			t.Errorf("check %d gives the verdict %s, want %s", i, got, c.verdict)
		}
	}
	close(statuses)
}
