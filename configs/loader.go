package configs

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"
)

// Host is what the settings take from the process's surroundings.
type Host struct {
	Environ   []string
	UserID    int
	OpenFiles uint64
}

func (h Host) variable(name string) string {
	for _, entry := range h.Environ {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

func (h Host) usualStateDir() string {
	under := func(variable, folder string) string {
		if base := h.variable(variable); base != "" {
			return filepath.Join(base, folder)
		}
		return ""
	}
	fromSystemd, _, _ := strings.Cut(h.variable("STATE_DIRECTORY"), ":")
	return cmp.Or(fromSystemd, under("XDG_STATE_HOME", "seawall"), under("HOME", ".local/state/seawall"))
}

// Loader makes configurations, and follows the files that the one in force names.
// It is for one goroutine.
type Loader struct {
	flags *Flags
	host  Host
	// current made the configuration in force.
	current sources
}

// sources are all that a configuration is made from, beside the flags.
type sources struct {
	environment given
	file        policyFile
	files       watchlist
}

// NewLoader returns a loader for flags that have been parsed.
func NewLoader(flags *Flags, host Host) *Loader { return &Loader{flags: flags, host: host} }

// Load reads everything afresh and hands the outcome to apply. If either fails, the loader goes on
// following the configuration that it had.
func (l *Loader) Load(apply func(*Config) error) error {
	next, err := l.read()
	if err == nil {
		err = l.build(next, apply)
	}
	if err == nil {
		l.current = next
	}
	return err
}

func (l *Loader) read() (next sources, err error) {
	next.files = watchlist{}
	if next.environment, err = fromEnvironment(l.host.Environ); err != nil {
		return next, err
	}
	if names := slices.Concat(l.flags.given["config"], next.environment["config"]); len(names) > 0 && names[0].value != "" {
		next.file, err = readPolicyFile(names[0])
	}
	return next, err
}

// Poll reads again the files of addresses, keys and secrets that have changed, hands each outcome to
// apply, and returns their paths. It waits until a file is the same at two calls in a row, so call it
// at intervals. A bad file keeps its old content, and is reported once. The policy file is left to Load.
func (l *Loader) Poll(apply func(*Config) error) (changed []string, err error) {
	for _, w := range l.current.files {
		isNew, problem := w.poll(func() error { return l.build(l.current, apply) })
		if err = errors.Join(err, problem); isNew {
			changed = append(changed, w.paths...)
		}
	}
	slices.Sort(changed)
	return slices.Compact(changed), err
}

func (l *Loader) build(from sources, apply func(*Config) error) error {
	b := &builder{host: l.host, file: from.file, files: from.files}
	if err := b.parseSettings(from.file.settings, from.environment, l.flags.given); err != nil {
		return err
	}
	config, err := b.build()
	if err != nil {
		return err
	}
	return apply(config)
}
