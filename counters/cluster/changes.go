package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"seawall/counters"
	"seawall/counters/cluster/internal/journal"
	"seawall/counters/statedir"
)

const (
	// Past this many records, including those that have ended, a new ban, allow or override is an error.
	maxChanges = 20_000
	// A record that has ended is kept for this long. A node that is away for longer may bring back what it replaced.
	endedLife      = 7 * 24 * time.Hour
	longestChange  = 10 * 365 * 24 * time.Hour
	changesPolling = 50 * time.Millisecond

	banID    = "ban:"
	allowID  = "allow:"
	limitID  = "limit:"
	dryRunID = "dry-run:"
	shieldID = "shield:"
	ruleID   = "rule:"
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
	// Warnings hears what is wrong with the state folder; nil = only Log does.
	Warnings *statedir.Warnings
}

// Changes holds manual bans, allows, rules, limit overrides and the switches of dry-run and the shield. A change is in force on this
// node when the call returns, and saved unless Unsaved says why not. It reaches the other nodes as soon as Redis can be asked.
// Each takes a duration, of which zero means for ever. None of it is for the request path.
type Changes struct {
	options ChangesOptions
	inForce atomic.Pointer[InForce]

	mu      sync.Mutex
	records records
	unsaved records // those that the file lacks
	nextEnd int64   // of any record in force; 0 = none
	unsent  bool
	isOpen  bool // OnChange may be called

	revision, epoch string // of Redis at the last exchange

	file              journal.File
	retry             statedir.Retry
	saves             chan chan struct{}
	stopKeeping, kept chan struct{}

	stop    chan struct{}
	running sync.WaitGroup
	close   func()
}

// OpenChanges loads what the state folder and Redis hold. Only a file of another version is an error. Close it before the Sync.
func OpenChanges(o ChangesOptions) (*Changes, error) {
	o.Log = orDiscard(o.Log)
	o.Warnings = cmp.Or(o.Warnings, statedir.NewWarnings(o.Log))
	c := &Changes{
		options: o, records: make(records), unsaved: make(records), stop: make(chan struct{}),
		file:  journal.File{Path: filepath.Join(o.Dir, changesFile), Header: changesHeader},
		saves: make(chan chan struct{}), stopKeeping: make(chan struct{}), kept: make(chan struct{}),
	}
	if o.Dir != "" {
		if err := c.syncFile(); errors.Is(err, statedir.ErrVersion) {
			return nil, err
		}
	}
	c.exchange()
	c.isOpen = true
	c.publish()
	c.close = sync.OnceFunc(func() {
		close(c.stop)
		c.running.Wait()
		c.exchange()
		c.awaitSave()
		close(c.stopKeeping)
	})
	if o.Dir != "" {
		go c.keep()
	}
	c.running.Go(func() {
		every(changesPolling, c.stop, func() {
			c.exchange()
			c.endDue()
		})
	})
	return c, nil
}

// Close sends what is still unsent, if Redis is up, and saves what is unsaved.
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

// SetRule makes a rule, or replaces the one of that name. Its text is one line, which the caller has checked.
func (c *Changes) SetRule(name, text string, d time.Duration) error {
	if text == "" || text == removed || strings.ContainsAny(text, "\r\n") {
		return errors.New("a rule's text must be one line")
	}
	return c.set(ruleID+name, text, d)
}

// RemoveRule undoes SetRule, and reports whether there was anything to undo.
func (c *Changes) RemoveRule(name string) (bool, error) { return c.remove(ruleID + name) }

// SetDryRun overrides the dry-run setting.
func (c *Changes) SetDryRun(on bool, d time.Duration) error { return c.setSwitch(dryRunID, on, d) }

// RemoveDryRun leaves dry-run to the settings again, and reports whether it was overridden.
func (c *Changes) RemoveDryRun() (bool, error) { return c.remove(dryRunID) }

// SetShield overrides the shield setting.
func (c *Changes) SetShield(on bool, d time.Duration) error { return c.setSwitch(shieldID, on, d) }

// RemoveShield leaves the shield to the settings again, and reports whether it was overridden.
func (c *Changes) RemoveShield() (bool, error) { return c.remove(shieldID) }

func (c *Changes) setSwitch(id string, on bool, d time.Duration) error {
	if on {
		return c.set(id, "on", d)
	}
	return c.set(id, "off", d)
}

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
	defer c.awaitSave()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.prune(c.records)
	if _, known := c.records[id]; !known && len(c.records) >= maxChanges {
		return fmt.Errorf("there are %d live or recent changes already; put long lists in an --allow or --deny file", maxChanges)
	}
	r := record{value: value}
	if d > 0 {
		r.until = c.now() + d.Microseconds()
	}
	c.write(id, r)
	return nil
}

func (c *Changes) remove(id string) (bool, error) {
	defer c.awaitSave()
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	old, known := c.records[id]
	if !known && (c.options.Sync == nil || len(c.records) >= maxChanges) {
		return false, nil // with Redis it is recorded all the same, since another node's change may be on its way
	}
	c.write(id, record{until: now, value: removed})
	return known && old.value != removed && old.inForce(now), nil
}

func (c *Changes) write(id string, r record) {
	r.version = max(c.now(), c.records[id].version+1)
	c.put(id, r)
	c.unsent = true
	c.publish()
}

func (c *Changes) put(id string, r record) {
	c.records[id] = r
	if c.options.Dir != "" {
		c.unsaved[id] = r
	}
}

func (c *Changes) forgetBefore() int64 { return c.now() - endedLife.Microseconds() }

func (c *Changes) prune(rs records) {
	before := c.forgetBefore()
	maps.DeleteFunc(rs, func(_ string, r record) bool { return !r.inForce(before) })
}
