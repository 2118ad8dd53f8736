package kernelban

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"seawall/counters"
	"seawall/netedge"
)

const (
	syncInterval = 250 * time.Millisecond
	// usualLease is how long the table of a killed process goes on dropping.
	usualLease       = 10 * time.Second
	renewalsPerLease = 5
	// Bans beyond these caps stay with the listeners, and one warning says so.
	maxAutomatic = 1 << 16
	maxManual    = 1 << 14
	// addsPerSync keeps a wave of bans from holding up an unban.
	addsPerSync = 1 << 13
)

// Options are what a [Mirror] follows.
type Options struct {
	// Edge has its listeners open. Later changes to them and to their rules are followed.
	Edge  *netedge.Edge
	Table *counters.Table
	Log   *slog.Logger
}

// Mirror keeps a table in the kernel in step with the bans.
type Mirror struct {
	options   Options
	score     *counters.Score
	owner     string
	leaseTime time.Duration
	capacity  int // of the automatic sets
	stop      chan struct{}
	running   sync.WaitGroup

	// table is the one that was last ours, and held what it contains: nil if that is not known.
	table *table
	held  *contents
	// trouble and full are what has been logged, so that it is not logged at each sync.
	trouble error
	full    bool
}

type contents struct {
	automatic map[netip.Addr]counters.Instant
	manual    []netipx.IPRange
	// lists are those that manual was worked out from.
	lists     lists
	cutShort  bool
	renewedAt counters.Instant
}

var errTakenOver = errors.New("another Seawall process holds the table")

// Start makes the table, in the place of one that an earlier process left or still holds.
func Start(o Options) (*Mirror, error) {
	m := newMirror(o)
	if err := m.begin(o.Table.Now()); err != nil {
		return nil, err
	}
	m.running.Go(m.follow)
	return m, nil
}

func newMirror(o Options) *Mirror {
	return &Mirror{
		options: o, score: o.Table.Score(counters.ScoreSpec{}), owner: strings.ToLower(rand.Text()[:12]),
		leaseTime: usualLease, capacity: maxAutomatic, stop: make(chan struct{}),
	}
}

func (m *Mirror) begin(now counters.Instant) error {
	ports := m.options.Edge.Ports()
	if len(ports) == 0 {
		return errors.New("there is no listener to guard")
	}
	p := newPlan(ports)
	t := newTable(p.layout, m.owner, m.leaseTime)
	switch _, err := t.exists(); {
	case errors.Is(err, unix.EPERM), errors.Is(err, unix.EACCES):
		return errors.New("changing the firewall needs the capability CAP_NET_ADMIN: give it with " +
			"AmbientCapabilities=CAP_NET_ADMIN in the systemd unit, or --cap-add NET_ADMIN for a container")
	case err != nil:
		return fmt.Errorf("nftables cannot be reached; it needs a kernel with nf_tables, and leave to open AF_NETLINK sockets: %w", err)
	}
	if err := m.claim(t, p, now); err != nil {
		return errors.Join(fmt.Errorf("making the table inet %s: %w", t.name, err), m.release())
	}
	if len(p.addrs) == 0 {
		m.options.Log.Warn("the kernel drops nothing, since no listener has bans: accept", "setting", "--nftables")
	}
	return nil
}

// Close removes the table, unless another process has taken it over. Call it once.
func (m *Mirror) Close() error {
	close(m.stop)
	m.running.Wait()
	return m.release()
}

func (m *Mirror) release() error {
	t := m.table
	m.table, m.held = nil, nil
	if t == nil {
		return nil
	}
	if err := t.remove(); err != nil {
		return fmt.Errorf("removing the table inet %s: %w", t.name, err)
	}
	return nil
}

func (m *Mirror) follow() {
	tick := time.Tick(syncInterval)
	for {
		select {
		case <-m.stop:
			return
		case <-tick:
			m.report(m.sync(m.options.Table.Now()))
		}
	}
}

