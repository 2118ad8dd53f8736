package cluster

import (
	"cmp"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"seawall/counters"
)

// Options says which Redis to use, and how.
type Options struct {
	URL      string
	Prefix   string        // nodes with one prefix are one cluster; "" = seawall
	Interval time.Duration // between syncs; 0 = 100 ms
	Timeout  time.Duration // of a round trip, after which Redis is taken to be down; 0 = 500 ms
	// Fingerprint is a digest of the signing secret, never the secret. Nodes warn when theirs differ.
	Fingerprint string
	Log         *slog.Logger

	now func() counters.Instant // the clock that requests are decided by; nil = the table's
}

// Sync shares one table's limits and automatic bans with the cluster.
type Sync struct {
	options Options
	target  target
	tls     *tls.Config
	keys    keyspace
	table   *counters.Table
	link    *counters.Link
	nodeID  string
	now     func() counters.Instant
	bans    banLog
	// sentinels is nil without them.
	sentinels *sentinels

	client    *client                // the newest, owned by watch
	healthy   atomic.Pointer[client] // the same while Redis is up, else nil
	members   atomic.Pointer[members]
	lastRound atomic.Int64 // the Instant at which the last whole round began
	resend    chan struct{}

	fingerprint atomic.Pointer[string]

	keysSynced, errors atomic.Uint64

	mu    sync.Mutex // orders changes of health with their events
	cause string     // of the outage

	stop    chan struct{}
	running sync.WaitGroup
	close   func() error
}

// Start begins syncing. It tries Redis once before it returns, and succeeds whether or not Redis answers.
func Start(t *counters.Table, o Options) (*Sync, error) {
	o.Prefix = cmp.Or(o.Prefix, "seawall")
	o.Interval = cmp.Or(o.Interval, 100*time.Millisecond)
	o.Timeout = cmp.Or(o.Timeout, 500*time.Millisecond)
	o.Log = orDiscard(o.Log)
	if o.now == nil {
		o.now = t.Now
	}
	if o.Interval < 0 || o.Timeout < 0 {
		return nil, errors.New("the sync interval and the Redis timeout cannot be negative")
	}
	s := &Sync{
		options: o, table: t, now: o.now, keys: newKeyspace(o.Prefix),
		resend: make(chan struct{}, 1), stop: make(chan struct{}),
	}
	err := CheckPrefix(o.Prefix)
	if err != nil {
		return nil, err
	}
	if s.target, err = parseURL(o.URL); err != nil {
		return nil, err
	}
	if s.tls, err = s.target.tlsConfig(); err != nil {
		return nil, err
	}
	if s.link, err = t.Link(); err != nil {
		return nil, err
	}
	s.nodeID = string(binary.BigEndian.AppendUint64(nil, s.link.NodeID()))
	s.bans.sync = s
	s.SetFingerprint(o.Fingerprint)
	s.members.Store(&members{nodes: 1})
	s.close = sync.OnceValue(s.shutDown)
	if s.target.topology == sentinel {
		s.sentinels = askSentinels(s.target, s.tls, o.Timeout)
	}
	s.reconnect()
	s.running.Go(func() { every(heartbeatInterval, s.stop, s.watch) })
	s.running.Go(s.syncChanged)
	s.running.Go(s.syncUrgent)
	return s, nil
}

// SetFingerprint replaces that of the options, from the next heartbeat on.
func (s *Sync) SetFingerprint(fingerprint string) { s.fingerprint.Store(&fingerprint) }

// every calls work at each interval, until stop is closed.
func every(interval time.Duration, stop <-chan struct{}, work func()) {
	tick := time.Tick(interval)
	for {
		select {
		case <-stop:
			return
		case <-tick:
			work()
		}
	}
}

func orDiscard(log *slog.Logger) *slog.Logger { return cmp.Or(log, slog.New(slog.DiscardHandler)) }

// Close sends what is still unreported, if Redis is up, and makes the table's limits local again.
// What it could not send stays in the table for the next process.
func (s *Sync) Close() error { return s.close() }

func (s *Sync) shutDown() error {
	close(s.stop)
	s.running.Wait()
	s.round()
	s.urgentRound(s.link.Questions(nil))
	if c := s.usable(); c != nil {
		s.check(c, s.bans.push(c))
	}
	s.link.Close(s.now())
	s.healthy.Store(nil)
	s.sentinels.close()
	if s.client == nil {
		return nil
	}
	return s.client.redis.Close()
}

// Status is the state of the cluster as this node sees it.
type Status struct {
	Healthy     bool
	Cause       string // why Redis is down
	Nodes       int    // this one included; while Redis is down, as last known
	OtherSecret int    // nodes whose Fingerprint differs
	KeysSynced  uint64
	Errors      uint64
}

// Status does no I/O.
func (s *Sync) Status() Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.members.Load()
	return Status{s.usable() != nil, s.cause, m.nodes, m.otherSecret, s.keysSynced.Load(), s.errors.Load()}
}
