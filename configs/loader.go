package configs

import "errors"

// Host is what the settings take from the process's surroundings.
type Host struct {
	Environ   []string
	UserID    int
	OpenFiles uint64
}

// Loader makes configurations, and follows the files that the one in force names.
// It is for one goroutine.
type Loader struct {
	flags *Flags
	host  Host
	files watchlist
}

// NewLoader returns a loader for flags that have been parsed.
func NewLoader(flags *Flags, host Host) *Loader { return &Loader{flags: flags, host: host} }

// Load reads everything afresh and hands the outcome to apply. If either fails, the loader goes on
// following the configuration that it had.
func (l *Loader) Load(apply func(*Config) error) error {
	files := watchlist{}
	config, err := l.build(files)
	if err == nil {
		err = apply(config)
	}
	if err == nil {
		l.files = files
	}
	return err
}

// Poll reads again the files of addresses that have changed, hands the outcome to apply, and returns
// their paths. It waits until a file is the same at two calls in a row, so call it at intervals.
// A bad file keeps its old content, and is reported once.
func (l *Loader) Poll(apply func(*Config) error) (changed []string, err error) {
	changed, badFiles := l.files.poll()
	if len(changed) == 0 {
		return nil, badFiles
	}
	config, err := l.build(l.files)
	if err == nil {
		err = apply(config)
	}
	if err != nil {
		changed = nil
	}
	return changed, errors.Join(badFiles, err)
}

func (l *Loader) build(files watchlist) (*Config, error) {
	environment, err := fromEnvironment(l.host.Environ)
	if err != nil {
		return nil, err
	}
	b := &builder{host: l.host, files: files}
	if err := b.parseSettings(environment, l.flags.given); err != nil {
		return nil, err
	}
	return b.build()
}
