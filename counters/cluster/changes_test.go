package cluster

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"seawall/counters"
	"seawall/counters/cluster/internal/journal"
	"seawall/counters/statedir"
)

var (
	office = netip.MustParsePrefix("198.51.100.0/24")
	botnet = netip.MustParsePrefix("203.0.113.0/24")
	five   = counters.Rate{Count: 5, Per: time.Minute}
)

func openChangesWith(t *testing.T, o ChangesOptions) *Changes {
	c, err := OpenChanges(o)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func openChanges(t *testing.T, n *node, dir string) *Changes {
	return openChangesWith(t, ChangesOptions{Table: n.table, Sync: n.Sync, Dir: dir})
}

func describe(f InForce) string {
	var words []string
	for _, r := range f.Bans {
		words = append(words, "ban "+r.Prefix.String())
	}
	for _, r := range f.Allows {
		words = append(words, "allow "+r.Prefix.String())
	}
	for _, o := range f.Overrides {
		words = append(words, fmt.Sprint(o.Name, " ", o.Rate))
	}
	if f.DryRun != nil {
		words = append(words, fmt.Sprint("dry-run ", f.DryRun.On))
	}
	return strings.Join(words, ", ")
}

func awaitInForce(t *testing.T, wanted string, all ...*Changes) {
	t.Helper()
	for _, c := range all {
		eventually(t, "in force: "+wanted, func() bool { return describe(c.InForce()) == wanted })
	}
}

func TestChangesWithoutRedisLiveInTheStateFolder(t *testing.T) {
	t.Parallel()
	var heard atomic.Value
	o := ChangesOptions{Table: openTable(t, ""), Dir: filepath.Join(t.TempDir(), "state"), OnChange: func(f InForce) { heard.Store(describe(f)) }}
	old := openChangesWith(t, o)
	want(t, "heard at the start", heard.Load(), "")
	must(t, old.Ban(netip.MustParsePrefix("::ffff:203.0.113.9/120"), time.Hour))
	must(t, old.Override("log in\n\"now\"", five, 0))
	want(t, "heard before the call returned", heard.Load(), "ban 203.0.113.0/24, log in\n\"now\" 5/m")
	if left := time.Until(old.InForce().Bans[0].Until); left < 59*time.Minute || left > 61*time.Minute {
		t.Errorf("a ban of an hour has %v left", left)
	}

	successor := openChangesWith(t, o)
	want(t, "after a restart", describe(successor.InForce()), describe(old.InForce()))
	must(t, old.Allow(office, 0))
	must(t, successor.SetDryRun(true, 0))
	for _, wanted := range []bool{true, false} {
		found, err := successor.RemoveOverride("log in\n\"now\"")
		must(t, err)
		want(t, "there was an override", found, wanted)
	}
	must(t, old.Ban(botnet, time.Millisecond))
	awaitInForce(t, "allow 198.51.100.0/24, dry-run true", old, successor)

	if old.Ban(netip.Prefix{}, 0) == nil || old.Ban(botnet, -time.Second) == nil {
		t.Error("a bad range or duration is accepted")
	}
}

func TestChangesFileAsPeopleSaveIt(t *testing.T) {
	o := ChangesOptions{Table: openTable(t, ""), Dir: t.TempDir()}
	path := filepath.Join(o.Dir, changesFile)
	text := "\xef\xbb\xbfseawall changes 1\r\n\r\n# kept\r\n\"ban:203.0.113.0/24\" 1 0 on\r\n\"later:kind\" 1 0 x\r\n"
	must(t, os.WriteFile(path, []byte(text), 0o600))
	c := openChangesWith(t, o)
	want(t, "in force", describe(c.InForce()), "ban 203.0.113.0/24")

	const newer = "seawall changes 2\n"
	must(t, os.WriteFile(path, []byte(newer), 0o600))
	if _, err := OpenChanges(o); err == nil || !strings.Contains(err.Error(), "does not begin") || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v for another version", err)
	}
	must(t, c.Allow(office, 0))
	want(t, "a change over it is in force, and unsaved", len(c.InForce().Allows) == 1 && c.Unsaved() != "", true)
	kept, _ := os.ReadFile(path)
	want(t, "the file", string(kept), newer)
}

