package certs

import (
	"context"
	"crypto/tls"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"seawall/configs"
	"seawall/counters/cluster"
	"seawall/counters/statedir"
	"seawall/netedge"
)

// Options are what a Keeper works with.
type Options struct {
	// StateDir is empty, and Cluster nil, if there is none.
	StateDir string
	Cluster  *cluster.Sync
	Files    *statedir.Warnings
	Log      *slog.Logger
	// OnChange is called from a goroutine of the keeper's when Validating or Warnings has changed.
	OnChange func()
}

// Keeper is safe for concurrent use, but for Recall, Order and Close, which must not overlap.
type Keeper struct {
	options     Options
	storage     *storage
	validations *validations
	// served goes by host: a name, a wildcard or *.
	served atomic.Pointer[map[string][]tls.Certificate]

	// orderer is nil while nothing is to be ordered.
	orderer *orderer

	mu sync.Mutex
	// given are the operator's. ordered holds every name that is wanted, with nil for one that has no certificate yet.
	given    map[string][]tls.Certificate
	ordered  map[string]*tls.Certificate
	failures map[string]string
}

// New does no I/O.
func New(options Options) *Keeper {
	k := &Keeper{options: options, validations: newValidations(options), failures: map[string]string{}}
	k.storage = newStorage(options, k.validations)
	k.served.Store(new(map[string][]tls.Certificate))
	return k
}

// Certify is for [netedge.Rules].
func (k *Keeper) Certify(client *tls.ClientHelloInfo) *tls.Certificate {
	name := strings.ToLower(client.ServerName)
	if proof, isValidation := k.validations.proofFor(name, client.SupportedProtos); isValidation {
		return proof
	}
	served := *k.served.Load()
	certificates, found := served[name]
	// No name is longer, and each dot costs a look-up.
	const longestName = 253
	for rest := name; !found && rest != "" && len(name) <= longestName; {
		_, rest, _ = strings.Cut(rest, ".")
		certificates, found = served[strings.TrimSuffix("*."+rest, ".")]
	}
	if name == "" {
		certificates = served["*"]
	}
	return netedge.ChooseCertificate(certificates, client)
}

// Answer is for a listener's validations.
func (k *Keeper) Answer(token []byte) []byte { return k.validations.answer(token) }

// Validating reports whether an authority is about to call.
func (k *Keeper) Validating() bool { return k.validations.any() }

// Warnings holds each name's last failure, until an order succeeds.
func (k *Keeper) Warnings() (warnings []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(k.failures)) {
		outcome := "it has none"
		if old := k.ordered[name]; old != nil {
			outcome = "the old one lasts until " + old.Leaf.NotAfter.UTC().Format(time.RFC3339)
		}
		warnings = append(warnings, "no new certificate for "+name+", and "+outcome+": "+k.failures[name])
	}
	return warnings
}

// Recall serves what is stored for the names that are new, so call it before a port opens. It waits only briefly for a disk.
func (k *Keeper) Recall(want *configs.Certificates, secret []byte) {
	k.storage.setSecret(secret)
	k.mu.Lock()
	missing := slices.DeleteFunc(slices.Clone(want.Ordered), func(name string) bool {
		_, isKnown := k.ordered[name]
		return isKnown
	})
	k.mu.Unlock()
	done, directory := make(chan struct{}), want.Directory
	go func() {
		defer close(done)
		found := map[string]*tls.Certificate{}
		for _, name := range missing {
			found[name], _ = k.storage.certificate(context.Background(), directory, name) // the orderer deals with what is not there
		}
		k.update(func() {
			maps.Copy(found, k.ordered)
			k.ordered = found
		})
	}()
	select {
	case <-done:
	case <-time.After(statedir.Patience):
	}
}

// Give replaces the operator's own certificates.
func (k *Keeper) Give(given map[string][]tls.Certificate) { k.update(func() { k.given = given }) }

// Order keeps the wanted names alone, and orders those that are missing or due. The ports must be open.
func (k *Keeper) Order(want *configs.Certificates, ports Ports) {
	k.update(func() {
		ordered := map[string]*tls.Certificate{}
		for _, name := range want.Ordered {
			ordered[name] = k.ordered[name]
		}
		k.ordered = ordered
		maps.DeleteFunc(k.failures, func(name, _ string) bool { return !slices.Contains(want.Ordered, name) })
	})
	account := account{want.Directory, want.Email, want.Authorities, ports}
	if k.orderer != nil && (len(want.Ordered) == 0 || !reflect.DeepEqual(account, k.orderer.account)) {
		k.Close()
	}
	if k.orderer == nil && len(want.Ordered) > 0 {
		k.orderer = newOrderer(k, account)
	}
	if k.orderer != nil {
		k.orderer.setNames(want.Ordered)
	}
}

// Close ends the ordering, and gives back what this node has claimed. Certificates are still served.
func (k *Keeper) Close() {
	if k.orderer != nil {
		k.orderer.close()
		k.orderer = nil
	}
}

// update makes a change under the lock, and serves its outcome.
func (k *Keeper) update(change func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	change()
	served := map[string][]tls.Certificate{}
	maps.Copy(served, k.given)
	for name, certificate := range k.ordered {
		if certificate != nil {
			served[name] = []tls.Certificate{*certificate}
		}
	}
	k.served.Store(&served)
}

// take serves those of the certificates that are wanted and new.
func (k *Keeper) take(certificates map[string]*tls.Certificate) {
	k.mu.Lock()
	maps.DeleteFunc(certificates, func(name string, fresh *tls.Certificate) bool {
		old, isWanted := k.ordered[name]
		return !isWanted || old != nil && old.Leaf.Equal(fresh.Leaf)
	})
	k.mu.Unlock()
	if len(certificates) == 0 {
		return
	}
	k.update(func() {
		for name, fresh := range certificates {
			k.ordered[name] = fresh
			delete(k.failures, name)
		}
	})
	for name, fresh := range certificates {
		k.options.Log.Info("certificate in use", "name", name, "until", fresh.Leaf.NotAfter.UTC())
	}
	k.options.OnChange()
}

func (k *Keeper) fail(name string, cause error) {
	const longest = 1000
	words := cause.Error()
	words = strings.ToValidUTF8(words[:min(len(words), longest)], "")
	k.options.Log.Error("no new certificate; Seawall will try again", "name", name, "error", words)
	k.mu.Lock()
	if _, isWanted := k.ordered[name]; isWanted {
		k.failures[name] = words
	}
	k.mu.Unlock()
	k.options.OnChange()
}
