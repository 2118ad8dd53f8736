// Package cohort finds what requests have in common when their address is ignored: the program that sent them.
//
// Cohorts are stored, and compared between nodes, so the hash has no seed and must never change.
package cohort

import (
	"fmt"
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"seawall/l7/internal/wire"
)

// perRequest are the kinds of field that depend on the request, or on the way that it came.
const perRequest = wire.PerHop | wire.Forwarding | wire.Lookalike | wire.ContentLength | wire.ContentType |
	wire.Expect | wire.Authorization | wire.Cookie | wire.Date | wire.Origin

// Of returns a request's cohort, which is never 0. Fields that have been removed do not count.
//
// With reordered, the request came through a proxy, whose order of fields and whose TLS are its own.
// Nobody can list all that proxies add, so only the fields that are known to come from clients count.
func Of(r *wire.Request, ja4 []byte, reordered bool) uint64 {
	var order, present, agent uint64
	for i := range r.Len() {
		if r.Kind(i)&perRequest != 0 {
			continue
		}
		name := r.Name(i)
		hash := hashName(name)
		field := lookUp(hash)
		present |= field.bit
		if hash == userAgent {
			agent = mix(agent, xxhash.Sum64(r.Value(i)))
		}
		if !reordered && (field.role == ordered || field.role == unknown && !isOfVaryingFamily(name)) {
			order = mix(order, hash)
		}
	}
	cohort := mix(mix(order, present), agent)
	if !reordered && len(ja4) > 0 {
		cohort = mix(cohort, xxhash.Sum64(ja4))
	}
	return max(cohort, 1)
}

// Short returns the part of a cohort by which it is shown and matched.
func Short(cohort uint64) uint32 { return uint32(cohort >> 32) }

// Name returns that in eight hex digits.
func Name(cohort uint64) string { return fmt.Sprintf("%08x", Short(cohort)) }

func mix(state, word uint64) uint64 {
	const golden = 0x9e3779b97f4a7c15
	high, low := bits.Mul64((state+golden)^word, golden)
	return high ^ low
}