func TestChangesCutAnywhereLoadWhatIsWholeAndSaySo(t *testing.T) {
	c := openChangesWith(t, ChangesOptions{Table: openTable(t, ""), Dir: t.TempDir()})
	must(t, c.Allow(office, 0))
	must(t, c.Ban(botnet, 0))
	_, err := c.Unban(botnet)
	must(t, err)
	c.Close()
	content, err := os.ReadFile(c.file.Path)
	must(t, err)
	const firstLength = len(changesHeader + "\n# length 000000000000")
	for size := range len(content) + 1 {
		rs, file := make(records), journal.File{Header: changesHeader}
		flaw, err := file.Parse(content[:size], rs.takeLine)
		must(t, err)
		// What is left of the first two lines cannot be told from an empty file of the release.
		if isNoticed := size < len(changesHeader) || size >= firstLength && size < len(content); isNoticed && flaw == "" || size == len(content) && flaw != "" {
			t.Errorf("at %d of %d bytes the flaw is %q", size, len(content), flaw)
		}
		for id, r := range rs {
			want(t, id+" is whole", r.value == "on" || r.value == removed, true)
		}
		wholeLines := strings.Count(string(content[:min(size+1, len(content))]), "\n") - 2
		want(t, "records", len(rs), min(max(wholeLines, 0), 2))
	}
}

func TestChangesAreWrittenAgainIfTheirFileIsLost(t *testing.T) {
	t.Parallel()
	o := ChangesOptions{Table: openTable(t, ""), Dir: t.TempDir()}
	c := openChangesWith(t, o)
	must(t, c.Ban(botnet, 0))
	for _, lose := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 0) }} {
		must(t, lose(c.file.Path))
		eventually(t, "the ban is saved again", func() bool {
			content, _ := os.ReadFile(c.file.Path)
			return strings.Contains(string(content), botnet.String())
		})
	}
}

func TestAChangeIsAddedToTheFileWithoutRewritingIt(t *testing.T) {
	c := openChangesWith(t, ChangesOptions{Table: openTable(t, ""), Dir: t.TempDir()})
	must(t, c.Ban(botnet, 0))
	before, err := os.Stat(c.file.Path)
	must(t, err)
	must(t, c.Allow(office, 0))
	after, err := os.Stat(c.file.Path)
	must(t, err)
	want(t, "the same file has grown", os.SameFile(before, after) && after.Size() > before.Size(), true)
}

func TestAChangeIsInForceWhileTheDiskHangs(t *testing.T) {
	t.Parallel()
	c := openChangesWith(t, ChangesOptions{Table: openTable(t, ""), Dir: t.TempDir()})
	unlock, err := statedir.Lock(c.file.Path)
	must(t, err)
	must(t, c.Ban(botnet, 0))
	want(t, "in force, and unsaved", len(c.InForce().Bans) == 1 && c.Unsaved() != "", true)
	unlock()
	c.Close()
	want(t, "after a restart", describe(openChangesWith(t, c.options).InForce()), "ban 203.0.113.0/24")
}

func TestChangesReachEveryNode(t *testing.T) {
	t.Parallel()
	redis := startServer(t)
	all := startNodes(t, 3, Options{URL: redis.url()})
	dir := t.TempDir()
	a, behind, ahead := openChanges(t, all[0], dir), openChanges(t, all[1], ""), openChanges(t, all[2], "")
	must(t, ahead.Ban(botnet, 0))
	must(t, ahead.Override("login", counters.Rate{}, 0))
	awaitInForce(t, "ban 203.0.113.0/24, login off", a, behind)
	must(t, behind.Override("login", five, time.Hour))
	must(t, behind.Allow(office, 2*time.Second))
	awaitInForce(t, "ban 203.0.113.0/24, allow 198.51.100.0/24, login 5/m", ahead)
	awaitInForce(t, "ban 203.0.113.0/24, login 5/m", a, behind, ahead)

	// One node is away while the ban is lifted, during an outage that also empties Redis.
	a.Close()
	redis.kill()
	all.awaitOutage(t)
	found, err := behind.Unban(botnet)
	must(t, err)
	want(t, "there was a ban", found, true)
	a = openChanges(t, all[0], dir)
	want(t, "restarted without Redis", describe(a.InForce()), "ban 203.0.113.0/24, login 5/m")
	redis.start()
	awaitInForce(t, "login 5/m", a, behind, ahead)

	redis.do("FLUSHALL")
	eventually(t, "the nodes refill Redis", func() bool { return len(redis.keys("*:changes")) == 1 })
	late := openChanges(t, startNodeOn(t, openTable(t, ""), Options{URL: redis.url()}), "")
	want(t, "on a node that joins later", describe(late.InForce()), "login 5/m")
}

