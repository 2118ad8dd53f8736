package cluster

import (
	_ "embed"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"seawall/counters"
)

//go:embed heartbeat.lua
var heartbeatSource string

const (
	// probeSource fails on a replica, on a server that is out of memory, and for a user who may not read or write.
	probeSource = `redis.call('SET', KEYS[1], '', 'PX', 1000) return redis.call('GET', KEYS[1])`
	// spanSource returns 1 if one script sees all that probeSource has written.
	spanSource = `for _, key in ipairs(KEYS) do if not redis.call('GET', key) then return 0 end end return 1`
)

const (
	heartbeatInterval = 100 * time.Millisecond
	nodeLease         = 2 * time.Second
	// The estimate of Redis's clock is kept until a heartbeat shows it wrong by more than this.
	// One that moved with every heartbeat would add its jitter to the counts.
	clockTolerance = time.Millisecond
)

// members is what the last heartbeat said.
type members struct {
	skew        int64  // Redis's clock less this node's, in microseconds
	ids         string // of the live nodes, 8 bytes each
	nodes       int
	otherSecret int // nodes with another fingerprint
	epoch       string
	revision    string // of the changes
	lastBan     string
}

func (m *members) toRedis(i counters.Instant) int64 { return int64(i)/1000 + m.skew }

func (m *members) fromRedis(micros int64) counters.Instant {
	return counters.Instant((micros - m.skew) * 1000)
}

// usable returns the client, or nil while Redis is taken to be down.
func (s *Sync) usable() *client { return s.healthy.Load() }

// check reports whether err is nil. If it is not, Redis is down for everyone, and nobody else waits for it.
func (s *Sync) check(c *client, err error) bool {
	if err == nil {
		return true
	}
	s.errors.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if c != nil && s.healthy.CompareAndSwap(c, nil) || s.healthy.Load() == nil && s.cause == "" {
		s.link.SetHealthy(false)
		s.cause = err.Error() + adviceFor(err)
		s.options.Log.Warn("Redis is down; shared limits follow on_redis_error", "cause", s.cause)
	}
	return false
}

// adviceFor explains the errors that come of a mistake in the set-up.
func adviceFor(err error) string {
	switch text := err.Error(); {
	case strings.Contains(text, "NOPERM") || strings.Contains(text, "The user executing the script") || strings.Contains(text, "ACL failure"):
		return " (the Redis user lacks a command or a key; the manual's page on sharing limits lists them)"
	case strings.HasPrefix(text, "MOVED"):
		return " (this is a Redis Cluster; begin the URL with redis+cluster://)"
	}
	return ""
}

// watch is called at each heartbeat.
func (s *Sync) watch() {
	if master, _ := s.sentinels.master(); s.usable() != nil && master != s.client.master {
		s.check(s.client, errors.New("the Sentinels have named another master"))
	}
	if c := s.usable(); c == nil {
		s.reconnect()
	} else if s.check(c, s.heartbeat(c)) {
		s.check(c, s.bans.exchange(c))
	}
}

// reconnect dials afresh, since the old connections may be silent or lead to a master that has been demoted.
func (s *Sync) reconnect() {
	master, err := s.sentinels.master()
	if !s.check(s.client, err) {
		return
	}
	if s.client != nil {
		s.client.redis.Close()
	}
	c := newClient(s.target, master, s.tls, s.options.Timeout)
	s.client = c
	if !s.check(c, s.probe(c)) || !s.check(c, s.heartbeat(c)) || !s.check(c, s.bans.exchange(c)) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cause = ""
	s.healthy.Store(c)
	s.link.SetHealthy(true)
	s.options.Log.Info("Redis is up; limits are shared", "nodes", s.members.Load().nodes)
	s.askResend()
}

// probe writes to every shard: with one of them down, the heartbeat alone would bring Redis up and down in turns.
// It also finds shards behind one address, whether that refuses a script across them or sends it to the first key's.
func (s *Sync) probe(c *client) error {
	calls, span := make([]*call, keyGroups), new(call)
	for group := range calls {
		calls[group] = &call{keys: []string{s.keys.grouped(group, "probe")}}
		span.keys = append(span.keys, calls[group].keys[0])
	}
	if err := c.run(probeScript, calls...); err != nil || c.isSharded {
		return err
	}
	if err := c.run(spanScript, span); err != nil && !errors.As(err, new(redis.Error)) {
		return err
	}
	c.isSharded = span.reply != int64(1)
	return nil
}

func (s *Sync) askResend() {
	select {
	case s.resend <- struct{}{}:
	default:
	}
}

func (s *Sync) heartbeat(c *client) error {
	beat := &call{
		keys: []string{s.keys.control("nodes"), s.keys.control("changes"), s.keys.control("bans")},
		args: []any{s.nodeID, *s.fingerprint.Load(), nodeLease.Milliseconds()},
	}
	sent := s.now()
	if err := c.run(heartbeatScript, beat); err != nil {
		return err
	}
	received := s.now()
	reply, err := beat.strings(6)
	if err != nil {
		return err
	}
	redisNow, err := strconv.ParseInt(reply[0], 10, 64)
	if err != nil {
		return errOddReply
	}
	old := s.members.Load()
	m := &members{skew: old.skew, epoch: reply[1], ids: reply[2], nodes: len(reply[2]) / 8, revision: reply[4], lastBan: reply[5]}
	m.otherSecret, _ = strconv.Atoi(reply[3])
	if at := m.fromRedis(redisNow); at < sent.Add(-clockTolerance) || at > received.Add(clockTolerance) {
		m.skew = redisNow - int64(sent.Add(received.Sub(sent)/2))/1000
	}
	s.members.Store(m)
	s.link.SetNodes(m.nodes)
	if old.epoch != "" && m.epoch != old.epoch {
		s.bans.resend = true
		if s.usable() != nil {
			s.options.Log.Warn("Redis has lost its keys; this node sends its counts again")
			s.askResend()
		}
	}
	if m.otherSecret > 0 && old.otherSecret == 0 {
		s.options.Log.Warn("other nodes sign with another secret; give all the same --secret-file", "nodes", m.otherSecret)
	}
	return nil
}
