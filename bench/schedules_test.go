package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
)

func TestStreamsShareTheirRequestsAmongNodes(t *testing.T) {
	for skewed, want := range map[bool]string{false: "[100 100 100]", true: "[15 270 15]"} {
		calls, hangUp := stream{"window", 300, 3 * time.Second, skewed}.calls(make(nodes, 3), loopback.Client{})
		hangUp()
		var shares []int
		places := map[*load.Caller]int{}
		for _, call := range calls {
			if _, seen := places[call.Caller]; !seen {
				places[call.Caller], shares = len(shares), append(shares, 0)
			}
			shares[places[call.Caller]]++
		}
		if got := fmt.Sprint(shares); got != want || calls[100].Due != time.Second {
			t.Errorf("skewed %v: shares %s, want %s; call 100 is due at %v", skewed, got, want, calls[100].Due)
		}
	}
}

func TestTheCalmAsksBothProxiesAlike(t *testing.T) {
	calls := calmSchedule(10*time.Second, 1, [2]*load.Caller{{}, {}})
	byRoute := map[string]float64{}
	for i := 0; i < len(calls); i += 2 {
		a, b := calls[i], calls[i+1]
		if a.Due != b.Due || a.Path != b.Path || a.Caller == b.Caller || i > 0 && a.Caller != calls[i-1].Caller {
			t.Fatalf("calls %d and %d are no pair: %+v, %+v", i, i+1, a, b)
		}
		path, _, _ := strings.Cut(a.Path, "?")
		byRoute[path]++
	}
	for _, route := range calmRoutes() {
		if share := byRoute[route.path] / (10 * route.perSecond); share < 0.8 || share > 1.2 {
			t.Errorf("%s has %v requests", route.path, byRoute[route.path])
		}
	}
}

func FuzzRemaining(f *testing.F) {
	f.Add(int32(7), `, "other";r=1`)
	f.Fuzz(func(t *testing.T, left int32, rest string) {
		answer := load.Answer{Fields: http.Header{}}
		answer.Fields.Set("RateLimit", fmt.Sprintf(`"my_tally";r=3;t=1, "tally";r=%d;t=9%s`, left, rest))
		if got, named := remaining(answer, "tally"); !named || got != int(left) {
			t.Errorf("got %d, %v from %v", got, named, answer.Fields)
		}
		if _, named := remaining(load.Answer{}, rest); named {
			t.Errorf("found %q in no reply", rest)
		}
	})
}
