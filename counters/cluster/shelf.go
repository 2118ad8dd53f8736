package cluster

import (
	_ "embed"
	"slices"
	"time"
)

//go:embed shelf.lua
var shelfSource string

var shelfScript = newScript(shelfSource)

// Shelf is a few values that all nodes share, by name. Each call is a round trip, so none is for a request's path.
type Shelf struct {
	sync *Sync
	key  string
	ttl  time.Duration
}

// Shelf returns the one of that name. With a ttl, it is emptied that long after its last Put.
func (s *Sync) Shelf(name string, ttl time.Duration) *Shelf {
	return &Shelf{s, s.keys.control("shelf:" + name), ttl}
}

func (s *Shelf) run(key string, args ...any) ([]string, error) {
	client := s.sync.usable()
	if client == nil {
		return nil, errRedisDown
	}
	c := &call{keys: []string{key}, args: args}
	if err := client.run(shelfScript, c); err != nil {
		return nil, err
	}
	return c.strings(0)
}

// Get returns nil if there is no such value.
func (s *Shelf) Get(name string) ([]byte, error) {
	values, err := s.run(s.key, "get", name)
	if len(values) == 0 {
		return nil, err
	}
	return []byte(values[0]), nil
}

// All returns every value.
func (s *Shelf) All() (map[string][]byte, error) {
	list, err := s.run(s.key, "all")
	all := map[string][]byte{}
	for pair := range slices.Chunk(list, 2) {
		all[pair[0]] = []byte(pair[len(pair)-1])
	}
	return all, err
}

// Put sets a value.
func (s *Shelf) Put(name string, value []byte) error {
	_, err := s.run(s.key, "put", name, value, s.ttl.Milliseconds())
	return err
}

// Delete removes a value, if it is there.
func (s *Shelf) Delete(name string) error {
	_, err := s.run(s.key, "delete", name)
	return err
}

// Lease gives the holder a name for a time, or for longer if it has it already. A time of zero gives it back.
// It reports false if another has the name.
func (s *Shelf) Lease(name, holder string, d time.Duration) (held bool, err error) {
	reply, err := s.run(s.key+":lease:"+name, "lease", holder, d.Milliseconds())
	return len(reply) > 0, err
}
