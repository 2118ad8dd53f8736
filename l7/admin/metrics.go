package admin

import (
	"bytes"
	"runtime"
	"runtime/metrics"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"seawall/l7"
	"seawall/l7/internal/screen"
)

const namespace = "seawall"

func (s *Server) metrics(c call) (any, error) {
	// The library collects on goroutines of its own, where a panic would end the process. So we read first.
	var read reading
	read.edge(s)
	read.traffic(s.options.Proxy.Traffic())
	read.policy(s, c.State)
	read.store(s, c.State)
	registry := prometheus.NewRegistry()
	registry.MustRegister(read, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{Namespace: namespace}))
	families, err := registry.Gather()
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	for _, family := range families {
		if _, err = expfmt.MetricFamilyToText(&text, family); err != nil {
			return nil, err
		}
	}
	return document{string(expfmt.NewFormat(expfmt.TypeTextPlain)), text.Bytes()}, nil
}

// reading is a collector of one moment's values. Labels come from fixed tables and the policy, never from a client.
type reading []prometheus.Metric

// Describe names nothing, since the policy decides which metrics there are.
func (reading) Describe(chan<- *prometheus.Desc) {}

func (r reading) Collect(out chan<- prometheus.Metric) {
	for _, metric := range r {
		out <- metric
	}
}

// add takes a name that ends in _total for a counter's. A label is a name and a value.
func (r *reading) add(name, help string, value float64, label ...string) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	names, values := label[:len(label)/2], label[len(label)/2:]
	*r = append(*r, prometheus.MustNewConstMetric(prometheus.NewDesc(namespace+"_"+name, help, names, nil), kind, value, values...))
}

