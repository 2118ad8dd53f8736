package basicauth

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/tg123/go-htpasswd"

	"seawall/counters"
	"seawall/l7/policy"
	"seawall/netedge/offload"
)

const (
	// rememberedFor is counted from the last use. A changed hash makes another key, so it holds at once.
	rememberedFor = 5 * time.Minute
	maxRemembered = 4096
	// maxQueued caps the hashes that wait for the one worker, and maxWaiters the requests that wait on goroutines.
	maxQueued, maxWaiters = 32, 256
	// After a wrong password the worker rests for restFactor times as long as the hash took.
	restFactor = 3
)

// The verdicts on an attempt. One that is dropped found the queue full.
const (
	pending int32 = iota
	right
	wrong
	dropped
)

var schemes = []htpasswd.PasswdParser{htpasswd.AcceptBcrypt, htpasswd.AcceptMd5, htpasswd.AcceptCryptSha, htpasswd.AcceptSha, htpasswd.AcceptSsha}

// Checker hashes passwords for all loops, and outlives a policy.
type Checker struct {
	salt [16]byte
	// tries rations the credentials that one address may have hashed.
	tries *counters.Limit
	// proven holds the attempts that were right, where no flood of guesses pushes them out.
	attempts, proven *otter.Cache[[sha256.Size]byte, *attempt]
	hasher, waiters  offload.Pool
}

// attempt is one name and password against one hash.
type attempt struct {
	verdict atomic.Int32
	usedAt  atomic.Int64
	done    chan struct{}
}

// NewChecker needs no closing.
func NewChecker(table *counters.Table) *Checker {
	c := &Checker{
		tries:    table.Limit(counters.LimitSpec{Name: "basic_auth:ip", Rate: counters.Rate{Count: 60, Per: time.Minute}, Burst: 60, Sync: counters.Local}),
		attempts: otter.Must(&otter.Options[[sha256.Size]byte, *attempt]{MaximumSize: maxRemembered}),
		proven:   otter.Must(&otter.Options[[sha256.Size]byte, *attempt]{MaximumSize: maxRemembered}),
		hasher:   offload.Pool{Workers: 1, Queue: maxQueued}, waiters: offload.Pool{Workers: maxWaiters},
	}
	_, _ = rand.Read(c.salt[:]) // never fails
	return c
}

// keyOf parts the texts by a colon, which neither a hash nor a name can hold.
func (c *Checker) keyOf(name, password []byte, hash string) [sha256.Size]byte {
	var room [maxCredentials + 256]byte
	text := append(append(append(room[:0], c.salt[:]...), hash...), ':')
	return sha256.Sum256(append(append(append(text, name...), ':'), password...))
}

// find returns nil unless the attempt is under way or remembered.
func (c *Checker) find(key [sha256.Size]byte, now counters.Instant) *attempt {
	return cmp.Or(findIn(c.proven, key, now), findIn(c.attempts, key, now))
}

func findIn(attempts *otter.Cache[[sha256.Size]byte, *attempt], key [sha256.Size]byte, now counters.Instant) *attempt {
	a, found := attempts.GetIfPresent(key)
	if !found {
		return nil
	}
	switch unused := now.Sub(counters.Instant(a.usedAt.Load())); {
	case unused > rememberedFor:
		return nil
	case unused > time.Second:
		a.usedAt.Store(int64(now))
	}
	return a
}

// begin hashes for an unknown name too, against another user's hash, so that the time does not tell who has an account.
func (c *Checker) begin(key [sha256.Size]byte, password, hash string, auth *policy.BasicAuth, now counters.Instant) *attempt {
	a, isKnown := &attempt{done: make(chan struct{})}, hash != ""
	a.usedAt.Store(int64(now))
	for _, other := range auth.Users {
		if !isKnown {
			hash = other
		}
		break
	}
	queued := c.hasher.Submit(func() {
		began := time.Now()
		if matches(hash, password) && isKnown {
			c.proven.Set(key, a)
			a.end(right)
			return
		}
		a.end(wrong)
		time.Sleep(restFactor * time.Since(began))
	})
	if queued {
		c.attempts.Set(key, a)
	} else {
		a.end(dropped)
	}
	return a
}

func (a *attempt) end(verdict int32) {
	a.verdict.Store(verdict)
	close(a.done)
}

func (a *attempt) wait() { <-a.done }

func matches(hash, password string) bool {
	for _, accept := range schemes {
		if parsed, err := accept(hash); parsed != nil && err == nil {
			return parsed.MatchesPassword(password)
		}
	}
	return false
}
