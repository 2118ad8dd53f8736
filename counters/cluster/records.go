package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"seawall/counters"
)

// record is the latest state of one ban, allow, override or switch. Times are microseconds on the cluster's clock.
// One that has ended, or was removed, stays for a while, or a node that missed that would bring the old one back.
type record struct {
	version int64
	until   int64 // 0 = never ends
	value   string
}

const maxRecordTime = 1e16 - 1

func (r record) String() string { return fmt.Sprintf("%016d %016d %s", r.version, r.until, r.value) }

func (r record) inForce(now int64) bool { return r.until == 0 || r.until > now }

func parseRecord(text string) (record, bool) {
	fields := strings.SplitN(text, " ", 3)
	if len(fields) != 3 {
		return record{}, false
	}
	version, versionErr := strconv.ParseUint(fields[0], 10, 63)
	until, untilErr := strconv.ParseUint(fields[1], 10, 63)
	ok := versionErr == nil && untilErr == nil && version < maxRecordTime && until <= maxRecordTime
	return record{int64(version), int64(until), fields[2]}, ok
}

// records are by id: a kind, a colon and a subject.
type records map[string]record

// merge takes the newer of each, and reports whether that changed anything.
func (rs records) merge(others records) (changed bool) {
	for id, other := range others {
		if rs.isOutdatedBy(id, other) {
			rs[id], changed = other, true
		}
	}
	return changed
}

// isOutdatedBy lets the greater text win of two with one version, so that all nodes agree.
func (rs records) isOutdatedBy(id string, other record) bool {
	own, ok := rs[id]
	return !ok || other != own && other.String() > own.String()
}

// encode writes a line for each record: its quoted id, a space and the record.
func (rs records) encode() (b []byte) {
	for _, id := range slices.Sorted(maps.Keys(rs)) {
		b = fmt.Appendf(b, "%q %s\n", id, rs[id])
	}
	return b
}

// takeLine undoes a line of encode. A later line replaces an earlier one.
func (rs records) takeLine(line string, hasEnd bool) bool {
	quoted, err := strconv.QuotedPrefix(line)
	id, _ := strconv.Unquote(quoted)
	r, ok := parseRecord(strings.TrimSpace(line[len(quoted):]))
	if err != nil || !ok || !hasEnd && !isWholeValue(r.value) {
		return false
	}
	rs[id] = r
	return true
}

// isWholeValue keeps a torn "removed" from being read as a ban.
func isWholeValue(value string) bool {
	_, err := counters.ParseRate(value) // also off
	return err == nil || value == "on" || value == removed
}
