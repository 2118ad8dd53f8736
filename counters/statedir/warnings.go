package statedir

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Warnings holds what is wrong with stored files, and logs each fault once. It is safe for concurrent use.
type Warnings struct {
	log *slog.Logger

	mu              sync.Mutex
	faults, damages map[string]string // by path
}

// NewWarnings returns an empty set.
func NewWarnings(log *slog.Logger) *Warnings {
	return &Warnings{log: log, faults: map[string]string{}, damages: map[string]string{}}
}

// Note takes the outcome of using a file. After an error the warning stands until a use succeeds.
func (w *Warnings) Note(path, warning string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, wasFailing := w.faults[path]
	if err == nil {
		if wasFailing {
			w.log.Info("a stored file works again", "file", path)
		}
		delete(w.faults, path)
		return
	}
	cause, _, _ := strings.Cut(err.Error(), "\n")
	if !wasFailing {
		w.log.Warn(warning, "file", path, "error", cause)
	}
	w.faults[path] = warning + ": " + cause
}

// Damaged says what damage to a file has cost. The warning stands for the life of the process.
func (w *Warnings) Damaged(path, loss, flaw string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	warning := fmt.Sprintf("%s is damaged, and is set aside as %[1]s.damaged; %s: %s", path, loss, flaw)
	if w.damages[path] != warning {
		w.log.Warn("a stored file is damaged, and is set aside; "+loss, "file", path, "cause", flaw, "copy", path+".damaged")
	}
	w.damages[path] = warning
}

// Fault returns the warning that Note holds for a file, or "".
func (w *Warnings) Fault(path string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.faults[path]
}

// List returns the warnings that stand.
func (w *Warnings) List() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return append(slices.Sorted(maps.Values(w.faults)), slices.Sorted(maps.Values(w.damages))...)
}
