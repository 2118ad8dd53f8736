package drill

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"seawall/bench/internal/child"
	"seawall/bench/internal/loopback"
)

const (
	// sceneOvertime is how long a scene's requests may outlast it.
	sceneOvertime  = 90 * time.Second
	bystanderEvery = 20 * time.Millisecond
)

// Scene is honest traffic with no attack, from those that Scenes lists.
type Scene struct {
	Name   string
	Secure bool
	play   func(context.Context, *scenery)
}

// SceneResult is what the clients of a scene got.
type SceneResult struct {
	Requests    int
	LostByCause map[string]int
	// Bystander holds the latencies of a client that asks for a small page meanwhile.
	Bystander []time.Duration
}

// scenery is a scene in play. Its slow transfers last for length, and its crowds are scaled.
type scenery struct {
	port   *loopback.Port
	token  string
	secure bool
	length time.Duration
	scale  float64

	mu     sync.Mutex
	result SceneResult
}

// RunScene plays a scene through the proxy that front starts. The origin is never short of workers.
func RunScene(ctx context.Context, front child.Front, scene Scene, length time.Duration, scale float64) (SceneResult, error) {
	s := &scenery{token: rand.Text(), secure: scene.Secure, length: length, scale: min(scale, 1)}
	origin, stop, err := loopback.Serve(sizedOrigin(s.token))
	if err != nil {
		return SceneResult{}, err
	}
	defer stop()
	proxy, err := child.Serve(ctx, front, origin.Addr(), func(ctx context.Context, port *loopback.Port) error {
		s.port = port
		first := s.newBrowser(loopback.Client{}, 1, nil)
		defer first.close()
		return first.exchange(ctx, pageSize, nil, 0)
	})
	if err != nil {
		return SceneResult{}, err
	}
	defer proxy.Close()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	proxy.OnExit(abort)
	s.perform(ctx, scene)
	return s.result, context.Cause(ctx)
}

func (s *scenery) perform(ctx context.Context, scene Scene) {
	ctx, cancel := context.WithTimeout(ctx, s.length+sceneOvertime)
	defer cancel()
	s.result.LostByCause = map[string]int{}
	playing, end := context.WithCancel(ctx)
	var clients sync.WaitGroup
	clients.Go(func() {
		defer end()
		scene.play(ctx, s)
	})
	bystander := s.newBrowser(loopback.Client{Group: 2}, 1, nil)
	defer bystander.close()
	for more := true; more; more = sleep(playing, bystanderEvery) {
		clients.Go(func() {
			began := time.Now()
			s.count(bystander.exchange(ctx, pageSize, nil, 0))
			s.mu.Lock()
			defer s.mu.Unlock()
			s.result.Bystander = append(s.result.Bystander, time.Since(began))
		})
	}
	clients.Wait()
}

// statusError is a reply that is not a 200.
type statusError int

func (e statusError) Error() string { return fmt.Sprint("status ", int(e)) }

func (s *scenery) count(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.result.Requests++
	status, isStatus := errors.AsType[statusError](err)
	switch {
	case isStatus:
		s.result.LostByCause[status.Error()]++
	case errors.Is(err, context.DeadlineExceeded):
		s.result.LostByCause["late"]++
	case err != nil:
		s.result.LostByCause["cut"]++
	}
}

// sizedOrigin answers /N with N bytes. A field holds its token, and how much it has received.
func sizedOrigin(token string) http.HandlerFunc {
	filler := make([]byte, 64<<10)
	return func(w http.ResponseWriter, r *http.Request) {
		received, _ := io.Copy(io.Discard, r.Body) // a short count shows in the field
		size, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set(receiptField, fmt.Sprint(token, received))
		w.Header().Set("Content-Length", strconv.Itoa(size))
		for err := error(nil); size > 0 && err == nil; size -= len(filler) {
			_, err = w.Write(filler[:min(size, len(filler))])
		}
	}
}
