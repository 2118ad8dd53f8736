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
	quietPolls   int
}

func (w *watched) currentStamps() []stamp {
	stamps := make([]stamp, len(w.paths))
	for i, path := range w.paths {
		stamps[i] = stampOf(path)
	}
	return stamps
}

// pollsForWriter is how long a file that a writer holds open must stay the same. The wait ends,
// because some writers never close theirs.
const pollsForWriter = 20

// poll reads the files again if they changed and have been left alone since the previous poll.
// It keeps the new value only if accept, which sees it in place, agrees.
func (w *watched) poll(accept func() error) (changed bool, err error) {
	now := w.currentStamps()
	if w.quietPolls++; !slices.Equal(now, w.seen) {
		w.seen, w.quietPolls = now, 0
	}
	if w.quietPolls == 0 || slices.Equal(now, w.stamps) || w.quietPolls < pollsForWriter && slices.ContainsFunc(w.paths, isBeingWritten) {
		return false, nil
	}
	value, err := w.read()
	if !slices.Equal(now, w.currentStamps()) {
		return false, nil // written to while it was read
	}
	if w.stamps = now; err != nil {
		return false, err
	}
	old := w.value
	w.value = value
	if err = accept(); err != nil {
		w.value = old
	}
	return err == nil, err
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

// watchFile returns what parse makes of one file.
func watchFile[T any](list watchlist, as string, file text, parse func([]byte) (T, error)) (T, error) {
	return watch(list, as+" "+file.path(), []string{file.path()}, func() (T, error) { return parseFile(file, parse) })
}

func parseFile[T any](file text, parse func([]byte) (T, error)) (value T, err error) {
	content, err := readFile(file.path())
	if err != nil {
		return value, fmt.Errorf("%s: %w", file.where, err)
	}
	if value, err = parse(content); errors.As(err, new(lineError)) {
		err = fmt.Errorf("%s: %s:%w", file.where, file.path(), err)
	} else if err != nil {
		err = fmt.Errorf("%s: %s: %w", file.where, file.path(), err)
	}
	return value, err
}

// lineError is a fault in a line of a file that its reader knows no name for.
type lineError struct {
	line    int
	problem error
}

func (e lineError) Error() string { return fmt.Sprintf("%d: %v", e.line, e.problem) }

// warnIfEmpty points out a list that may be what a failed download left.
func (b *builder) warnIfEmpty(file text) {
	if found := stampOf(file.path()); found != (stamp{}) && found.size == 0 {
		b.warn("%s: %s is empty; if that is meant, put a comment in it", file.where, file.path())
	}
}

// addressSet joins the entries into one set.
func (b *builder) addressSet(entries []addressEntry) (*netedge.AddrSet, error) {
	var (
		inline []netip.Prefix
		files  []text
		paths  []string
	)
	for _, entry := range entries {
		inline = append(inline, entry.ranges...)
		if entry.file.value != "" {
			files, paths = append(files, entry.file), append(paths, entry.file.path())
			b.warnIfEmpty(entry.file)
		}
	}
	return watch(b.files, fmt.Sprintf("addresses %v %q", inline, paths), paths, func() (*netedge.AddrSet, error) {
		ranges := slices.Clone(inline)
		for _, file := range files {
			listed, err := parseFile(file, parseAddressList)
			if err != nil {
				return nil, err
			}
			ranges = append(ranges, listed...)
		}
		return netedge.NewAddrSet(ranges), nil
	})
}
