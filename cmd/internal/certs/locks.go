package certs

import (
	"context"
	"crypto/rand"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"golang.org/x/sys/unix"

	"seawall/counters/statedir"
)

// leaseTime is how long the others wait for a node that has died in the middle of an order.
const leaseTime = 10 * time.Second

// locks keep a name to one goroutine, to one of the processes that share the state folder, and to one node.
// Where the disk or Redis fails, that part is left out: a second order does less harm than none.
type locks struct {
	folder string
	leases *vault

	mu sync.Mutex
	// held has what gives each name back.
	held map[string]func()
}

func (l *locks) Lock(ctx context.Context, name string) error {
	for {
		if isHeld, _ := l.TryLock(ctx, name); isHeld {
			return nil
		}
		if !sleep(ctx, pollEvery) {
			return ctx.Err()
		}
	}
}

func (l *locks) TryLock(ctx context.Context, name string) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held[name] != nil || ctx.Err() != nil {
		return false, nil
	}
	unlockFile, holder := func() {}, rand.Text()
	if l.folder != "" {
		release, _, err := statedir.Claim(filepath.Join(l.folder, "locks", certmagic.StorageKeys.Safe(name)))
		if errors.Is(err, unix.EWOULDBLOCK) {
			return false, nil
		}
		if err == nil {
			unlockFile = release
		}
	}
	if l.leases.isLeasedToAnother(name, holder, leaseTime) {
		unlockFile()
		return false, nil
	}
	holding, stop := context.WithCancel(context.Background())
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for sleep(holding, leaseTime/4) {
			l.leases.isLeasedToAnother(name, holder, leaseTime)
		}
	})
	l.held[name] = func() {
		stop()
		renewing.Wait()
		l.leases.isLeasedToAnother(name, holder, 0)
		unlockFile()
	}
	return true, nil
}

func (l *locks) Unlock(_ context.Context, name string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if release := l.held[name]; release != nil {
		release()
		delete(l.held, name)
	}
	return nil
}

func (l *locks) unlockAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, release := range l.held {
		release()
	}
	clear(l.held)
}
