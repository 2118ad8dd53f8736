package cohort

import (
	"encoding/binary"

	"seawall/l7/internal/wire"
)

// role is how a field counts.
type role uint8

const (
	// unknown fields count by their name and place.
	unknown role = iota
	ordered
	// unordered fields count wherever they stand: Chromium moves them between a page and its assets.
	unordered
	ignored
)

type field struct {
	hash uint64
	// bit stands for its presence. Only the fields that proxies pass on, and never add, have one.
	bit  uint64
	role role
}

// A field's place in these two lists gives its bit, and so is part of every cohort.
var (
	orderedFields = []string{
		"user-agent", "accept", "accept-language", "accept-charset", "from", "sec-fetch-site", "sec-fetch-mode", "sec-fetch-dest",
	}
	unorderedFields = []string{"sec-ch-ua", "sec-ch-ua-mobile", "sec-ch-ua-platform", "dnt", "sec-gpc"}
)

// rewrittenFields are ordered, but proxies add or drop them.
var rewrittenFields = []string{"host", "accept-encoding"}

// varyingFields come and go between the requests of one client.
var varyingFields = []string{
	"referer", "cache-control", "pragma", "range", "priority", "upgrade-insecure-requests", "purpose", "x-moz", "last-event-id",
	"service-worker", "x-requested-with", "x-csrf-token", "x-csrftoken", "x-xsrf-token", "git-protocol", "alt-used", "early-data",
	"save-data", "device-memory", "dpr", "width", "viewport-width", "rtt", "downlink", "ect", "available-dictionary", "dictionary-id", //nolint:misspell // ECT is a field
	"via", "cdn-loop", "traceparent", "tracestate", "baggage", "sentry-trace", "x-request-id",
}

// varyingFamilies are the prefixes of more such fields. Those of sec- that count are listed above.
var varyingFamilies = []string{"sec-", "if-", "content-", "seawall-", "access-control-", "hx-", "turbo-"}

var userAgent = hashName([]byte("user-agent"))

// fields is an open-addressed table of the names above, by their hashes.
var fields = func() (table [256]field) {
	bit := uint64(1)
	add := func(names []string, as role, hasBit bool) {
		for _, name := range names {
			entry := field{hash: hashName([]byte(name)), role: as}
			if hasBit {
				entry.bit, bit = bit, bit<<1
			}
			slot := uint8(entry.hash)
			for table[slot].role != unknown {
				slot++
			}
			table[slot] = entry
		}
	}
	add(orderedFields, ordered, true)
	add(unorderedFields, unordered, true)
	add(rewrittenFields, ordered, false)
	add(varyingFields, ignored, false)
	return table
}()

// lookUp returns an empty slot for an unknown field.
func lookUp(hash uint64) *field {
	slot := uint8(hash)
	for fields[slot].hash != hash && fields[slot].role != unknown {
		slot++
	}
	return &fields[slot]
}

func isOfVaryingFamily(name []byte) bool {
	for _, prefix := range varyingFamilies {
		if len(name) >= len(prefix) && wire.EqualFold(name[:len(prefix)], prefix) {
			return true
		}
	}
	return false
}

// hashName folds letter case, eight bytes at a time.
func hashName(name []byte) uint64 {
	const lowerCase = 0x2020202020202020
	hash := uint64(len(name))
	if len(name) < 8 {
		var word uint64
		for _, c := range name {
			word = word<<8 | uint64(c)
		}
		return mix(hash, word|lowerCase)
	}
	for rest := name; len(rest) > 8; rest = rest[8:] {
		hash = mix(hash, binary.LittleEndian.Uint64(rest)|lowerCase)
	}
	return mix(hash, binary.LittleEndian.Uint64(name[len(name)-8:])|lowerCase)
}
