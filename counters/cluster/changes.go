package cluster

import (
	"cmp"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"seawall/counters"
)

//go:embed changes.lua
var changesSource string

const (
	// Past this many records, those that have ended count too, a new ban, allow or override is an error.
	maxChanges = 20_000
	// A record that has ended is kept for this long. A node that is away for longer may bring back what it replaced.
	endedLife      = 7 * 24 * time.Hour
	longestChange  = 10 * 365 * 24 * time.Hour
	changesPolling = 50 * time.Millisecond

	banID    = "ban:"
	allowID  = "allow:"
	limitID  = "limit:"
	dryRunID = "dry-run:"
	removed  = "removed"
)

// ChangesOptions says where an operator's live changes are kept, and who hears of them.
type ChangesOptions struct {
	Table *counters.Table
	Sync  *Sync  // nil without Redis
	Dir   string // the state folder; "" keeps changes only in memory and in Redis
	// OnChange gets all that is in force: once during OpenChanges, and then whenever that differs.
	// Calls never overlap. It must not make changes itself.
	OnChange func(InForce)
	Log      *slog.Logger
}

// InForce is the changes that apply now. Its lists are sorted, and must not be modified.
type InForce struct {
	Bans, Allows []Range
	Overrides    []Override
	DryRun       *Switch // nil leaves it to the settings
}

// Range is a banned or allowed range of addresses. Here and below, a zero Until means for ever.
type Range struct {
	Prefix netip.Prefix
	Until  time.Time
}

// Override replaces the rate of a named limit.
type Override struct {
	Name  string
	Rate  counters.Rate
	Until time.Time
}

// Switch turns something on or off.
type Switch struct {
	On    bool
	Until time.Time
}

// Changes holds manual bans, allows, limit overrides and the dry-run switch. A change is in force on this node,
// and in its state folder, when the call returns, and reaches the other nodes as soon as Redis can be asked.
// Each takes a duration, of which zero means for ever. None of it is for the request path.
type Changes struct {
	options ChangesOptions
	inForce atomic.Pointer[InForce]

	mu      sync.Mutex
	records records
	file    recordFile
	nextEnd int64 // of any record in force; 0 = none
	unsent  bool
	unsaved bool
	failing bool // the file's trouble has been logged

	revision, epoch string // of Redis at the last exchange

	stop    chan struct{}
	running sync.WaitGroup
	close   func()
}

// OpenChanges loads what the state folder and Redis hold. Close it before the Sync.
func OpenChanges(o ChangesOptions) (*Changes, error) {
	o.Log = orDiscard(o.Log)
	c := &Changes{options: o, records: make(records), file: recordFile{dir: o.Dir}, stop: make(chan struct{})}
	saved, err := c.file.load()
	if err != nil {
		return nil, err
	}
	c.unsent = c.records.merge(saved)
	c.exchange()
	c.refresh()
	c.close = sync.OnceFunc(func() {
		close(c.stop)
		c.running.Wait()
		c.exchange()
	})
	c.running.Go(c.follow)
	return c, nil
}

// Close sends what is still unsent, if Redis is up.
func (c *Changes) Close() { c.close() }

// InForce returns what OnChange was last given.
func (c *Changes) InForce() InForce { return *c.inForce.Load() }

// Ban bans a range of addresses.
func (c *Changes) Ban(clients netip.Prefix, d time.Duration) error {
	return c.setRange(banID, clients, d)
}

// Allow exempts a range of addresses.
func (c *Changes) Allow(clients netip.Prefix, d time.Duration) error {
	return c.setRange(allowID, clients, d)
}

// Unban removes the manual ban of exactly this range, and reports whether there was one. On every node it also
// lifts the automatic bans in the range and clears the scores, so for IPv6 give the prefix that counts as one address.
func (c *Changes) Unban(clients netip.Prefix) (bool, error) {
	clients, err := canonical(clients)
	if err != nil {
		return false, err
	}
	if s := c.options.Sync; s != nil {
		s.bans.pardon(clients)
	}
	c.options.Table.Pardon(func(k counters.Key) bool {
		addr, ok := k.Addr()
		return ok && clients.Contains(addr)
	}, c.localNow())
	return c.remove(banID + clients.String())
}

// RemoveAllow undoes Allow for exactly this range, and reports whether there was anything to undo.
func (c *Changes) RemoveAllow(clients netip.Prefix) (bool, error) {
	clients, err := canonical(clients)
	if err != nil {
		return false, err
	}
	return c.remove(allowID + clients.String())
}

// Override replaces a limit's rate. Whether there is such a limit is for the caller to check.
func (c *Changes) Override(name string, rate counters.Rate, d time.Duration) error {
	if _, err := counters.ParseRate(rate.String()); err != nil {
		return err
	}
	return c.set(limitID+name, rate.String(), d)
}

// RemoveOverride undoes Override, and reports whether there was anything to undo.
func (c *Changes) RemoveOverride(name string) (bool, error) { return c.remove(limitID + name) }

// SetDryRun overrides the dry-run setting.
func (c *Changes) SetDryRun(on bool, d time.Duration) error {
	if on {
		return c.set(dryRunID, "on", d)
	}
	return c.set(dryRunID, "off", d)
}

// RemoveDryRun leaves dry-run to the settings again, and reports whether it was overridden.
func (c *Changes) RemoveDryRun() (bool, error) { return c.remove(dryRunID) }

