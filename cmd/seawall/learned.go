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
	// historyFile is a JSON object: for each upstream with seats, the history of its regulars in base64.
	historyFile = "standing.v1"
	// shieldFile is another: the parts of all else that the shield has learned, each with a version of its own.
	shieldFile = "shield.v1"
	// saveEvery bounds what a crash forgets.
	saveEvery = 5 * time.Minute
)

// loadLearned matters most to an operator who restarts in the middle of an attack, when nobody can earn a history anew.
func (n *node) loadLearned(file, what string) map[string][]byte {
	learned, err := readLearned(n.started.ChangesDir, file)
	if err != nil {
		n.log.Lifecycle.Warn(what+" of the last run cannot be read, and will be learned again", "file", filepath.Join(n.started.ChangesDir, file), "error", err)
	}
	return learned
}

func readLearned(dir, file string) (learned map[string][]byte, err error) {
	if dir == "" {
		return nil, nil
	}
	text, err := os.ReadFile(filepath.Join(dir, file))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, &learned)
	return learned, err
}

func (n *node) saveLearned() {
	err := errors.Join(n.writeLearned(historyFile, n.proxy.Standing()), n.writeLearned(shieldFile, n.proxy.Learned()))
	if err != nil {
		n.log.Lifecycle.Warn("a restart will forget who the regulars are; name a usable folder with --state-dir", "error", err)
	}
}

func (n *node) writeLearned(file string, learned map[string][]byte) error {
	if len(learned) == 0 || n.started.ChangesDir == "" {
		return nil
	}
	text, err := json.Marshal(learned)
	if err != nil {
		return err
	}
	return writeWhole(filepath.Join(n.started.ChangesDir, file), text, os.Rename)
}