func (m *Mirror) report(err error) {
	switch takenOver := errors.Is(err, errTakenOver); {
	case takenOver && !errors.Is(m.trouble, errTakenOver):
		m.options.Log.Info("another process has taken over the bans in the kernel")
	case err != nil && !takenOver && m.trouble == nil:
		m.options.Log.Warn("bans cannot be mirrored into the kernel, and are refused at accept meanwhile", "setting", "--nftables", "error", err)
	}
	m.trouble = err
}

// sync brings the kernel up to date. After a failure it starts again from an empty table.
func (m *Mirror) sync(now counters.Instant) error {
	ports := m.options.Edge.Ports()
	if len(ports) == 0 {
		return nil // the process is draining, and its successor must not find a gap
	}
	p := newPlan(ports)
	if m.held != nil && m.table.equal(&p.layout) && m.fill(p, now) == nil {
		return nil
	}
	m.held = nil
	if m.table != nil && m.table.name != p.name {
		if err := m.release(); err != nil {
			return err
		}
	}
	t := newTable(p.layout, m.owner, m.leaseTime)
	if held, err := t.heldByAnother(); err != nil {
		return err
	} else if held {
		return errTakenOver
	}
	err := m.claim(t, p, now)
	if err != nil {
		m.held = nil
	}
	return err
}

func (m *Mirror) claim(t *table, p *plan, now counters.Instant) error {
	m.table = t
	if err := t.create(); err != nil {
		return err
	}
	m.held = &contents{automatic: map[netip.Addr]counters.Instant{}, renewedAt: now}
	if m.trouble == nil || errors.Is(m.trouble, errTakenOver) {
		m.options.Log.Info("bans are mirrored into the kernel", "table", "inet "+t.name)
	}
	return m.fill(p, now)
}

// fill lifts before it adds, since a ban that stays too long does more harm than one that comes late.
func (m *Mirror) fill(p *plan, now counters.Instant) error {
	held := m.held
	lifted, added, full := m.compare(p, now)
	if err := m.table.setAutomatic(lifted, true); err != nil {
		return err
	}
	if !held.lists.equal(&p.lists) {
		spans, whole := p.spans(maxManual)
		if !slices.Equal(spans, held.manual) {
			if err := m.table.setManual(spans); err != nil {
				return err
			}
		}
		held.lists, held.manual, held.cutShort = p.lists, spans, !whole
	}
	if err := m.table.setAutomatic(added, false); err != nil {
		return err
	}
	full = full || held.cutShort
	if full && !m.full {
		m.options.Log.Warn("the kernel's ban sets are full; further bans are refused at accept", "automatic", len(held.automatic), "manual", len(held.manual))
	}
	m.full = full
	if now.Sub(held.renewedAt) < m.leaseTime/renewalsPerLease {
		return nil
	}
	held.renewedAt = now
	return m.table.renew()
}

// compare finds the automatic bans to lift and to add, and notes them as done. One whose end has moved is both.
func (m *Mirror) compare(p *plan, now counters.Instant) (lifted, added []ban, full bool) {
	held := m.held.automatic
	wanted := make(map[netip.Addr]counters.Instant, len(held))
	for b := range m.score.Bans(now) {
		if addr, ok := b.Key.Addr(); ok && !p.dryRun && len(p.addrs) > 0 && !p.sparesPartOf(p.client(addr)) {
			wanted[addr] = b.Until
		}
	}
	for addr, until := range held {
		if wanted[addr] != until {
			lifted = append(lifted, ban{addr, time.Minute})
			delete(held, addr)
		}
	}
	for addr, until := range wanted {
		if len(held) == m.capacity || len(added) == addsPerSync {
			break
		}
		if _, isHeld := held[addr]; !isHeld {
			added, held[addr] = append(added, ban{addr, until.Sub(now)}), until
		}
	}
	return lifted, added, len(wanted) > m.capacity
}
