package certs

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"sync/atomic"
	"time"

	"seawall/counters/cluster"
)

// vaultVersion begins each value. The rest is a nonce, and the value sealed with AES-256-GCM under its key's name.
const vaultVersion = 1

// vault keeps values in Redis, where only the nodes that have the secret can read or forge them. Without Redis or
// a secret it is empty. A failure counts as a value that is missing.
type vault struct {
	cluster *cluster.Sync
	current atomic.Pointer[sealedShelf]
}

// sealedShelf is named after the secret, so that nodes with different ones never overwrite each other's values.
type sealedShelf struct {
	*cluster.Shelf
	cipher cipher.AEAD
}

func newVault(sync *cluster.Sync) *vault { return &vault{cluster: sync} }

func (v *vault) setSecret(secret []byte) {
	if v.cluster == nil || len(secret) == 0 {
		v.current.Store(nil)
		return
	}
	// These fail only for wrong sizes.
	const keySize, nameSize = 32, 8
	derived, _ := hkdf.Key(sha256.New, secret, nil, "seawall certificates 1", keySize+nameSize)
	block, _ := aes.NewCipher(derived[:keySize])
	sealer, _ := cipher.NewGCMWithRandomNonce(block)
	v.current.Store(&sealedShelf{v.cluster.Shelf("certificates:"+hex.EncodeToString(derived[keySize:]), 0), sealer})
}

func (v *vault) get(key string) []byte {
	shelf := v.current.Load()
	if shelf == nil {
		return nil
	}
	sealed, _ := shelf.Get(key)
	if len(sealed) == 0 || sealed[0] != vaultVersion {
		return nil
	}
	value, _ := shelf.cipher.Open(nil, nil, sealed[1:], []byte(key))
	return value
}

func (v *vault) put(key string, value []byte) {
	if shelf := v.current.Load(); shelf != nil {
		_ = shelf.Put(key, shelf.cipher.Seal([]byte{vaultVersion}, nil, value, []byte(key))) // the next load tries again
	}
}

func (v *vault) delete(key string) {
	if shelf := v.current.Load(); shelf != nil {
		_ = shelf.Delete(key) // if it stays, it is found damaged again
	}
}

// isLeasedToAnother takes, renews or with no time gives back the lease, unless another holds it.
func (v *vault) isLeasedToAnother(name, holder string, d time.Duration) bool {
	shelf := v.current.Load()
	if shelf == nil {
		return false
	}
	held, err := shelf.Lease(name, holder, d)
	return err == nil && !held
}
