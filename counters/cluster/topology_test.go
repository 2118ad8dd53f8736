package cluster

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall/counters"
)

// certificate makes one, for the names or else 127.0.0.1, that is its own authority. It returns a server's lines, and a URL's options.
func certificate(t *testing.T, names ...string) (lines, options string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, DNSNames: names,
	}
	if len(names) == 0 {
		template.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
	}
	template.Subject.CommonName = "test"
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	dir := t.TempDir()
	cert, key := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	must(t, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	must(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	return fmt.Sprintf("tls-cert-file %q\ntls-key-file %q\ntls-ca-cert-file %q", cert, key, cert),
		fmt.Sprintf("ca_file=%s&cert_file=%s&key_file=%s", cert, cert, key)
}

// exercise uses every script through the nodes, on keys from first on that reach every shard.
func exercise(t *testing.T, all nodes, first int) {
	t.Helper()
	all.awaitHealth(t)
	strict, async := exactly(3, counters.SlidingWindow), exactly(4, counters.TokenBucket)
	strict.Sync = counters.Strict
	want(t, "strict", inParallel(200, func(i int) int { return all[i%2].admitted(strict, numbered(first+i/10), 1) }), 60)
	for i := range 20 {
		all[0].admitted(async, numbered(first+i), 4)
	}
	for i := range 20 {
		eventually(t, "the other node refuses", func() bool { return all[1].admitted(async, numbered(first+i), 1) == 0 })
	}
	balance, err := openCredits(t, all[0]).Add(context.Background(), tokens, numbered(first), 5)
	must(t, err)
	want(t, "balance", balance, tokens.Initial+5)
	must(t, openChanges(t, all[0], "").Override(fmt.Sprint(first), async.Rate, 0))
	other := openChanges(t, all[1], "")
	eventually(t, "the override spreads", func() bool {
		return slices.ContainsFunc(other.InForce().Overrides, func(o Override) bool { return o.Name == fmt.Sprint(first) })
	})
}

func TestPasswordsAndTLS(t *testing.T) {
	t.Parallel()
	lines, options := certificate(t)
	port := freePort(t)
	redis := startServer(t, "requirepass p@ss/w?rd", "user edge on >hunter2 ~seawall:* +@all", lines, fmt.Sprint("tls-port ", port))
	exercise(t, startNodes(t, 2, Options{URL: "redis://:p%40ss%2Fw%3Frd@" + redis.addr() + "/3"}), 0)
	exercise(t, startNodes(t, 2, Options{URL: fmt.Sprintf("rediss://edge:hunter2@127.0.0.1:%d?%s", port, options)}), 0)
	for url, cause := range map[string]string{
		"redis://:hunter3@" + redis.addr():                      "WRONGPASS",
		fmt.Sprintf("rediss://edge:hunter2@127.0.0.1:%d", port): "certificate",
	} {
		n := startNodeOn(t, openTable(t, ""), Options{URL: url})
		if status := n.Status(); status.Healthy || !strings.Contains(status.Cause, cause) || n.events.count("hunter") > 0 {
			t.Errorf("got %+v, want a failure about %s that quotes no password", status, cause)
		}
	}
}

func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	lines, options := certificate(t)
	ports := []int{freePort(t), freePort(t), freePort(t)}
	secured := func(i int, more ...string) *server {
		return startServer(t, append(more, lines, "tls-replication yes", fmt.Sprint("tls-port ", ports[i]))...)
	}
	master := secured(0, "requirepass data")
	replica := secured(1, "requirepass data", "masterauth data", fmt.Sprint("replicaof 127.0.0.1 ", ports[0]))
	eventually(t, "the replica follows", func() bool { return replica.says("master_link_status:up", "INFO", "replication") })
	watcher := secured(2, "requirepass watch", fmt.Sprintf("sentinel monitor main 127.0.0.1 %d 1", ports[0]),
		"sentinel auth-pass main data", "sentinel down-after-milliseconds main 2000", "sentinel failover-timeout main 3000")
	all := startNodes(t, 2, Options{URL: fmt.Sprintf("rediss+sentinel://:watch@127.0.0.1:%d?master_name=main&password=data&%s", ports[2], options)})
	exercise(t, all, 0)
	eventually(t, "Sentinel knows the replica", func() bool { return watcher.says("master-link-status ok", "SENTINEL", "REPLICAS", "main") })
	master.kill()
	all.awaitOutage(t)
	exercise(t, all, 100)
	want(t, "the replica has the new keys", len(replica.keys("*:count:*")), 80)
}

