package cluster

import (
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"seawall/counters"
)

// BenchmarkRedisLoad measures what reporting 100,000 live keys costs Redis, by its own INFO.
// Three nodes take turns; in its turn a node admits one request for each key and syncs.
func BenchmarkRedisLoad(b *testing.B) {
	const keys = 100_000
	for _, algorithm := range []counters.Algorithm{counters.TokenBucket, counters.SlidingWindow} {
		b.Run(algorithm.String(), func(b *testing.B) {
			redis, spec := startServer(b), exactly(50, algorithm) // so small that every admission is reported
			var all nodes
			for range 3 {
				all = append(all, startNodeOn(b, openTableOf(b, counters.Options{}), Options{URL: redis.url(), Interval: time.Hour}))
			}
			info := redis.sumOf
			const traffic = "total_net_input_bytes|total_net_output_bytes"
			cpuBefore, trafficBefore, memoryBefore, ownBefore := info(redisCPU), info(traffic), info("used_memory"), ownCPU(b)
			for b.Loop() {
				for _, n := range all {
					l := n.limit(spec)
					for i := range keys {
						l.Take(numbered(i), n.now())
					}
					n.round()
				}
			}
			reports := 0.0
			for _, n := range all {
				reports += float64(n.Status().KeysSynced)
			}
			b.ReportMetric((info(redisCPU)-cpuBefore)*1e6/reports, "redis-µs/report")
			b.ReportMetric(micros(ownCPU(b)-ownBefore)/reports, "node-µs/report")
			b.ReportMetric((info(traffic)-trafficBefore)/reports, "wire-B/report")
			b.ReportMetric((info("used_memory")-memoryBefore)/keys, "redis-B/key")
		})
	}
}

// BenchmarkFiftyNodes measures the part of a core that Redis needs while fifty nodes meet a new key with every request.
// For Redis Cluster it is the sum of three shards.
func BenchmarkFiftyNodes(b *testing.B) {
	b.Run("one Redis", func(b *testing.B) {
		redis := startServer(b)
		driveFiftyNodes(b, redis.url(), redis)
	})
	b.Run("Redis Cluster", func(b *testing.B) {
		shards, _ := startShards(b, func(lines ...string) (*server, int) {
			shard := startServer(b, lines...)
			return shard, shard.port
		})
		driveFiftyNodes(b, "redis+cluster://"+shards[0].addr(), shards...)
	})
}

func driveFiftyNodes(b *testing.B, url string, servers ...*server) {
	const count = 50
	spec := counters.LimitSpec{Name: "ip", Algorithm: counters.TokenBucket, Rate: counters.Rate{Count: 100, Per: time.Second}, Burst: 3000}
	var all nodes
	for range count {
		all = append(all, startNodeOn(b, openTableOf(b, counters.Options{}), Options{URL: url}))
	}
	all.awaitHealth(b)
	spent := func() (seconds float64) {
		for _, s := range servers {
			seconds += s.sumOf(redisCPU)
		}
		return seconds
	}
	requests, before := 0, spent()
	for b.Loop() {
		for _, n := range all {
			n.request(spec, numbered(requests))
			requests++
		}
	}
	b.ReportMetric(100*(spent()-before)/b.Elapsed().Seconds(), "redis-%core")
	b.ReportMetric(float64(requests)/count/b.Elapsed().Seconds(), "keys/s/node")
}

const redisCPU = "used_cpu_sys|used_cpu_user"

// sumOf adds up the fields of INFO that a pattern names.
func (s *server) sumOf(fields string) (sum float64) {
	for _, match := range regexp.MustCompile(`(?m)^(?:`+fields+`):([\d.]+)`).FindAllStringSubmatch(s.do("INFO").(string), -1) {
		n, _ := strconv.ParseFloat(match[1], 64)
		sum += n
	}
	return sum
}

func ownCPU(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
