package cluster

import (
	_ "embed"
	"encoding/json"
	"net/netip"
	"slices"
	"sync"
	"time"

	"seawall/counters"
)

//go:embed bans.lua
var bansSource string

const (
	bansPerCall = 1000
	// Past this many pardons in one outage, the oldest hold on this node only.
	maxUnsentPardons = 1000
	minBanLogLife    = time.Minute
)

// banEntry is an automatic ban, or with Pardon the lifting of all earlier ones in a range.
type banEntry struct {
	Key     []byte       `json:"key,omitempty"`
	Until   int64        `json:"until,omitempty"` // microseconds on Redis's clock
	Strikes int          `json:"strikes,omitempty"`
	Pardon  netip.Prefix `json:"pardon,omitzero"`
}

// banLog spreads automatic bans through one ordered log. Except for pardon, only the heartbeat's goroutine uses it.
type banLog struct {
	sync   *Sync
	cursor string
	resend bool // Redis has lost the log

	mu      sync.Mutex
	pardons []banEntry
}

func (b *banLog) pardon(clients netip.Prefix) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pardons = append(b.pardons[max(0, len(b.pardons)+1-maxUnsentPardons):], banEntry{Pardon: clients})
}

func (b *banLog) exchange(c *client) error {
	if b.resend { // without this, a ban that another node has just lifted would be sent again
		if err := b.pull(c); err != nil {
			return err
		}
	}
	if err := b.push(c); err != nil {
		return err
	}
	return b.pull(c)
}

func (b *banLog) call(c *client, read int, life time.Duration, entries []banEntry) ([]string, error) {
	log := &call{keys: []string{b.sync.keys.control("bans")}, args: []any{b.cursor, read, life.Milliseconds()}}
	for _, entry := range entries {
		text, _ := json.Marshal(entry) // its fields cannot fail
		log.args = append(log.args, text)
	}
	if err := c.run(bansScript, log); err != nil {
		return nil, err
	}
	return log.strings(0)
}

func (b *banLog) push(c *client) error {
	if err := b.pushPardons(c); err != nil {
		return err
	}
	s := b.sync
	now, m := s.now(), s.members.Load()
	for bans := range slices.Chunk(slices.Collect(s.link.UnsentBans(b.resend, now)), bansPerCall) {
		entries, life := make([]banEntry, len(bans)), minBanLogLife
		for i, ban := range bans {
			key := ban.Key.Bytes()
			entries[i] = banEntry{Key: key[:], Until: m.toRedis(ban.Until), Strikes: ban.Strikes}
			life = max(life, ban.Until.Sub(now))
		}
		if _, err := b.call(c, 0, life, entries); err != nil {
			return err
		}
		for _, ban := range bans {
			s.link.SentBan(ban, now)
		}
	}
	b.resend = false
	return nil
}

func (b *banLog) pushPardons(c *client) error {
	b.mu.Lock()
	pardons := b.pardons
	b.pardons = nil
	b.mu.Unlock()
	if len(pardons) == 0 {
		return nil
	}
	_, err := b.call(c, 0, minBanLogLife, pardons)
	if err != nil {
		for _, entry := range pardons {
			b.pardon(entry.Pardon)
		}
	}
	return err
}

// pull reads to the end of the log before it applies any of it, so that a pardoned ban never takes hold.
func (b *banLog) pull(c *client) error {
	last := b.sync.members.Load().lastBan
	if last == "" || last == b.cursor {
		return nil
	}
	var entries []banEntry
	for from := b.cursor; ; {
		reply, err := b.call(c, bansPerCall, 0, nil)
		if err != nil {
			b.cursor = from
			return err
		}
		if len(reply) == 0 && b.cursor == from {
			b.cursor = "" // the log has been made anew, with lower ids
		}
		for i := 0; i+1 < len(reply); i += 2 {
			var entry banEntry
			b.cursor = reply[i]
			if json.Unmarshal([]byte(reply[i+1]), &entry) == nil {
				entries = append(entries, entry)
			}
		}
		if len(reply) < 2*bansPerCall {
			b.apply(entries)
			return nil
		}
	}
}

func (b *banLog) apply(entries []banEntry) {
	s := b.sync
	now, m := s.now(), s.members.Load()
	var (
		pardons []netip.Prefix
		bans    []counters.Ban
	)
	pardoned := func(k counters.Key) bool {
		addr, ok := k.Addr()
		return ok && slices.ContainsFunc(pardons, func(clients netip.Prefix) bool { return clients.Contains(addr) })
	}
	for _, entry := range slices.Backward(entries) {
		if entry.Pardon.IsValid() {
			pardons = append(pardons, entry.Pardon)
		} else if len(entry.Key) == 16 {
			if k := counters.KeyFromBytes([16]byte(entry.Key)); !pardoned(k) {
				bans = append(bans, counters.Ban{Key: k, Until: m.fromRedis(entry.Until), Strikes: entry.Strikes})
			}
		}
	}
	if len(pardons) > 0 {
		s.table.Pardon(pardoned, now)
	}
	for _, ban := range bans {
		if s.link.AdoptBan(ban, now) {
			s.options.Log.Info("client banned by the cluster", "client", ban.Key.String(), "for", ban.Until.Sub(now).Round(time.Second))
		}
	}
}
