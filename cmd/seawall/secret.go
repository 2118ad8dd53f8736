package main

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	// secretFile holds one line of hex. Its name gives the format's version.
	secretFile  = "secret.v1"
	secretBytes = 32
)

// ownSecret returns the same secret for the life of the process, and beyond if the state folder is usable.
func (n *node) ownSecret(stateDir string) []byte {
	if n.secret != nil {
		return n.secret
	}
	fresh := make([]byte, secretBytes)
	_, _ = rand.Read(fresh) // never fails
	n.secret = hex.AppendEncode(nil, fresh)
	if kept, err := keepSecret(stateDir, n.secret); err != nil {
		n.log.Lifecycle.Warn("visitor cookies will not outlive a restart; set --state-dir or --secret-file", "error", err)
	} else {
		n.secret = kept
	}
	return n.secret
}

// keepSecret returns the folder's secret, which becomes fresh if it has none.
func keepSecret(dir string, fresh []byte) ([]byte, error) {
	if dir == "" {
		return nil, errors.New("this user has no home folder")
	}
	path := filepath.Join(dir, secretFile)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createWhole(path, fmt.Appendf(nil, "%s\n", fresh)); err == nil || errors.Is(err, fs.ErrExist) {
			content, err = os.ReadFile(path)
		}
	}
	if content = bytes.TrimSpace(content); err == nil && len(content) < secretBytes {
		err = fmt.Errorf("%s is damaged; delete it", path)
	}
	return content, err
}

// createWhole makes a private file that nobody sees half written. Of two processes that race, one gets fs.ErrExist.
func createWhole(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(content)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Link(draft.Name(), path)
}
