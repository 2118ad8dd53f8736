package cluster

import (
	"maps"
	"time"

	"seawall/counters/statedir"
)

const (
	changesFile    = "changes"
	changesHeader  = "seawall changes 1"
	changesUnsaved = "live changes are in force but cannot be saved, and may be lost at a restart"
)

// keep alone touches the file, which two processes share during an upgrade. So a stuck disk holds up no change.
func (c *Changes) keep() {
	defer close(c.kept)
	tick := time.NewTicker(changesPolling)
	defer tick.Stop()
	for {
		select {
		case <-c.stopKeeping:
			return
		case done := <-c.saves:
			_ = c.syncFile() // it is a warning
			close(done)
		case <-tick.C:
			if c.retry.Due() {
				_ = c.syncFile()
			}
		}
	}
}

// awaitSave returns once what is in force has been saved, or that has failed.
func (c *Changes) awaitSave() {
	if c.options.Dir == "" {
		return
	}
	done := make(chan struct{})
	saves, timeout := c.saves, time.After(statedir.Patience)
	for {
		select {
		case saves <- done:
			saves = nil
		case <-done:
			return
		case <-c.kept:
			return
		case <-timeout:
			c.options.Warnings.Note(c.file.Path, changesUnsaved, statedir.ErrStalled)
			return
		}
	}
}

// Unsaved says why changes are not in the state folder, or returns "".
func (c *Changes) Unsaved() string { return c.options.Warnings.Fault(c.file.Path) }

func (c *Changes) syncFile() error {
	err := c.retry.Try(c.loadAndSave)
	c.options.Warnings.Note(c.file.Path, changesUnsaved, err)
	return err
}

// loadAndSave takes in what another process has saved, and saves what the file lacks.
func (c *Changes) loadAndSave() error {
	if !c.file.Changed() && !c.needsSaving() {
		return nil
	}
	unlock, lockErr := statedir.Lock(c.file.Path)
	if lockErr == nil {
		defer unlock()
	}
	if c.file.Changed() { // even without the lock, as in a folder that has become read-only
		if err := c.load(); err != nil {
			return err
		}
	}
	switch {
	case !c.needsSaving():
		return nil
	case lockErr != nil:
		return lockErr
	}
	return c.save()
}

func (c *Changes) needsSaving() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.unsaved) > 0 || c.file.IsDamaged()
}

func (c *Changes) load() error {
	saved := make(records)
	flaw, err := c.file.Load(saved.takeLine)
	if err != nil {
		return err
	}
	if flaw != "" {
		c.options.Warnings.Damaged(c.file.Path, "bans, allows and overrides may be missing, or back", flaw)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.prune(saved)
	c.prune(c.records)
	news := c.records.merge(saved)
	clear(c.unsaved)
	for id, r := range c.records {
		if saved[id] != r {
			c.unsaved[id] = r
		}
	}
	if news {
		c.unsent = true
		c.publish()
	}
	return nil
}

func (c *Changes) save() error {
	c.mu.Lock()
	added, count := maps.Clone(c.unsaved), len(c.records)
	c.mu.Unlock()
	err := c.file.Save(added.encode(), count, func() []byte {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.records.encode()
	})
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.unsaved, func(id string, r record) bool { return added[id] == r })
	return nil
}
