package main

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	// standingFile is a JSON object: for each upstream with seats, its regulars in base64.
	standingFile = "standing.v1"
	// saveStandingEvery bounds the regulars that a crash forgets.
	saveStandingEvery = 5 * time.Minute
)

// loadStanding matters most to an operator who restarts in the middle of an attack, when nobody can earn it anew.
func (n *node) loadStanding() (standing map[string][]byte) {
	if n.started.ChangesDir == "" {
		return nil
	}
	path := filepath.Join(n.started.ChangesDir, standingFile)
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &standing)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		n.log.Lifecycle.Warn("the regulars of the last run cannot be read, and will be learned again", "file", path, "error", err)
	}
	return standing
}

func (n *node) saveStanding() {
	standing := n.proxy.Standing()
	if len(standing) == 0 || n.started.ChangesDir == "" {
		return
	}
	text, err := json.Marshal(standing)
	if err == nil {
		err = writeWhole(filepath.Join(n.started.ChangesDir, standingFile), text, os.Rename)
	}
	if err != nil {
		n.log.Lifecycle.Warn("a restart will forget who the regulars are; name a usable folder with --state-dir", "error", err)
	}
}
