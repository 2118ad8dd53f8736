package recent

import (
	"math"
	"net/netip"
	"slices"

	"seawall/l7/internal/geo"
	"seawall/l7/internal/routing"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// Count returns the number of requests that a sample stands for.
func Count(sample []*Request) (sum float64) {
	for _, r := range sample {
		sum += r.Weight
	}
	return sum
}

// UpstreamSeconds returns the time that they took at the upstream.
func UpstreamSeconds(sample []*Request) (sum float64) {
	for _, r := range sample {
		sum += r.Weight * r.Upstream.Seconds()
	}
	return sum
}

// Distinct returns how many different keys those requests had. Where the sample is only a part of them, it goes by how
// many keys occur just once in it (the estimator Duj1 of Haas and Stokes, 1998).
func Distinct[Key comparable](sample []*Request, key func(*Request) Key) int64 {
	if len(sample) == 0 {
		return 0
	}
	counts, once := map[Key]int{}, 0.0
	for _, r := range sample {
		counts[key(r)]++
	}
	for _, count := range counts {
		if count == 1 {
			once++
		}
	}
	n := float64(len(sample))
	return int64(math.Round(n * float64(len(counts)) / (n - once + once*n/Count(sample))))
}

// Addresses is Distinct for the clients.
func Addresses(sample []*Request) int64 {
	return Distinct(sample, func(r *Request) netip.Addr { return r.Client })
}

// Network returns the client's /24, or in IPv6 its /48.
func (r *Request) Network() netip.Prefix {
	bits := 48
	if r.Client.Is4() {
		bits = 24
	}
	network, _ := r.Client.Prefix(bits) // it is zero without an address
	return network
}

// WithoutFlooders drops every request of a client that was turned away while it flooded, as each loop judges only its own part.
// One that is busy but served may well be a person.
func WithoutFlooders(sample []*Request) []*Request {
	floods := map[netip.Addr]bool{}
	for _, r := range sample {
		floods[r.Client] = floods[r.Client] || r.Floods && (r.Verdict == Refused || r.Verdict == Challenged)
	}
	return slices.DeleteFunc(sample, func(r *Request) bool { return floods[r.Client] })
}

// Select returns the requests that a match selects.
func Select(sample []*Request, match policy.Match, atlas *geo.Atlas) (selected []*Request) {
	var buffers routing.Match
	var head wire.Request
	filter := routing.NewFilter(match)
	for _, r := range sample {
		// A request whose head could not be read meets no rule.
		if subject := r.Subject(&head, atlas); r.end > 0 && filter.Selects(&buffers, &subject) {
			selected = append(selected, r)
		}
	}
	return selected
}
