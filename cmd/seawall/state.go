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
	"path/filepath"
	"slices"
	"sync/atomic"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"seawall/configs"
	"seawall/counters"
	"seawall/counters/cluster"
	"seawall/counters/statedir"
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
	return n.signingSecret()
}

func (n *node) secretForTickets() []byte {
	if len(n.policy.Secret) > 0 {
		return n.policy.Secret
	}
	return n.signingSecret()
}

// signingSecret stands in for --secret-file.
func (n *node) signingSecret() []byte {
	if n.secret == nil {
		n.secret = n.ownSecret(secretFile, "visitor cookies, challenge passes and TLS tickets will not outlive a restart; set --state-dir or --secret-file")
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
	own := unkeptSecret{name, warning, hex.AppendEncode(nil, random)}
	kept, err := n.keepSecret(name, own.value)
	n.files.Note(filepath.Join(n.started.StateDir, name), warning, err)
	if err != nil {
		n.unkept = append(n.unkept, own)
		return own.value
	}
	return kept
}

// unkeptSecret is in use, though it could not be saved.
type unkeptSecret struct {
	name, warning string
	value         []byte
}

// keepSecretsAgain saves those that the disk has refused so far.
func (n *node) keepSecretsAgain() {
	n.mu.Lock()
	unkept := n.unkept
	n.unkept = nil
	n.mu.Unlock()
	unkept = slices.DeleteFunc(unkept, func(own unkeptSecret) bool {
		kept, err := n.keepSecret(own.name, own.value)
		if err == nil && !bytes.Equal(kept, own.value) {
			err = errors.New("the state folder holds another one")
		}
		n.files.Note(filepath.Join(n.started.StateDir, own.name), own.warning, err)
		return err == nil
	})
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unkept = append(n.unkept, unkept...)
}

func (n *node) keepSecret(name string, fresh []byte) ([]byte, error) {
	dir := n.started.StateDir
	path := filepath.Join(dir, name)
	isLacking := func(err error) bool { return statedir.IsMissing(err) || errors.Is(err, errDamagedSecret) }
	kept, err := readSecret(dir, name)
	if !isLacking(err) {
		return kept, err
	}
	if errors.Is(err, errDamagedSecret) {
		n.files.Damaged(path, "a new one takes its place", "it is not the line of hex that was written")
	}
	unlock, err := statedir.Lock(path)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if kept, err = readSecret(dir, name); !isLacking(err) {
		return kept, err // another process was first
	}
	if err := statedir.SetAside(path); err != nil {
		return nil, err
	}
	return fresh, statedir.Replace(path, fmt.Appendf(nil, "%s\n", fresh))
}

var errDamagedSecret = errors.New("is damaged")

func readSecret(dir, name string) ([]byte, error) {
	if dir == "" {
		return nil, errNoHome
	}
	path := filepath.Join(dir, name)
	content, err := statedir.Read(path)
	if err != nil {
		return nil, err
	}
	secret := bytes.TrimSpace(content)
	if !isWholeSecret(bytes.TrimPrefix(secret, []byte("\ufeff"))) {
		return nil, fmt.Errorf("%s %w", path, errDamagedSecret)
	}
	return secret, nil
}

// isWholeSecret also takes other text, which an operator may have put there.
func isWholeSecret(secret []byte) bool {
	shortest := secretBytes
	if len(bytes.Trim(secret, "0123456789abcdef")) == 0 {
		shortest = hex.EncodedLen(secretBytes)
	}
	isText := !bytes.ContainsFunc(secret, func(r rune) bool { return r < '\t' || r == utf8.RuneError })
	return isText && len(secret) >= shortest && bytes.Count(secret, secret[:1]) < len(secret)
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

// openChanges goes on without a usable folder, as in a read-only container. A file of another version is an error.
func (n *node) openChanges(config *configs.Config) (err error) {
	dir := config.ChangesDir
	if config.StateDir == "" {
		err = errNoHome
	} else if dir != "" {
		err = checkWritable(dir)
	}
	if err != nil && n.cluster == nil && config.Admin.Addr != "" {
		n.warn("new live changes will be lost at a restart; name a usable folder with --state-dir", err)
	}
	n.changes, err = cluster.OpenChanges(cluster.ChangesOptions{
		Table: n.table, Sync: n.cluster, Dir: dir, OnChange: n.follow, Log: n.log.Events, Warnings: n.files,
	})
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
			credits, err := cluster.OpenCredits(cluster.CreditsOptions{
				Table: n.table, Sync: n.cluster, Dir: n.started.CreditsDir, Log: n.log.Events, Warnings: n.files,
			})
			if err != nil {
				return err
			}
			n.ledger.Store(credits)
		}
	}
	return nil
}
