package configs

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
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

// Loader makes configurations, and follows the files that the one in force was made from.
// It is for one goroutine.
type Loader struct {
	flags *Flags
	host  Host
	// current made the configuration in force.
	current sources
	// policy follows the policy file, and after a failed load of it also the files that it names.
	// includes follows what it includes.
	policy, includes follower
	policyDiffers    bool
}

// sources are all that a configuration is made from, beside the flags.
type sources struct {
	environment given
	policy      content
	included    included
	file        policyFile
	files       watchlist
}

// NewLoader returns a loader for flags that have been parsed.
func NewLoader(flags *Flags, host Host) *Loader { return &Loader{flags: flags, host: host} }

// Load reads the policy file and those it names, and hands the outcome to apply. A list or key whose files have not
// changed is taken over as it is. After an error the loader goes on following the configuration that it had.
func (l *Loader) Load(apply func(*Config) error) error {
	next, err := l.read(reader{host: l.host})
	if err != nil {
		return err
	}
	next.files = l.current.files.inherit(false)
	return l.load(next, apply)
}

func (l *Loader) read(r reader) (next sources, err error) {
	if next.environment, err = fromEnvironment(l.host.Environ); err != nil {
		return next, err
	}
	names := slices.Concat(l.flags.given["config"], next.environment["config"])
	if len(names) == 0 || names[0].value == "" {
		return next, nil
	}
	if next.policy, err = names[0].read(); err != nil {
		return next, err
	}
	next.file, next.included, err = decodePolicyFile(next.policy, r)
	return next, err
}

func (l *Loader) load(next sources, apply func(*Config) error) error {
	err := l.build(next, apply)
	maps.DeleteFunc(next.files, func(_ string, w *watched) bool { return w.unused })
	if err != nil {
		return err
	}
	l.current, l.policy, l.policyDiffers = next, follower{}, false
	l.includes = follower{patterns: next.included.patterns}
	if stampOf(next.policy.path()) != (stamp{}) { // a pipe can be read only once
		l.policy.files = []text{next.policy.text}
	}
	return nil
}

// Poll reads again the files of addresses, keys and secrets that have changed, hands each outcome to
// apply, and returns their paths. It waits until a file is the same at two calls in a row, so call it
// at intervals. A bad file keeps its old content, and is reported once. The policy file is left to PollPolicy.
func (l *Loader) Poll(apply func(*Config) error) (changed []string, err error) {
	for _, w := range l.current.files {
		isNew, problem := w.poll(func() error { return l.build(l.current, apply) })
		err = errors.Join(err, problem)
		for i := 0; isNew && i < len(w.files); i++ {
			changed = append(changed, w.files[i].path())
		}
	}
	slices.Sort(changed)
	return slices.Compact(changed), err
}

// PollPolicy reports whether the policy file, with what it includes, differs from the one in force. Call it at intervals, like Poll.
// Once for each change, when nobody is writing any more, it also returns a Load for the content that it saw.
// If that fails, a change to a file that the content names counts too.
func (l *Loader) PollPolicy() (differs bool, load func(apply func(*Config) error) error) {
	policySettled, includesSettled := l.policy.settled(), l.includes.settled()
	if !policySettled && !includesSettled || l.policy.files == nil {
		return l.policyDiffers, nil
	}
	name, next := l.current.policy.text, sources{environment: l.current.environment}
	var err error
	next.policy, err = name.read()
	l.policyDiffers = err != nil || !bytes.Equal(next.policy.data, l.current.policy.data)
	if err == nil && (l.policyDiffers || l.current.included.patterns != nil) {
		next.file, next.included, err = decodePolicyFile(next.policy, reader{host: l.host})
		l.policyDiffers = l.policyDiffers || err != nil || !next.included.sameAs(&l.current.included)
	}
	// Half a policy is often valid, so there is no end to the wait for its writer.
	if isBeingWritten(name.path()) || stampOf(name.path()) != l.policy.seen[0] || l.includes.hasWriter() || !slices.Equal(l.includes.stamps(), l.includes.seen) {
		return l.policyDiffers, nil
	}
	l.policy = follower{files: []text{name}, handled: slices.Clone(l.policy.seen[:1])}
	l.includes = follower{patterns: next.included.patterns}
	l.includes.handled = l.includes.stamps()
	if !l.policyDiffers {
		return false, nil
	}
	return true, func(apply func(*Config) error) error {
		if err != nil {
			return err
		}
		return l.loadPolled(next, apply)
	}
}

func (l *Loader) loadPolled(next sources, apply func(*Config) error) (err error) {
	next.files = l.current.files.inherit(true)
	if err = l.load(next, apply); err != nil {
		for _, w := range next.files {
			l.policy.files, l.policy.handled = append(l.policy.files, w.files...), append(l.policy.handled, w.handled...)
		}
	}
	return err
}

func (l *Loader) newBuilder(from sources) (*builder, error) {
	b := &builder{host: l.host, file: from.file, files: from.files}
	return b, b.parseSettings(from.file.settings, from.environment, l.flags.given)
}

func (l *Loader) build(from sources, apply func(*Config) error) error {
	b, err := l.newBuilder(from)
	if err != nil {
		return err
	}
	config, err := b.build()
	if err != nil {
		return err
	}
	return apply(config)
}
