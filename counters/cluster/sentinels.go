package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const sentinelInterval = 2 * heartbeatInterval

// sentinels asks each Sentinel for the master, again and again and on a goroutine of its own, so that none waits for
// another. The library's failover client waits for them all.
type sentinels struct {
	clients []*redis.SentinelClient
	cancel  context.CancelFunc
	asking  sync.WaitGroup

	mu      sync.Mutex
	answers []string // the latest of each; "" after an error
	errs    []error
	chosen  string
}

// askSentinels returns once one has answered, or all have failed.
func askSentinels(t target, config *tls.Config, timeout time.Duration) *sentinels {
	ctx, cancel := context.WithCancel(context.Background())
	s := &sentinels{cancel: cancel, answers: make([]string, len(t.addrs)), errs: make([]error, len(t.addrs))}
	firsts := make(chan bool, len(t.addrs))
	for i, addr := range t.addrs {
		o := connectionOptions(config, timeout).Simple()
		o.Addr, o.Username, o.Password = addr, t.sentinelUsername, t.sentinelPassword
		client := redis.NewSentinelClient(o)
		s.clients = append(s.clients, client)
		s.asking.Go(func() {
			firsts <- s.ask(ctx, i, client, t.masterName)
			every(sentinelInterval, ctx.Done(), func() { s.ask(ctx, i, client, t.masterName) })
		})
	}
	for range t.addrs {
		if <-firsts {
			break
		}
	}
	return s
}

func (s *sentinels) ask(ctx context.Context, i int, client *redis.SentinelClient, name string) bool {
	addr, err := client.GetMasterAddrByName(ctx, name).Result()
	if errors.Is(err, redis.Nil) || err == nil && len(addr) != 2 {
		err = errors.New("it knows no master of that master_name")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers[i], s.errs[i] = "", err
	if err == nil {
		s.answers[i] = net.JoinHostPort(addr[0], addr[1])
	}
	return err == nil
}

// master returns the one that most Sentinels name. In a tie, or with none answering, it stays.
// Without Sentinels it returns "".
func (s *sentinels) master() (string, error) {
	if s == nil {
		return "", nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	votes := map[string]int{}
	for _, answer := range s.answers {
		if answer != "" {
			votes[answer]++
		}
	}
	for _, answer := range s.answers {
		if votes[answer] > votes[s.chosen] {
			s.chosen = answer
		}
	}
	if s.chosen == "" {
		return "", fmt.Errorf("no Sentinel names a master; the first: %w", s.errs[0])
	}
	return s.chosen, nil
}

func (s *sentinels) close() {
	if s == nil {
		return
	}
	s.cancel()
	for _, client := range s.clients {
		client.Close() // which ends a call that waits
	}
	s.asking.Wait()
}
