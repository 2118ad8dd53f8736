package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// quietRedis stops go-redis writing a line to standard error for each failed dial. Its logger is process-wide.
var quietRedis = sync.OnceFunc(logging.Disable)

// One connection for each goroutine that talks to Redis, and one for the admin port.
const poolSize = 6

// client is one generation of connections. It is replaced after a failure, which also forgets where the master was.
type client struct {
	redis   redis.UniversalClient
	timeout time.Duration
}

func newClient(t target, config *tls.Config, timeout time.Duration) *client {
	quietRedis()
	o := &redis.UniversalOptions{
		Addrs: t.addrs, DB: t.db, Username: t.username, Password: t.password, TLSConfig: config,
		MasterName: t.masterName, SentinelUsername: t.sentinelUsername, SentinelPassword: t.sentinelPassword,

		Protocol: 2, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},

		MaxRetries: -1, DialerRetries: 1, PoolSize: poolSize, ContextTimeoutEnabled: true,
		DialTimeout: timeout, ReadTimeout: timeout, WriteTimeout: timeout, PoolTimeout: timeout,
	}
	switch t.topology {
	case sentinel:
		return &client{redis.NewFailoverClient(o.Failover()), timeout}
	case sharded:
		return &client{redis.NewClusterClient(o.Cluster()), timeout}
	}
	return &client{redis.NewClient(o.Simple()), timeout}
}

type script struct{ source, sha string }

func newScript(source string) script { return script{source, redis.NewScript(source).Hash()} }

var (
	countsScript, heartbeatScript = newScript(countsSource), newScript(heartbeatSource)
	probeScript, bansScript       = newScript(probeSource), newScript(bansSource)
	changesScript, creditsScript  = newScript(changesSource), newScript(creditsSource)
)

// call is one run of a script, and then its result.
type call struct {
	keys  []string
	args  []any
	reply any
	err   error
}

// sentOnce stops a Cluster client from repeating a command whose reply was lost.
type sentOnce struct{ *redis.Cmd }

func (sentOnce) NoRetry() bool { return true }

// run makes the calls in one round trip, and those that found the script missing in a second.
// It returns the first error; each call has its own.
func (c *client) run(s script, calls ...*call) error {
	c.pipeline("evalsha", s.sha, calls)
	var missing []*call
	for _, call := range calls {
		if redis.HasErrorPrefix(call.err, "NOSCRIPT") {
			missing = append(missing, call)
		}
	}
	if len(missing) > 0 {
		c.pipeline("eval", s.source, missing)
	}
	for _, call := range calls {
		if call.err != nil {
			return call.err
		}
	}
	return nil
}

func (c *client) pipeline(verb, script string, calls []*call) {
	ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
	defer cancel()
	pipe := c.redis.Pipeline()
	commands := make([]*redis.Cmd, len(calls))
	for i, call := range calls {
		args := make([]any, 0, 3+len(call.keys)+len(call.args))
		args = append(args, verb, script, len(call.keys))
		for _, key := range call.keys {
			args = append(args, key)
		}
		commands[i] = redis.NewCmd(ctx, append(args, call.args...)...)
		commands[i].SetFirstKeyPos(3)
		_ = pipe.Process(ctx, sentOnce{commands[i]}) // only queues it
	}
	_, err := pipe.Exec(ctx)
	for i, call := range calls {
		call.reply, call.err = commands[i].Result()
		if call.reply == nil && call.err == nil {
			call.err = fmt.Errorf("no reply: %w", err)
		}
	}
}

// strings reads a reply that is a list of strings, at least n of them.
func (c *call) strings(n int) ([]string, error) {
	list, ok := c.reply.([]any)
	texts := make([]string, len(list))
	for i := 0; ok && i < len(list); i++ {
		texts[i], ok = list[i].(string)
	}
	if !ok || len(texts) < n {
		return nil, errOddReply
	}
	return texts, nil
}

var errOddReply = errors.New("a script's reply has the wrong form")
