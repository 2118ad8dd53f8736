package load

import (
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"seawall/bench/internal/loopback"
)

func TestPlayKeepsItsScheduleAndSendsNothingTwice(t *testing.T) {
	port, err := loopback.Reserve()
	if err != nil {
		t.Fatal(err)
	}
	defer port.Close()
	listener, err := net.Listen("tcp4", port.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	var requests atomic.Int32
	released := make(chan struct{})
	server := http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch requests.Add(1); r.URL.Path {
		case "/held":
			<-released
		case "/release":
			close(released)
			w.WriteHeader(http.StatusTooManyRequests)
		case "/cut":
			panic(http.ErrAbortHandler)
		}
	})}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	caller := NewCaller(port, loopback.Client{}, 2)
	defer caller.Close()
	calls := []Call{{Caller: caller, Path: "/held"}, {Caller: caller, Path: "/release"}, {Due: 50 * time.Millisecond, Caller: caller, Path: "/cut"}}
	start := time.Now()
	if err := Play(t.Context(), start, calls); err != nil || time.Since(start) < calls[2].Due {
		t.Fatalf("ended after %v: %v", time.Since(start), err)
	}
	if got := fmt.Sprint(calls[0].Status, calls[1].Status, calls[2].Status, requests.Load()); got != "200 429 0 3" {
		t.Errorf("statuses and requests: %s", got)
	}
}
