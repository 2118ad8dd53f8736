package main

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"seawall/configs"
	"seawall/counters"
	"seawall/counters/cluster"
	"seawall/l7"
	"seawall/l7/policy"
)

// Each of these files of the state folder holds one line of hex. Its name gives the format's version.
const (
	secretFile  = "secret.v1"
	tokenFile   = "admin-token.v1"
	secretBytes = 32
)

var errNoHome = errors.New("this user has no home folder")

// secretFor returns nil if nothing is signed.
func (n *node) secretFor(p *policy.Policy) []byte {
	signs := p.Shield || p.Challenges() || l7.NeedsSecret(p)
	if len(p.Secret) > 0 || !signs {
		return p.Secret
	}
	if n.secret == nil {
		n.secret = n.ownSecret(secretFile, "visitor cookies and challenge passes will not outlive a restart; set --state-dir or --secret-file")
	}
	return n.secret
}

func (n *node) ownToken() []byte {
	if n.token == nil {
		n.token = n.ownSecret(tokenFile, "the admin token cannot be kept, so no call can give it; set --state-dir or --admin-token-file")
	}
	return n.token
}

// ownSecret returns the one in the state folder, which it makes if need be. If that fails, it warns and makes one up.
func (n *node) ownSecret(name, warning string) []byte {
	random := make([]byte, secretBytes)
	_, _ = rand.Read(random) // never fails
	fresh := hex.AppendEncode(nil, random)
	kept, err := keepSecret(n.started.StateDir, name, fresh)
	if err != nil {
		n.warn(warning, err)
		return fresh
	}
	return kept
}

func keepSecret(dir, name string, fresh []byte) ([]byte, error) {
	if kept, err := readSecret(dir, name); !errors.Is(err, fs.ErrNotExist) {
		return kept, err
	}
	if err := writeWhole(filepath.Join(dir, name), fmt.Appendf(nil, "%s\n", fresh), os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return readSecret(dir, name)
}

func readSecret(dir, name string) ([]byte, error) {
	if dir == "" {
		return nil, errNoHome
	}
	path := filepath.Join(dir, name)
	content, err := os.ReadFile(path)
	content = bytes.TrimSpace(content)
	if err == nil && len(content) < secretBytes {
		return nil, fmt.Errorf("%s is damaged; delete it", path)
	}
	return content, err
}

// writeWhole makes a private file that nobody sees half written. Published by os.Link, it replaces none:
// of two processes that race, one gets fs.ErrExist.
func writeWhole(path string, content []byte, publish func(draft, path string) error) error {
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
	return publish(draft.Name(), path)
}

// fingerprint lets nodes compare their secrets without showing them.
func fingerprint(secret []byte) string {
	if len(secret) == 0 {
		return ""
	}
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte("seawall fingerprint"))
	return hex.EncodeToString(mac.Sum(nil)[:8])
}

// checkWritable says whether a folder can be written to, or made. It makes nothing.
func checkWritable(dir string) error {
	for path := dir; ; path = filepath.Dir(path) {
		if err := unix.Access(path+"/", unix.W_OK|unix.X_OK); err == nil {
			return nil
		} else if !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
			return fmt.Errorf("%s: %w", dir, err)
		}
	}
}

// openChanges goes on without a usable folder, as in a read-only container. A damaged file is an error.
func (n *node) openChanges(config *configs.Config) (err error) {
	dir := config.ChangesDir
	if config.StateDir == "" {
		err = errNoHome
	} else if dir != "" {
		err = checkWritable(dir)
	}
	if err != nil {
		dir = ""
		if n.cluster == nil && config.Admin.Addr != "" {
			n.warn("live changes will be lost at a restart; name a usable folder with --state-dir", err)
		}
	}
	n.changes, err = cluster.OpenChanges(cluster.ChangesOptions{Table: n.table, Sync: n.cluster, Dir: dir, OnChange: n.follow, Log: n.log.Events})
	return err
}

// ledger is opened by the first policy that has credits, so that no other makes a file.
type ledger struct {
	atomic.Pointer[cluster.Credits]
}

func (l *ledger) Debit(spec cluster.CreditSpec, k counters.Key, now counters.Instant, r *cluster.Receipt, w counters.Waker) {
	l.Load().Debit(spec, k, now, r, w)
}

func (l *ledger) Refund(r *cluster.Receipt) { l.Load().Refund(r) }

func (n *node) openLedger(p *policy.Policy) error {
	for _, limit := range p.Limits {
		if limit.Credits > 0 && n.ledger.Load() == nil {
			credits, err := cluster.OpenCredits(cluster.CreditsOptions{Table: n.table, Sync: n.cluster, Dir: n.started.CreditsDir, Log: n.log.Events})
			if err != nil {
				return err
			}
			n.ledger.Store(credits)
		}
	}
	return nil
}
