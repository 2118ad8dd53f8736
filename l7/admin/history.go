package admin

import (
	"encoding/json"
	"slices"
	"sync"
	"time"
)

const historyStep, historySpan = 10 * time.Second, time.Hour

// point is the totals of one moment, from which the dashboard draws its charts.
type point struct {
	// Time is Unix time, in seconds. It runs on a clock that nobody sets.
	Time        float64           `json:"time"`
	Passed      map[string]uint64 `json:"passed"`
	Refused     map[string]uint64 `json:"refused"`
	WouldRefuse map[string]uint64 `json:"would_refuse"`
	GoodRefused uint64            `json:"good_refused"`
	Connections Connections       `json:"connections"`
	// The seats are summed over the upstreams.
	Seats  int `json:"seats"`
	Taken  int `json:"taken"`
	Queued int `json:"queued"`
	// Waiting is the requests that the upstreams have not begun to answer, and Ended counts those that no longer wait.
	Waiting uint64 `json:"waiting"`
	Ended   uint64 `json:"ended"`

	UpstreamMicroseconds []uint64 `json:"upstream_microseconds"`
	QueueMicroseconds    []uint64 `json:"queue_microseconds"`
}

// history holds the last hour's points, each in JSON.
type history struct {
	mu     sync.Mutex
	points []json.RawMessage
}

func (s *Server) now() point {
	census, traffic, proxy := new(s.options.Edge.Census()), new(s.options.Proxy.Traffic()), s.options.Proxy.Status()
	p := point{
		Time:   float64(s.started.UnixMilli()+time.Since(s.started).Milliseconds()) / 1000,
		Passed: passedByClass(traffic), Refused: withoutZeros(census.Refused), WouldRefuse: withoutZeros(census.WouldRefuse),
		GoodRefused: traffic.GoodRefused, Connections: connectionsOf(census),
		UpstreamMicroseconds: traffic.UpstreamTime.Counts[:], QueueMicroseconds: traffic.QueueTime.Counts[:],
	}
	for _, load := range proxy.Upstreams {
		p.Seats, p.Taken, p.Queued = p.Seats+load.Seats, p.Taken+load.Taken, p.Queued+load.Queued
	}
	for _, health := range proxy.Health {
		p.Waiting, p.Ended = p.Waiting+health.Waiting, p.Ended+health.Ended
	}
	return p
}

func (s *Server) keepHistory() {
	for ticks := time.Tick(historyStep); ; {
		encoded, _ := json.Marshal(s.now()) // numbers always can be
		s.history.add(encoded)
		select {
		case <-s.stopped:
			return
		case <-ticks:
		}
	}
}

func (h *history) add(p json.RawMessage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.points) > int(historySpan/historyStep) {
		h.points = slices.Delete(h.points, 0, 1)
	}
	h.points = append(h.points, p)
}

// listHistory ends with the present moment. With the parameter now, it has only that.
func (s *Server) listHistory(c call) (any, error) {
	present, _ := json.Marshal(s.now()) // numbers always can be
	points := []json.RawMessage{present}
	if !c.query.Has("now") {
		s.history.mu.Lock()
		points = slices.Concat(s.history.points, points)
		s.history.mu.Unlock()
	}
	body, err := json.Marshal(map[string]any{"points": points})
	return document{"application/json", body}, err
}
