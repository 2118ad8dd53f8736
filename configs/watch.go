package configs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"
)

const (
	// pollsForWriter is how long a file that a writer holds open must stay the same. The wait ends,
	// because some writers never close theirs.
	pollsForWriter = 20
	// stampGrain is the coarsest clock of a file system. Two writes that lie closer may leave the same stamp.
	stampGrain = 2 * time.Second
)

// follower notices when files have changed.
type follower struct {
	// patterns name further files, which may come and go.
	files, patterns []text
	// handled are the stamps of the last read, good or bad; seen are those of the last poll.
	handled, seen []stamp
	quietPolls    int
}

func (f *follower) all() []text {
	all := slices.Clip(f.files)
	for _, pattern := range f.patterns {
		files, _ := pattern.matches() // a wrong one has failed its load
		all = append(all, files...)
	}
	return all
}

func (f *follower) stamps() (stamps []stamp) {
	for _, file := range f.all() {
		stamps = append(stamps, stampOf(file.path()))
	}
	return stamps
}

func (f *follower) hasWriter() bool {
	return slices.ContainsFunc(f.all(), func(file text) bool { return isBeingWritten(file.path()) })
}

// settled is one poll. It reports whether the files have changed, and been left alone since the poll before.
func (f *follower) settled() bool {
	f.quietPolls++
	if now := f.stamps(); !slices.Equal(now, f.seen) {
		f.seen, f.quietPolls = now, 0
	}
	return f.quietPolls > 0 && !slices.Equal(f.seen, f.handled) && (f.quietPolls >= pollsForWriter || !f.hasWriter())
}

// content is a file as it was read.
type content struct {
	text
	data []byte
}

func (t text) read() (content, error) {
	data, err := readFile(t.path())
	if err != nil {
		err = fmt.Errorf("%s: %w", t.where, err)
	}
	return content{t, data}, err
}

// lineError is a fault in a line of a file that its parser knows no name for.
type lineError struct {
	line    int
	problem error
}

func (e lineError) Error() string { return fmt.Sprintf("%d: %v", e.line, e.problem) }

// parseFile adds the setting and the file's name to an error.
func parseFile[T any](file content, parse func([]byte) (T, error)) (T, error) {
	value, err := parse(file.data)
	if errors.As(err, new(lineError)) {
		err = fmt.Errorf("%s: %s:%w", file.where, file.path(), err)
	} else if err != nil {
		err = fmt.Errorf("%s: %s: %w", file.where, file.path(), err)
	}
	return value, err
}

// watched is a value made from files, which is made again only when their content changes.
type watched struct {
	follower
	parse func([]content) (any, error)
	value any
	// sums are those of the content that value was made from. proof holds its stamps, if any change would alter them.
	sums  [][sha256.Size]byte
	proof []stamp
	// A value that a reload inherits is unused until the new settings name it, and due if its files must be read.
	unused, due bool
}

// update reads the files. After an error the value stays.
func (w *watched) update() error {
	w.handled, w.proof = w.stamps(), nil
	mayRepeat := slices.ContainsFunc(w.handled, func(s stamp) bool {
		return s == stamp{} || time.Since(time.Unix(s.changed.Unix())) < stampGrain
	})
	var contents []content
	var sums [][sha256.Size]byte
	for _, file := range w.files {
		read, err := file.read()
		if err != nil {
			return err
		}
		contents, sums = append(contents, read), append(sums, sha256.Sum256(read.data))
	}
	if w.value == nil || !slices.Equal(sums, w.sums) {
		value, err := w.parse(contents)
		if err != nil {
			return err
		}
		w.value, w.sums = value, sums
	}
	if !mayRepeat {
		w.proof = w.handled
	}
	return nil
}

// poll reads the files again once a change has settled. It keeps the new value only if accept, which sees it in place, agrees.
func (w *watched) poll(accept func() error) (changed bool, err error) {
	if !w.settled() {
		return false, nil
	}
	old := *w
	err = w.update()
	if !slices.Equal(w.seen, w.stamps()) {
		*w = old // written to while it was read
		return false, nil
	}
	if err != nil {
		return false, err
	}
	if err = accept(); err != nil {
		w.value, w.sums, w.proof = old.value, old.sums, nil
		return false, err
	}
	return true, nil
}

// watchlist holds the watched values of one configuration, by a text that says what each is made of.
type watchlist map[string]*watched

// inherit returns the list that a reload begins with. With spareWriters, files that are being written are left to the polls.
func (list watchlist) inherit(spareWriters bool) watchlist {
	next := watchlist{}
	for id, w := range list {
		kept := *w
		kept.unused = true
		kept.due = !slices.Equal(w.proof, w.stamps()) && (!spareWriters || !w.hasWriter())
		next[id] = &kept
	}
	return next
}

// watch returns what parse makes of the files. It reads them only if the list has no current value.
func watch[T any](list watchlist, as string, files []text, parse func([]content) (T, error)) (value T, err error) {
	id := as
	for _, file := range files {
		id += "\x00" + file.path()
	}
	if list[id] == nil {
		list[id] = &watched{unused: true, due: true}
	}
	w := list[id]
	if w.unused {
		w.unused, w.files, w.parse = false, files, func(contents []content) (any, error) { return parse(contents) }
	}
	if w.due {
		if err = w.update(); err != nil {
			return value, err
		}
		w.due = false
	}
	return w.value.(T), nil
}

// watchFile is watch for one file.
func watchFile[T any](list watchlist, as string, file text, parse func([]byte) (T, error)) (T, error) {
	return watch(list, as, []text{file}, func(contents []content) (T, error) { return parseFile(contents[0], parse) })
}