// addHistogram gives bounds from 2^first to 2^last, in units of which perUnit make one.
func (r *reading) addHistogram(name, help string, h *l7.Histogram, first, last int, perUnit float64) {
	var count uint64
	buckets := map[float64]uint64{}
	for i, n := range h.Counts {
		count += n
		if i >= first && i <= last {
			buckets[float64(uint64(1)<<i)/perUnit] = count
		}
	}
	*r = append(*r, prometheus.MustNewConstHistogram(prometheus.NewDesc(namespace+"_"+name, help, nil, nil), count, float64(h.Sum)/perUnit, buckets))
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (r *reading) edge(s *Server) {
	census := s.options.Edge.Census()
	for state, n := range map[string]int{"heads": census.Heads, "serving": census.Serving, "idle": census.Idle, "closing": census.Closing} {
		r.add("connections", "Client connections, by state.", float64(n), "state", state)
	}
	r.add("http2_streams", "Requests under way on HTTP/2 connections.", float64(census.Streams))
	// Prometheus sees no increase in a series' first sample, so those of requests begin at zero.
	for reason := screen.None + 1; reason <= screen.Honeypot; reason++ {
		census.Refused[reason.String()] += 0
	}
	for reason, n := range census.Refused {
		r.add("refused_total", "Requests and connections that Seawall refused or ended, by reason.", float64(n), "reason", reason)
		r.add("would_refuse_total", "Refusals that dry-run let pass, by reason.", float64(census.WouldRefuse[reason]), "reason", reason)
	}
}

func (r *reading) traffic(t l7.Traffic) {
	for class, n := range passedByClass(&t) {
		r.add("passed_total", "Requests that the upstream or the cache answered, by the class of the status.", float64(n), "class", class)
	}
	r.ranks(&t)
	r.add("cache_hits_total", "Requests that the cache answered.", float64(t.CacheHits))
	r.add("good_refused_total", "Refusals of real people, which are probably mistakes.", float64(t.GoodRefused))
	r.add("spool_bytes", "Disk in use for bodies and slowly read replies.", float64(t.SpoolUsed))
	r.add("access_log_dropped_lines_total", "Lines that the access log could not write.", float64(t.LinesDropped))
	r.addHistogram("upstream_duration_seconds", "Time from asking the upstream to the head of its reply.", &t.UpstreamTime, 8, 26, 1e6)
	r.addHistogram("queue_duration_seconds", "Time spent in the queue, by the requests that had to wait.", &t.QueueTime, 8, 24, 1e6)
	r.addHistogram("request_body_bytes", "Sizes of request bodies, refused ones included.", &t.BodySize, 6, 32, 1)
}

func (r *reading) ranks(t *l7.Traffic) {
	for i, rank := range l7.RankNames() {
		add := func(name, help string, n uint64) { r.add(name, help, float64(n), "rank", rank) }
		done, dry := t.Ranks[i], t.DryRanks[i]
		add("rank_served_total", "Requests that the shield or a queue let through to the upstream.", done.Served)
		add("rank_waited_total", "Requests that were made to wait, however they ended.", done.Waited)
		add("rank_challenged_total", "Requests that got a challenge.", done.Challenged)
		add("rank_refused_total", "Requests that the shield or a queue refused.", done.Refused)
		add("rank_would_serve_total", "Requests that the shield would have let through, under dry-run.", dry.Served)
		add("rank_would_wait_total", "Requests that the shield would have made wait, but for dry-run.", dry.Waited)
		add("rank_would_challenge_total", "Requests that the shield would have challenged, but for dry-run.", dry.Challenged)
		add("rank_would_refuse_total", "Requests that the shield would have refused, but for dry-run.", dry.Refused)
	}
}

func (r *reading) policy(s *Server, state *State) {
	proxy := s.options.Proxy.Status()
	for name := range termsOf(state.InForce) {
		count := proxy.Limits[name]
		r.add("limit_passed_total", "Requests that a limit admitted.", float64(count.Passed), "limit", name)
		r.add("limit_refused_total", "Requests that a limit refused, or would have but for dry-run.", float64(count.Refused), "limit", name)
	}
	for name, load := range proxy.Upstreams {
		r.add("upstream_seats", "Requests that an upstream may have at once; under auto, the present number.", float64(load.Seats), "upstream", name)
		r.add("upstream_seats_taken", "Requests at an upstream.", float64(load.Taken), "upstream", name)
		r.add("upstream_queued", "Requests that wait for a seat.", float64(load.Queued), "upstream", name)
		r.add("upstream_streams", "Long polls and streams at an upstream, which need no seat.", float64(load.Streams), "upstream", name)
		r.add("upstream_overloaded", "1 while an upstream is overloaded.", oneIf(load.Overloaded), "upstream", name)
	}
	for name, health := range proxy.Health {
		r.add("upstream_servers_down", "Servers that fail their check, or have just refused a connection.", float64(len(health.Down)), "upstream", name)
	}
	matches := s.options.Proxy.Insight().Screen.Matches()
	for i := range state.InForce.Rules {
		name := state.InForce.Rules[i].Name
		r.add("rule_matches_total", "Requests that a rule matched, in a dry run too.", float64(matches[name]), "rule", name)
	}
	r.add("rule_suggested", "1 while a rule is suggested for an overload; seawall top shows it.", oneIf(s.suggestion() != nil))
	r.certificates(state.Certificates)
	r.add("goroutines", "Goroutines, those of requests under way included.", float64(runtime.NumGoroutine()))
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(heap)
	r.add("heap_live_bytes", "Memory that the last garbage collection found in use.", float64(heap[0].Value.Uint64()))
	r.add("build_info", "Always 1; the label has the version.", 1, "version", s.options.Version)
	r.add("dry_run", "1 while limits refuse nobody.", oneIf(state.InForce.DryRun))
	r.add("shield", "1 while the shield is on.", oneIf(state.InForce.Shield))
	r.add("warnings", "Warnings about the settings and the set-up; seawall status lists them.", float64(len(s.warnings(state, proxy))))
}

// certificates gives the earliest end for a name that has several.
func (r *reading) certificates(all []Certificate) {
	ends := map[string]int64{}
	for _, c := range all {
		if earlier, found := ends[c.Name]; !found || c.Until.Unix() < earlier {
			ends[c.Name] = max(c.Until.Unix(), 0)
		}
	}
	for name, end := range ends {
		r.add("certificate_expiry_timestamp_seconds", "When a certificate ends, in Unix time; 0 while an ordered one is missing.", float64(end), "name", name)
	}
}

func (r *reading) store(s *Server, state *State) {
	now, changes := s.options.Table.Now(), s.options.Changes.InForce()
	table, automatic := s.options.Table.Stats(now), s.score(state).CountBans(now)
	for kind, n := range map[string]int{"automatic": automatic, "manual": len(changes.Bans)} {
		r.add("bans", "Bans in force, those from other nodes included.", float64(n), "kind", kind)
	}
	r.add("overrides", "Limits whose rate an operator has overridden.", float64(len(changes.Overrides)))
	r.add("table_keys", "Keys in the counter table; an estimate in a large one.", float64(table.Live))
	r.add("table_capacity_keys", "Keys that the counter table has room for.", float64(table.Capacity))
	r.add("table_evictions_total", "Live keys whose place was given to others.", float64(table.Evicted))
	r.add("table_overflows_total", "Decisions for which a key found no place of its own.", float64(table.Overflowed))
	if s.options.Sync == nil {
		return
	}
	redis := s.options.Sync.Status()
	r.add("redis_healthy", "1 while Redis answers.", oneIf(redis.Healthy))
	r.add("redis_errors_total", "Exchanges with Redis that failed.", float64(redis.Errors))
	r.add("redis_synced_keys_total", "Keys synced with Redis.", float64(redis.KeysSynced))
	r.add("cluster_nodes", "Nodes in the cluster, as last known.", float64(redis.Nodes))
}
