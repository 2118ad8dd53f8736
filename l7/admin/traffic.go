package admin

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"seawall/l7"
	"seawall/l7/policy"
)

// trafficReply answers /api/traffic. Its counts are this process's, since it began.
type trafficReply struct {
	// Uptime is in seconds, by a clock that nobody sets, so that two answers give rates.
	Uptime float64 `json:"uptime"`
	// Passed goes by the class of the status, such as 2xx.
	Passed      map[string]uint64 `json:"passed"`
	CacheHits   uint64            `json:"cache_hits"`
	GoodRefused uint64            `json:"good_refused"`
	// In each histogram, the count at index i is of the values above 2^(i-1), up to 2^i.
	UpstreamMicroseconds []uint64   `json:"upstream_microseconds"`
	QueueMicroseconds    []uint64   `json:"queue_microseconds"`
	BodyBytes            []uint64   `json:"body_bytes"`
	Baselines            []baseline `json:"baselines"`
	LogLinesDropped      uint64     `json:"log_lines_dropped"`
}

// baseline is a route's joint rule: a size in bytes, and a rate per second.
type baseline struct {
	Route string  `json:"route"`
	Size  int64   `json:"size"`
	Rate  float64 `json:"rate"`
}

func (s *Server) traffic(c call) (any, error) {
	counts := s.options.Proxy.Traffic()
	traffic := trafficReply{
		Uptime: thousandths(time.Since(s.started).Seconds()), Passed: passedByClass(&counts),
		CacheHits: counts.CacheHits, GoodRefused: counts.GoodRefused, LogLinesDropped: counts.LinesDropped,
		UpstreamMicroseconds: counts.UpstreamTime.Counts[:], QueueMicroseconds: counts.QueueTime.Counts[:], BodyBytes: counts.BodySize.Counts[:],
		Baselines: []baseline{},
	}
	for _, route := range append([]policy.Route{c.InForce.Default}, c.InForce.Routes...) {
		if rate := route.RiskRate; route.RiskSize > 0 && !rate.Off() && !route.Exempt {
			traffic.Baselines = append(traffic.Baselines, baseline{cmp.Or(route.Name, "default"), route.RiskSize, float64(rate.Count) / rate.Per.Seconds()})
		}
	}
	return traffic, nil
}

func passedByClass(counts *l7.Traffic) map[string]uint64 {
	passed := map[string]uint64{}
	for class := 1; class < len(counts.Passed); class++ {
		passed[fmt.Sprint(class, "xx")] = counts.Passed[class]
	}
	return passed
}

func thousandths(x float64) float64 { return math.Round(x*1000) / 1000 }