func canonical(p netip.Prefix) (netip.Prefix, error) {
	if !p.IsValid() {
		return p, errors.New("that is not an address or a range of addresses")
	}
	if p.Addr().Is4In6() && p.Bits() >= 96 {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p.Masked(), nil
}

func (c *Changes) setRange(kind string, clients netip.Prefix, d time.Duration) error {
	clients, err := canonical(clients)
	if err != nil {
		return err
	}
	return c.set(kind+clients.String(), "on", d)
}

func (c *Changes) localNow() counters.Instant {
	if s := c.options.Sync; s != nil {
		return s.now()
	}
	return c.options.Table.Now()
}

// now is in microseconds on the cluster's clock.
func (c *Changes) now() int64 {
	if s := c.options.Sync; s != nil {
		return s.members.Load().toRedis(s.now())
	}
	return int64(c.localNow()) / 1000
}

func (c *Changes) set(id, value string, d time.Duration) error {
	if d < 0 || d > longestChange {
		return fmt.Errorf("a change cannot last %v; give up to ten years, or no duration for ever", d)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.records[id]; !known && len(c.records) >= maxChanges {
		return fmt.Errorf("there are %d live or recent changes already; put long lists in an --allow or --deny file", maxChanges)
	}
	r := record{value: value}
	if d > 0 {
		r.until = c.now() + d.Microseconds()
	}
	return c.write(id, r)
}

func (c *Changes) remove(id string) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	old, known := c.records[id]
	if !known && (c.options.Sync == nil || len(c.records) >= maxChanges) {
		return false, nil // with Redis it is recorded all the same, since another node's change may be on its way
	}
	return known && old.value != removed && old.inForce(now), c.write(id, record{until: now, value: removed})
}

// write changes nothing if the state folder cannot be written.
func (c *Changes) write(id string, r record) error {
	r.version = max(c.now(), c.records[id].version+1)
	next := maps.Clone(c.records)
	next[id] = r
	if err := c.file.save(next, c.prune); err != nil {
		return fmt.Errorf("the change was not made, as it could not be saved: %w", err)
	}
	c.records, c.unsent, c.unsaved = next, true, false
	c.publish()
	return nil
}

func (c *Changes) forgetBefore() int64 { return c.now() - endedLife.Microseconds() }

func (c *Changes) prune(rs records) {
	before := c.forgetBefore()
	maps.DeleteFunc(rs, func(_ string, r record) bool { return !r.inForce(before) })
}

func (c *Changes) follow() {
	tick := time.NewTicker(changesPolling)
	defer tick.Stop()
	for {
		select {
		case <-c.stop:
			return
		case <-tick.C:
			c.exchange()
			c.refresh()
		}
	}
}

// refresh takes in what another process has saved, saves what Redis has brought, and ends what is due.
func (c *Changes) refresh() {
	c.mu.Lock()
	defer c.mu.Unlock()
	saved, err := c.file.load()
	news := c.records.merge(saved)
	c.unsent = c.unsent || news
	if err == nil && c.unsaved {
		err = c.file.save(c.records, c.prune)
		c.unsaved = err != nil
	}
	if err != nil && !c.failing {
		c.options.Log.Warn("live changes cannot be kept in the state folder", "cause", err.Error())
	}
	c.failing = err != nil
	if news || c.inForce.Load() == nil || c.nextEnd != 0 && c.nextEnd <= c.now() {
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
	lacking, err := c.trade(client, nil)
	if len(lacking) > 0 {
		_, err = c.trade(client, lacking)
	}
	if c.revision, c.epoch = m.revision, m.epoch; !s.check(client, err) {
		c.epoch = ""
	}
}

// trade sends pairs of id and record, merges the reply, and returns the pairs that Redis still lacks.
func (c *Changes) trade(client *client, pairs []any) (lacking []any, err error) {
	s := c.options.Sync
	forgetBefore := c.forgetBefore()
	merge := &call{keys: []string{s.keys.control("changes")}, args: append([]any{rand.Text(), forgetBefore}, pairs...)}
	if err := client.run(s.scripts.changes, merge); err != nil {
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
	if c.records.merge(theirs) {
		c.unsaved = true
		c.publish()
	}
	for id, r := range c.records {
		if theirs[id] != r && r.inForce(forgetBefore) {
			lacking = append(lacking, id, r.String())
		}
	}
	return lacking, nil
}

// publish leaves out records that it does not understand, which a newer version may have written.
func (c *Changes) publish() {
	var f InForce
	now := c.now()
	c.nextEnd = 0
	for _, id := range slices.Sorted(maps.Keys(c.records)) {
		r := c.records[id]
		if r.value == removed || !r.inForce(now) {
			continue
		}
		var until time.Time
		if r.until != 0 {
			until = time.UnixMicro(r.until).UTC()
			c.nextEnd = min(cmp.Or(c.nextEnd, r.until), r.until)
		}
		f.add(id, r.value, until)
	}
	if old := c.inForce.Swap(&f); c.options.OnChange != nil && (old == nil || !reflect.DeepEqual(*old, f)) {
		c.options.OnChange(f)
	}
}

func (f *InForce) add(id, value string, until time.Time) {
	kind, subject, _ := strings.Cut(id, ":")
	clients, rangeErr := netip.ParsePrefix(subject)
	switch kind += ":"; {
	case kind == banID && rangeErr == nil:
		f.Bans = append(f.Bans, Range{clients, until})
	case kind == allowID && rangeErr == nil:
		f.Allows = append(f.Allows, Range{clients, until})
	case kind == dryRunID:
		f.DryRun = &Switch{value == "on", until}
	case kind == limitID:
		if rate, err := counters.ParseRate(value); err == nil {
			f.Overrides = append(f.Overrides, Override{subject, rate, until})
		}
	}
}
