package cluster

import (
	"crypto/rand"
	_ "embed"
	"strings"
)

//go:embed changes.lua
var changesSource string

func (c *Changes) endDue() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nextEnd != 0 && c.nextEnd <= c.now() {
		c.publish()
	}
}

// exchange reads Redis's records if they may differ from this node's, and then sends those that it lacks.
func (c *Changes) exchange() {
	s := c.options.Sync
	if s == nil {
		return
	}
	client, m := s.usable(), s.members.Load()
	c.mu.Lock()
	due := c.unsent || m.revision != c.revision || m.epoch != c.epoch
	c.unsent = c.unsent && client == nil
	c.mu.Unlock()
	if client == nil || !due {
		return
	}
	lacking, err := c.mergeWithRedis(client, nil)
	if len(lacking) > 0 {
		_, err = c.mergeWithRedis(client, lacking)
	}
	c.revision, c.epoch = m.revision, m.epoch
	if !s.check(client, err) {
		c.epoch = ""
	}
}

// mergeWithRedis sends pairs of id and record, merges the reply, and returns the pairs that Redis still lacks.
func (c *Changes) mergeWithRedis(client *client, pairs []any) (lacking []any, err error) {
	s := c.options.Sync
	forgetBefore := c.forgetBefore()
	merge := &call{keys: []string{s.keys.control("changes")}, args: append([]any{rand.Text(), forgetBefore}, pairs...)}
	if err := client.run(changesScript, merge); err != nil {
		return nil, err
	}
	reply, err := merge.strings(0)
	if err != nil {
		return nil, err
	}
	theirs := make(records)
	for i := 0; i+1 < len(reply); i += 2 {
		if r, ok := parseRecord(reply[i+1]); ok && r.value != "" && !strings.ContainsAny(r.value, "\r\n") {
			theirs[reply[i]] = r
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.prune(c.records)
	news := false
	for id, r := range theirs {
		if c.records.isOutdatedBy(id, r) {
			c.put(id, r)
			news = true
		}
	}
	if news {
		c.publish()
	}
	for id, r := range c.records {
		if theirs[id] != r && r.inForce(forgetBefore) {
			lacking = append(lacking, id, r.String())
		}
	}
	return lacking, nil
}
