package certs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/caddyserver/certmagic"

	"seawall/counters/statedir"
)

// folderName gives the format's version: certmagic's own layout, of PEM and JSON files.
const folderName = "certificates.v1"

// storage is certmagic's. A value is kept in the state folder, in memory while the disk refuses it, and in
// Redis, whose copy counts first. No fault of the disk or of Redis fails an order.
type storage struct {
	// dir is empty without a state folder.
	dir         string
	files       *statedir.Warnings
	validations *validations
	vault       *vault
	locks

	mu      sync.Mutex
	unsaved map[string][]byte
}

func newStorage(options Options, v *validations) *storage {
	s := &storage{files: options.Files, validations: v, vault: newVault(options.Cluster), unsaved: map[string][]byte{}}
	if options.StateDir != "" {
		s.dir = filepath.Join(options.StateDir, folderName)
	}
	s.locks = locks{folder: s.dir, leases: s.vault, held: map[string]func(){}}
	return s
}

func (s *storage) setSecret(secret []byte) { s.vault.setSecret(secret) }

func isValidation(key string) bool { return strings.Contains(key, "/challenge_tokens/") }

func (s *storage) path(key string) string { return filepath.Join(s.dir, filepath.Clean("/"+key)) }

func (s *storage) Store(ctx context.Context, key string, value []byte) error {
	if isValidation(key) {
		s.validations.begin(ctx, key, value)
		return nil
	}
	s.save(key, value)
	s.vault.put(key, value)
	return nil
}

// save also tries again with what the disk has refused so far.
func (s *storage) save(key string, value []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved[key] = value
	if s.dir == "" {
		return
	}
	var err error
	for key, value := range s.unsaved {
		if err = write(s.path(key), value); err != nil {
			break
		}
		delete(s.unsaved, key)
	}
	s.files.Note(s.dir, "certificates cannot be saved, so a restart will order them again", err)
}

func write(path string, value []byte) error {
	unlock, err := statedir.Lock(path)
	if err != nil {
		return err
	}
	defer unlock()
	return statedir.Replace(path, value)
}

// Load mends whichever of the two copies is missing.
func (s *storage) Load(_ context.Context, key string) ([]byte, error) {
	own, shared := s.loadOwn(key), s.vault.get(key)
	switch {
	case shared == nil && own == nil:
		return nil, fs.ErrNotExist
	case shared == nil:
		s.vault.put(key, own)
		return own, nil
	case !bytes.Equal(shared, own):
		s.save(key, shared)
	}
	return shared, nil
}

func (s *storage) loadOwn(key string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if value, found := s.unsaved[key]; found || s.dir == "" {
		return value
	}
	value, err := statedir.Read(s.path(key))
	if statedir.IsMissing(err) {
		return nil
	}
	s.files.Note(s.path(key), "a stored certificate cannot be read", err)
	return value
}

func (s *storage) Delete(_ context.Context, key string) error {
	if isValidation(key) {
		s.validations.end(key)
		return nil
	}
	s.vault.delete(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.unsaved, key)
	if s.dir != "" {
		_ = os.Remove(s.path(key)) // on a disk that is read-only it stays, under whatever is stored next
	}
	return nil
}

func (s *storage) Exists(ctx context.Context, key string) bool {
	_, err := s.Load(ctx, key)
	return err == nil
}

// List is used only to find an account's address if none is given. It reports none, so that all nodes use one account.
func (s *storage) List(context.Context, string, bool) ([]string, error) { return nil, fs.ErrNotExist }

func (s *storage) Stat(ctx context.Context, key string) (certmagic.KeyInfo, error) {
	value, err := s.Load(ctx, key)
	return certmagic.KeyInfo{Key: key, Size: int64(len(value)), IsTerminal: true}, err
}

// keysOf returns those of a name's chain, private key and record.
func keysOf(directory, name string) [3]string {
	issuer, keys := (&certmagic.ACMEIssuer{CA: directory}).IssuerKey(), certmagic.StorageKeys
	return [3]string{keys.SiteCert(issuer, name), keys.SitePrivateKey(issuer, name), keys.SiteMeta(issuer, name)}
}

// certificate fails with fs.ErrNotExist if a part is missing, and otherwise only for damage.
func (s *storage) certificate(ctx context.Context, directory, name string) (*tls.Certificate, error) {
	var parts [3][]byte
	for i, key := range keysOf(directory, name) {
		var err error
		if parts[i], err = s.Load(ctx, key); err != nil {
			return nil, err
		}
	}
	certificate, err := tls.X509KeyPair(parts[0], parts[1])
	if err = cmp.Or(err, json.Unmarshal(parts[2], new(certmagic.CertificateResource))); err != nil {
		return nil, err
	}
	if err := certificate.Leaf.VerifyHostname(name); err != nil {
		return nil, err
	}
	return &certificate, nil
}

func (s *storage) setAside(ctx context.Context, directory, name string) {
	keys := keysOf(directory, name)
	for _, key := range keys {
		if s.dir != "" {
			_ = statedir.SetAside(s.path(key)) // a copy is a courtesy
		}
		_ = s.Delete(ctx, key) // it never fails
	}
	s.files.Damaged(s.path(keys[0]), "a new certificate is ordered", "it, its key and its record do not belong together")
}
