package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"seawall/counters/cluster/internal/statedir"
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
// Of two with one version the greater text wins, so that all nodes agree.
func (rs records) merge(others records) (changed bool) {
	for id, other := range others {
		if own, ok := rs[id]; !ok || other != own && other.String() > own.String() {
			rs[id], changed = other, true
		}
	}
	return changed
}

const (
	changesFile   = "changes"
	changesHeader = "seawall changes 1"
)

// encode writes a line for each record: its quoted id, a space and the record.
func (rs records) encode() []byte {
	b := []byte(changesHeader + "\n")
	for _, id := range slices.Sorted(maps.Keys(rs)) {
		b = fmt.Appendf(b, "%q %s\n", id, rs[id])
	}
	return b
}

func decodeRecords(b []byte) (records, error) {
	rs := make(records)
	headed := false
	for number, line := range strings.Split(string(withoutBOM(b)), "\n") {
		line = strings.TrimSpace(line)
		switch {
		case line == "" || line[0] == '#':
			continue
		case !headed && line != changesHeader:
			return nil, fmt.Errorf("it does not begin with %q", changesHeader)
		case !headed:
			headed = true
			continue
		}
		quoted, err := strconv.QuotedPrefix(line)
		id, _ := strconv.Unquote(quoted)
		r, ok := parseRecord(strings.TrimSpace(line[len(quoted):]))
		if err != nil || !ok {
			return nil, fmt.Errorf("line %d is not a change", number+1)
		}
		rs[id] = r
	}
	return rs, nil
}

// recordFile keeps records in a state folder, which two processes share during an upgrade.
type recordFile struct {
	dir  string // "" keeps nothing
	seen fs.FileInfo
}

func (f *recordFile) path() string { return filepath.Join(f.dir, changesFile) }

// load returns nothing if the file is as this process last saw it.
func (f *recordFile) load() (records, error) {
	if f.dir == "" {
		return nil, nil
	}
	info, err := os.Stat(f.path())
	if errors.Is(err, fs.ErrNotExist) ||
		err == nil && f.seen != nil && os.SameFile(info, f.seen) && info.ModTime().Equal(f.seen.ModTime()) && info.Size() == f.seen.Size() {
		return nil, nil
	}
	b, err := os.ReadFile(f.path())
	if err != nil {
		return nil, err
	}
	rs, err := decodeRecords(b)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; mend or remove it", f.path(), err)
	}
	f.seen = info
	return rs, nil
}

// save adds to rs what another process has written meanwhile, lets prune thin it out, and writes the whole.
func (f *recordFile) save(rs records, prune func(records)) error {
	if f.dir == "" {
		prune(rs)
		return nil
	}
	unlock, err := statedir.Lock(f.path())
	if err != nil {
		return err
	}
	defer unlock()
	f.seen = nil
	theirs, err := f.load()
	if err != nil {
		return err
	}
	rs.merge(theirs)
	prune(rs)
	return statedir.Replace(f.path(), rs.encode())
}
