package admin

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"seawall/l7"
)

func TestCountsKeepTheirRankAndOutcome(t *testing.T) {
	var traffic l7.Traffic
	traffic.Ranks[3] = l7.Outcomes{Served: 1, Waited: 2, Challenged: 3, Refused: 4}
	traffic.DryRanks[0] = l7.Outcomes{Served: 5, Waited: 6, Challenged: 7, Refused: 8}
	if got := byRank(traffic.Ranks)["member"]; got != (Outcomes{Served: 1, Waited: 2, Challenged: 3, Refused: 4}) {
		t.Errorf("the members' status is %+v", got)
	}
	want := map[string]float64{
		"served_total member": 1, "waited_total member": 2, "challenged_total member": 3, "refused_total member": 4,
		"would_serve_total stranger": 5, "would_wait_total stranger": 6, "would_challenge_total stranger": 7, "would_refuse_total stranger": 8,
	}
	var read reading
	read.ranks(&traffic)
	registry := prometheus.NewRegistry()
	registry.MustRegister(read)
	families, err := registry.Gather()
	if err != nil || len(families) != len(want) {
		t.Fatalf("%d metrics, and the error %v", len(families), err)
	}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := family.GetName()[len("seawall_rank_"):] + " " + metric.GetLabel()[0].GetValue()
			if got := metric.GetCounter().GetValue(); got != want[name] {
				t.Errorf("%s is %v, want %v", name, got, want[name])
			}
		}
	}
}
