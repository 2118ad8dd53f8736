package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"

	"seawall/counters/cluster"
)

const (
	// pollEvery is the time between looks at what other nodes are validating.
	pollEvery = 250 * time.Millisecond
	// spreadTime is what all nodes need to learn of a validation, and to lift their bans, in the kernel too.
	spreadTime = 3 * pollEvery
	// longestValidation ends those of a node that has died.
	longestValidation = 3 * time.Minute
)

// validations are the challenges that an authority is about to check: this node's, and the cluster's.
type validations struct {
	// shelf is nil without a cluster.
	shelf    *cluster.Shelf
	onChange func()
	current  atomic.Pointer[answers]

	mu sync.Mutex
	// own and others hold certmagic's records, by its keys.
	own, others map[string][]byte
}

// answers go by token for HTTP-01, and by name for TLS-ALPN-01.
type answers struct {
	byToken map[string][]byte
	byName  map[string]*tls.Certificate
}

func newValidations(options Options) *validations {
	v := &validations{onChange: options.OnChange, own: map[string][]byte{}}
	if options.Cluster != nil {
		v.shelf = options.Cluster.Shelf("validations", longestValidation)
	}
	v.current.Store(new(answers))
	return v
}

func (v *validations) answer(token []byte) []byte { return v.current.Load().byToken[string(token)] }

func (v *validations) proofFor(name string, protocols []string) (proof *tls.Certificate, isValidation bool) {
	if !slices.Equal(protocols, []string{acmez.ACMETLS1Protocol}) {
		return nil, false
	}
	return v.current.Load().byName[name], true
}

func (v *validations) any() bool {
	current := v.current.Load()
	return len(current.byToken)+len(current.byName) > 0
}

// begin returns once every node is ready for the authority. If Redis fails, this one still is.
func (v *validations) begin(ctx context.Context, key string, record []byte) {
	v.change(func() { v.own[key] = record })
	v.onChange()
	if v.shelf != nil {
		_ = v.shelf.Put(key, record)
	}
	sleep(ctx, spreadTime)
}

func (v *validations) end(key string) {
	if v.shelf != nil {
		_ = v.shelf.Delete(key) // or else it expires
	}
	v.change(func() {
		delete(v.own, key)
		delete(v.others, key)
	})
	v.onChange()
}

// poll forgets the others' while Redis is down, since bans are lifted for as long as there are any.
func (v *validations) poll() {
	if v.shelf == nil {
		return
	}
	all, _ := v.shelf.All()
	v.mu.Lock()
	isSame := maps.EqualFunc(all, v.others, bytes.Equal)
	v.mu.Unlock()
	if !isSame {
		v.change(func() { v.others = all })
		v.onChange()
	}
}

func (v *validations) forgetOthers() { v.change(func() { v.others = nil }) }

func (v *validations) change(edit func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	edit()
	next := &answers{map[string][]byte{}, map[string]*tls.Certificate{}}
	for _, records := range []map[string][]byte{v.others, v.own} {
		for _, record := range records {
			next.add(record)
		}
	}
	v.current.Store(next)
}

func (a *answers) add(record []byte) {
	var challenge acme.Challenge
	if json.Unmarshal(record, &challenge) != nil {
		return
	}
	switch challenge.Type {
	case acme.ChallengeTypeHTTP01:
		a.byToken[challenge.Token] = []byte(challenge.KeyAuthorization)
	case acme.ChallengeTypeTLSALPN01:
		if proof, err := acmez.TLSALPN01ChallengeCert(challenge); err == nil {
			a.byName[challenge.Identifier.Value] = proof
		}
	}
}
