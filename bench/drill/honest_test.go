package drill

import (
	"maps"
	"net/http"
	"testing"
	"time"

	"seawall/bench/internal/loopback"
)

func playAgainst(t *testing.T, handler http.HandlerFunc, scene Scene) SceneResult {
	port, stop, err := loopback.Serve(handler)
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	s := &scenery{port: port, token: "token", length: 100 * time.Millisecond, scale: 0.01}
	s.perform(t.Context(), scene)
	return s.result
}

func TestScenesLoseNothingAtTheBareOrigin(t *testing.T) {
	for _, scene := range Scenes() {
		if scene.Secure {
			continue // the origin has no certificate
		}
		if r := playAgainst(t, sizedOrigin("token"), scene); len(r.LostByCause) > 0 || r.Requests <= len(r.Bystander) {
			t.Errorf("%s: %d requests, lost %v", scene.Name, r.Requests, r.LostByCause)
		}
	}
}

func TestScenesCountWhatIsLost(t *testing.T) {
	for cause, fault := range map[string]http.HandlerFunc{
		"status 429": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) },
		"cut":        sizedOrigin("another's token"),
	} {
		if r := playAgainst(t, fault, Scenes()[0]); !maps.Equal(r.LostByCause, map[string]int{cause: r.Requests}) {
			t.Errorf("of %d requests, lost %v, want all as %s", r.Requests, r.LostByCause, cause)
		}
	}
}