// The shards announce addresses, and their certificate has only a name.
// startShards forms a cluster of three. start returns a server that has the lines, and the port that its clients use.
func startShards(t testing.TB, start func(lines ...string) (*server, int)) (shards []*server, ports []int) {
	var buses []int
	for i := range 3 {
		buses = append(buses, freePort(t))
		shard, port := start("cluster-enabled yes", "cluster-require-full-coverage no", fmt.Sprint("cluster-port ", buses[i]))
		shards, ports = append(shards, shard), append(ports, port)
		shard.do("CLUSTER", "ADDSLOTSRANGE", i*16384/3, (i+1)*16384/3-1)
		shard.do("CLUSTER", "MEET", "127.0.0.1", ports[0], buses[0])
	}
	for _, shard := range shards {
		eventually(t, "the cluster forms", func() bool {
			return shard.says("cluster_state:ok", "CLUSTER", "INFO") && shard.says("cluster_slots_ok:16384", "CLUSTER", "INFO")
		})
	}
	return shards, ports
}

func TestRedisCluster(t *testing.T) {
	t.Parallel()
	secure, options := certificate(t, "cache.test")
	options += "&server_name=cache.test"
	shards, ports := startShards(t, func(lines ...string) (*server, int) {
		port := freePort(t)
		return startServer(t, append(lines, "requirepass data", secure, "tls-cluster yes", fmt.Sprint("tls-port ", port))...), port
	})
	all := startNodes(t, 2, Options{URL: fmt.Sprintf("rediss+cluster://:data@127.0.0.1:%d,127.0.0.1:%d?%s", ports[0], ports[1], options)})
	exercise(t, all, 0)
	var lost *server
	for _, shard := range shards {
		want(t, "a shard has keys", len(shard.keys("*:count:*")) > 0, true)
		shard.do("SCRIPT", "FLUSH")
		if len(shard.keys("*:nodes")) == 0 {
			lost = shard
		}
	}
	exercise(t, all, 100)
	want(t, "errors", all[0].Status().Errors, 0)

	lost.kill()
	for i := range 50 {
		all[i%2].admitted(exactly(9, counters.FixedWindow), numbered(i), 1)
	}
	all.awaitOutage(t)
	eventually(t, "several probes fail", func() bool { return all[0].Status().Errors > 5 })
	want(t, "events while one shard is down", all[0].events.count("Redis is down"), 1)
	lost.start()
	exercise(t, all, 200)
}

func TestURLs(t *testing.T) {
	for url, wanted := range map[string]string{
		"redis://cache":                                            "[cache:6379] 0 : :",
		" REDIS://u:p%20w@[::1]:7000/2\n":                          "[[::1]:7000] 2 u:p w :",
		"rediss://:a@b@[::1]/":                                     "[[::1]:6379] 0 :a@b :",
		"redis+cluster://a,b:1?addr=c:2":                           "[a:6379 b:1 c:2] 0 : :",
		"redis+sentinel://:s@a:1,b:2/1?master_name=m&password=d+e": "[a:1 b:2] 1 :d+e :s",
	} {
		target, err := parseURL(url)
		must(t, err)
		want(t, url, fmt.Sprintf("%v %d %s:%s %s:%s", target.addrs, target.db, target.username, target.password,
			target.sentinelUsername, target.sentinelPassword), wanted)
	}
	for url, cause := range map[string]string{
		"": "scheme", "cache:6379": "scheme", "http://:hunter2@cache": "scheme",
		"redis://": "host", "redis://:hunter2@cache:99999": "host", "redis://:hunter2": "host",
		"redis://:hunter/2@cache": "%2F", "redis://:hunter?2@cache": "%3F", "redis://:hunter%2@cache": "%25",
		"redis://hunter2@cache": "no password", "redis://a,b": "several hosts", "redis://a?max_retries=3": "option",
		"redis+cluster://a/3": "database", "redis+sentinel://a:26379": "master_name", "redis+sentinel://a?master_name=m": "26379",
		"redis://a?ca_file=x": "rediss", "redis://a?server_name=x": "rediss", "rediss://a?cert_file=x": "both", "rediss://a?ca_file=missing.pem": "no such file",
	} {
		if err := CheckURL(url); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %v, want an error about %q", url, err, cause)
		}
	}
}

func FuzzURL(f *testing.F) {
	f.Add("redis://:", "@host:1/2")
	f.Add("rediss+sentinel://a:1,b:2?master_name=m&password=", "")
	f.Fuzz(func(t *testing.T, before, after string) {
		target, err := parseURL(before + "hunter2" + after)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error quotes the URL: %v", err)
		}
		for _, addr := range target.addrs {
			if _, _, addrErr := net.SplitHostPort(addr); err == nil && addrErr != nil {
				t.Errorf("accepted the address %q", addr)
			}
		}
	})
}
