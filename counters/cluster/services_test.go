package cluster

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"seawall/counters"
)

func TestOneAddressThatRefusesScriptsAcrossSlots(t *testing.T) {
	t.Parallel()
	redis := startServer(t, "cluster-enabled yes", fmt.Sprint("cluster-port ", freePort(t)))
	redis.do("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
	eventually(t, "the slots are served", func() bool { return redis.says("cluster_state:ok", "CLUSTER", "INFO") })
	all := startNodes(t, 2, Options{URL: redis.url()})
	spec := exactly(3, counters.SlidingWindow)
	spec.Sync, spec.OnRedisError = counters.Strict, counters.FailClosed
	want(t, "admitted", inParallel(200, func(i int) int { return all[i%2].admitted(spec, numbered(1000+i), 1) }), 200)
	if errors := all[0].Status().Errors + all[1].Status().Errors; errors > 0 {
		t.Fatalf("%d errors", errors)
	}
	exercise(t, all, 0)
}

func TestAFrozenSentinelHoldsNothingUp(t *testing.T) {
	t.Parallel()
	master := startServer(t)
	replica := startServer(t, fmt.Sprint("replicaof 127.0.0.1 ", master.port))
	eventually(t, "the replica follows", func() bool { return replica.says("master_link_status:up", "INFO", "replication") })
	var watchers []*server
	var addrs []string
	for range 3 {
		watcher := startServer(t, fmt.Sprintf("sentinel monitor main 127.0.0.1 %d 2", master.port))
		watchers, addrs = append(watchers, watcher), append(addrs, watcher.addr())
	}
	watchers[0].signal(syscall.SIGSTOP)
	n := startNodeOn(t, openTable(t, ""), Options{URL: "redis+sentinel://" + strings.Join(addrs, ",") + "?master_name=main", Timeout: 3 * time.Second})
	if status := n.Status(); !status.Healthy {
		t.Fatalf("started as %+v", status)
	}

	// The old master stays up, so only the Sentinels can tell.
	eventually(t, "a failover begins", func() bool {
		return watchers[1].admin.Do(context.Background(), "SENTINEL", "FAILOVER", "main").Err() == nil
	})
	eventually(t, "the node follows", func() bool { return n.events.count("named another master") > 0 && n.Status().Healthy })
	n.admitted(exactly(5, counters.FixedWindow), client7(), 1)
	eventually(t, "the new master has the count", func() bool { return len(replica.keys("*:count:*")) == 1 })
}

func TestClosedIdleTLSConnectionsAreNoOutage(t *testing.T) {
	t.Parallel()
	lines, options := certificate(t)
	port := freePort(t)
	redis := startServer(t, lines, fmt.Sprint("tls-port ", port))
	target, err := parseURL(fmt.Sprintf("rediss://127.0.0.1:%d?%s", port, options))
	must(t, err)
	config, err := target.tlsConfig()
	must(t, err)
	c := newClient(target, "", config, patient)
	defer c.redis.Close()
	for range 3 {
		must(t, c.run(probeScript, &call{keys: []string{"probe"}}))
		want(t, "connections closed", redis.do("CLIENT", "KILL", "TYPE", "normal"), any(int64(1)))
	}
}

func TestTheManualsRedisUserIsEnough(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/tasks/cluster.md")
	must(t, err)
	rules := regexp.MustCompile("(?s)ACL SETUSER ([^`]*)").FindSubmatch(manual)[1]
	redis := startServer(t, "user "+strings.Join(strings.Fields(string(rules)), " "))
	exercise(t, startNodes(t, 2, Options{URL: "redis://seawall:PASSWORD@" + redis.addr() + "/1"}), 0)
	want(t, "denied", fmt.Sprint(redis.do("ACL", "LOG")), "[]")
	scripts := countsSource + heartbeatSource + bansSource + changesSource + creditsSource
	for _, command := range regexp.MustCompile(`call\('(\w+)'`).FindAllStringSubmatch(scripts, -1) {
		want(t, "the manual lists "+command[1], regexp.MustCompile(`(?i)\+`+command[1]+`\s`).Match(rules), true)
	}
}

func TestAUserWhoMayNotReadIsAnOutage(t *testing.T) {
	t.Parallel()
	redis := startServer(t, "user edge on >secret ~* +@all")
	all := startNodes(t, 2, Options{URL: "redis://edge:secret@" + redis.addr()})
	redis.do("ACL", "SETUSER", "edge", "-get")
	spec := exactly(10, counters.SlidingWindow)
	spec.Sync, spec.OnRedisError = counters.Strict, counters.FailClosed
	if admitted := all[0].admitted(spec, client7(), 10) + all[1].admitted(spec, client7(), 10); admitted > 0 {
		t.Fatalf("%d were admitted", admitted)
	}
	eventually(t, "several probes fail", func() bool { return all[0].Status().Errors > 3 })
	want(t, "events", all[0].events.count("the Redis user lacks a command"), 1)
}

func TestWhatIsOwedToRedisOutlivesARestart(t *testing.T) {
	t.Parallel()
	redis, dir := startServer(t), t.TempDir()
	boot := func() (*node, *Credits) { // with a new table, and so a new node id
		n := startNodeOn(t, openTable(t, ""), Options{URL: redis.url()})
		return n, openCreditsWith(t, CreditsOptions{Table: n.table, Sync: n.Sync, Dir: dir})
	}
	paid := func(c *Credits, tries int) int {
		return inParallel(tries, func(int) int { return int(oneIf(pay(c, tokens, client7()).Decision.Admitted())) })
	}
	n, c := boot()
	paid(c, 30)
	early := pay(c, tokens, client7())
	redis.do("SAVE")
	redis.kill()
	nodes{n}.awaitOutage(t)
	c.Refund(early)
	c.Refund(pay(c, tokens, client7()))
	paid(c, 10)
	files, err := filepath.Glob(dir + "/owed-*[^k]")
	if err != nil || len(files) != 1 {
		t.Fatalf("before any close, the folder has %v, %v", files, err)
	}
	c.Close()
	n.Close()

	n, c = boot()
	want(t, "paid from the balance last known", paid(c, 30), 10)
	c.Close()
	n.Close()
	redis.start()
	_, c = boot()
	want(t, "balance", balance(t, c, tokens, client7()), 0)
	left, err := os.ReadDir(dir)
	must(t, err)
	want(t, "files left", len(left), 0)
}

func TestADebitWhoseReplyWasLostCountsOnceAfterARestart(t *testing.T) {
	t.Parallel()
	redis, dir := startServer(t), t.TempDir()
	relay := startRelay(t, redis)
	n := startNodes(t, 1, Options{URL: relay.url})[0]
	c := openCreditsWith(t, CreditsOptions{Table: n.table, Sync: n.Sync, Dir: dir})
	balance(t, c, tokens, client7()) // loads the script
	relay.to.Store(newServer(t))     // which never starts
	relay.lose.Store(new("debit"))
	pay(c, tokens, client7())
	pay(c, tokens, client7())
	c.Close()
	n = startNodeOn(t, openTable(t, ""), Options{URL: redis.url()})
	want(t, "balance", balance(t, openCreditsWith(t, CreditsOptions{Table: n.table, Sync: n.Sync, Dir: dir}), tokens, client7()), 96)
}

func TestACarriedLevelReachesRedis(t *testing.T) {
	t.Parallel()
	redis := startServer(t)
	n := startNodes(t, 1, Options{URL: redis.url()})[0]
	before, after := exactly(10, counters.TokenBucket), exactly(20, counters.TokenBucket)
	n.limit(before).KeepLevels(n.now())
	n.admitted(before, client7(), 7)
	n.round()
	n.limit(after).KeepLevels(n.now())
	eventually(t, "the new key", func() bool { return len(redis.keys("*:count:*")) == 2 })
	want(t, "spent", spent(t, redis.url(), after, client7()), 7)
}

func FuzzDebts(f *testing.F) {
	f.Add(string(encodeDebts([]debt{{operation: operation{verb: debit, account: account{"a b", client7()}, node: "12345678", id: 1, amount: 2}}})))
	f.Fuzz(func(t *testing.T, line string) {
		var read, again debtList
		if !read.takeLine(strings.TrimSpace(line), true) {
			return
		}
		if !again.takeLine(strings.TrimSpace(string(encodeDebts(read.debts))), true) || again.debts[0].operation != read.debts[0].operation {
			t.Errorf("%v reads back as %v", read.debts, again.debts)
		}
	})
}
