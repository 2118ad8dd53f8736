package gate

import (
	"encoding/json"
	"fmt"

	"seawall/counters"
	"seawall/l7/internal/limiter"
)

const learnedVersion = 1

// learned is the stored form of all but the addresses, which have an older one of their own.
type learned struct {
	Version int             `json:"version"`
	Shapes  []byte          `json:"shapes"`
	Limiter limiter.Learned `json:"limiter"`
}

// SaveAddresses returns the addresses that have a history now. The first bots through the door are left
// out, since to another process their visits would look older than its overload.
func (g *Gate) SaveAddresses(now counters.Instant) []byte {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.classifier.SaveAddresses(g.pressure.horizon(now))
}

// LoadAddresses undoes SaveAddresses.
func (g *Gate) LoadAddresses(saved []byte, now counters.Instant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.classifier.LoadAddresses(saved, now)
}

// Save returns the shapes of calm times, and what is known of the upstream.
func (g *Gate) Save(now counters.Instant) []byte {
	g.mu.Lock()
	state := learned{Version: learnedVersion, Shapes: g.classifier.SaveShapes(g.pressure.horizon(now)), Limiter: g.limiter.Save()}
	g.mu.Unlock()
	saved, _ := json.Marshal(state) // it holds only numbers and bytes
	return saved
}

// Load undoes Save. After an error it has added nothing.
func (g *Gate) Load(saved []byte, now counters.Instant) error {
	var state learned
	if err := json.Unmarshal(saved, &state); err != nil {
		return err
	}
	if state.Version != learnedVersion {
		return fmt.Errorf("it is of version %d, and this Seawall reads version %d", state.Version, learnedVersion)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.classifier.LoadShapes(state.Shapes, now)
	g.limiter.Load(state.Limiter)
	return nil
}