func TestAutomaticBansAndPardonsSpread(t *testing.T) {
	t.Parallel()
	redis := startServer(t)
	all := startNodes(t, 3, Options{URL: redis.url()})
	banned := func(n *node, k counters.Key) bool {
		left, _ := n.table.Score(counters.ScoreSpec{}).Banned(k, n.now())
		return left > 59*time.Minute && left < time.Hour+time.Second
	}
	const clients = 1200 // more than one call takes
	for i := range 25 * clients {
		all[1].table.Score(counters.ScoreSpec{BanTime: time.Hour}).Record(numbered(i/25), counters.Malformed, true, all[1].now())
	}
	for range 30 {
		all[1].table.Score(counters.ScoreSpec{BanTime: time.Hour}).Record(client7(), counters.Malformed, true, all[1].now())
		all[1].table.Score(counters.ScoreSpec{BanTime: time.Hour, DryRun: true}).Record(numbered(9999), counters.Malformed, true, all[1].now())
	}
	eventually(t, "the bans spread", func() bool { return banned(all[0], client7()) && banned(all[2], client7()) })
	want(t, "a dry ban spreads", banned(all[0], numbered(9999)), false)

	redis.do("FLUSHALL")
	eventually(t, "the nodes refill Redis", func() bool { return redis.do("XLEN", all[0].keys.control("bans")).(int64) > 0 })
	all.awaitHealth(t)
	join := func() *node { return startNodeOn(t, openTable(t, ""), Options{URL: redis.url()}) }
	late := join()
	eventually(t, "a node that joins later has the ban", func() bool { return banned(late, client7()) })

	_, err := openChanges(t, all[2], "").Unban(netip.MustParsePrefix("10.0.0.7/32"))
	must(t, err)
	for _, n := range append(all, late) {
		eventually(t, "the pardon spreads", func() bool { return !banned(n, client7()) })
	}
	want(t, "score after the pardon", all[1].table.Score(counters.ScoreSpec{}).Explain(client7(), all[1].now()).Score, 0)
	want(t, "banned on a node that joins after the pardon", banned(join(), client7()), false)
	want(t, "the log expires", redis.do("PTTL", all[0].keys.control("bans")).(int64) > 0, true)
}

func TestRecordsConvergeInAnyOrder(t *testing.T) {
	for seed := range 200 {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		writes := make([]records, 20)
		for i := range writes {
			writes[i] = records{fmt.Sprint(random.IntN(3)): {random.Int64N(12), random.Int64N(2), fmt.Sprint(random.IntN(3))}}
		}
		a, b := make(records), make(records)
		for i, j := range random.Perm(len(writes)) {
			a.merge(writes[i])
			b.merge(writes[j])
		}
		for _, write := range writes {
			for id, r := range write {
				if !maps.Equal(a, b) || a[id].version < r.version {
					t.Fatalf("seed %d: %v and %v after %v", seed, a, b, writes)
				}
			}
		}
	}
}

func FuzzRecords(f *testing.F) {
	head := []byte(changesHeader + "\n")
	f.Add(append(head, records{"ban:203.0.113.0/24": {1, 2, "on"}, "limit:a b": {3, 0, "5/m"}}.encode()...))
	f.Fuzz(func(t *testing.T, b []byte) {
		rs, again, file := make(records), make(records), journal.File{Header: changesHeader}
		if _, err := file.Parse(b, rs.takeLine); err != nil {
			return
		}
		if flaw, err := file.Parse(append(head, rs.encode()...), again.takeLine); err != nil || flaw != "" || !maps.Equal(again, rs) {
			t.Errorf("%v reads back as %v, %q, %v", rs, again, flaw, err)
		}
	})
}
