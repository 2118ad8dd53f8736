package configs

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"seawall/netedge"
)

// watched is a value made from files, which is made again when they change.
type watched struct {
	paths []string
	read  func() (any, error)
	value any
	// stamps are those of the last read, good or bad; seen are those of the last poll.
	stamps, seen []stamp
}

func (w *watched) currentStamps() []stamp {
	stamps := make([]stamp, len(w.paths))
	for i, path := range w.paths {
		stamps[i] = stampOf(path)
	}
	return stamps
}

// poll reads the files again if they changed and have been left alone since the previous poll.
func (w *watched) poll() (changed bool, err error) {
	now := w.currentStamps()
	hasSettled := slices.Equal(now, w.seen)
	w.seen = now
	if !hasSettled || slices.Equal(now, w.stamps) || slices.ContainsFunc(w.paths, isBeingWritten) {
		return false, nil
	}
	value, err := w.read()
	if !slices.Equal(now, w.currentStamps()) {
		return false, nil // written to while it was read
	}
	if w.stamps = now; err != nil {
		return false, err
	}
	w.value = value
	return true, nil
}

// watchlist holds the watched values of one configuration, by a text that says what each is made of.
type watchlist map[string]*watched

// watch returns the listed value, and reads it if it is new.
func watch[T any](list watchlist, id string, paths []string, read func() (T, error)) (value T, err error) {
	if w := list[id]; w != nil {
		return w.value.(T), nil
	}
	w := &watched{paths: paths, read: func() (any, error) { return read() }}
	w.stamps = w.currentStamps()
	if value, err = read(); err == nil {
		w.value, list[id] = value, w
	}
	return value, err
}

func (list watchlist) poll() (changed []string, err error) {
	for _, w := range list {
		isNew, pollErr := w.poll()
		if err = errors.Join(err, pollErr); isNew {
			changed = append(changed, w.paths...)
		}
	}
	slices.Sort(changed)
	return slices.Compact(changed), err
}

// addressSet joins the entries into one set.
func (list watchlist) addressSet(entries []addressEntry) (*netedge.AddrSet, error) {
	var (
		inline []netip.Prefix
		files  []text
		paths  []string
	)
	for _, entry := range entries {
		inline = append(inline, entry.ranges...)
		if entry.file.value != "" {
			files, paths = append(files, entry.file), append(paths, entry.file.path())
		}
	}
	return watch(list, fmt.Sprintf("addresses %v %q", inline, paths), paths, func() (*netedge.AddrSet, error) {
		ranges := slices.Clone(inline)
		for _, file := range files {
			content, err := readText(file.path())
			if err != nil {
				return nil, fmt.Errorf("%s: %w", file.where, err)
			}
			if ranges, err = appendAddressList(ranges, content); err != nil {
				return nil, fmt.Errorf("%s: %s:%w", file.where, file.path(), err)
			}
		}
		return netedge.NewAddrSet(ranges), nil
	})
}
