package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// quietRedis stops go-redis writing a line to standard error for each failed dial. Its logger is process-wide.
var quietRedis = sync.OnceFunc(logging.Disable)

const (
	// One connection for each goroutine that talks to Redis, and one for the admin port.
	poolSize = 6
	// maxIdleTime is below that of balancers and firewalls, which drop a connection without a word.
	maxIdleTime = 30 * time.Second
)

// client is one generation of connections. It is replaced after a failure.
type client struct {
	redis   redis.UniversalClient
	timeout time.Duration
	master  string // as the Sentinels named it
	// isSharded is set by the probe if one script cannot reach the keys of several hash tags.
	isSharded bool
}

// newClient dials the master, if Sentinels have named one.
func newClient(t target, master string, config *tls.Config, timeout time.Duration) *client {
	o := connectionOptions(config, timeout)
	o.Addrs, o.DB, o.Username, o.Password = t.addrs, t.db, t.username, t.password
	c := &client{timeout: timeout, master: master, isSharded: t.topology == sharded}
	if master != "" {
		o.Addrs = []string{master}
	}
	if c.isSharded {
		c.redis = redis.NewClusterClient(o.Cluster())
	} else {
		c.redis = redis.NewClient(o.Simple())
	}
	return c
}

func connectionOptions(config *tls.Config, timeout time.Duration) *redis.UniversalOptions {
	quietRedis()
	o := &redis.UniversalOptions{
		TLSConfig: config, Protocol: 2, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},

		MaxRetries: -1, DialerRetries: 1, ContextTimeoutEnabled: true,
		DialTimeout: timeout, ReadTimeout: timeout, WriteTimeout: timeout, PoolTimeout: timeout,
		// In one pool, taken in turn, the heartbeats keep every connection from looking idle.
		PoolSize: poolSize, PipelinePoolSize: -1, PoolFIFO: true, ConnMaxIdleTime: maxIdleTime,
	}
	if config != nil {
		dial := redis.NewDialer(o.Simple())
		o.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := dial(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			return peekableTLS{conn.(*tls.Conn)}, nil
		}
	}
	return o
}

// peekableTLS lets the pool see, before it reuses a connection, that the server has closed it, as it can without TLS.
type peekableTLS struct{ *tls.Conn }

func (c peekableTLS) SyscallConn() (syscall.RawConn, error) {
	return c.NetConn().(syscall.Conn).SyscallConn()
}

type script struct{ source, sha string }

func newScript(source string) script { return script{source, redis.NewScript(source).Hash()} }

var (
	countsScript, heartbeatScript = newScript(countsSource), newScript(heartbeatSource)
	probeScript, spanScript       = newScript(probeSource), newScript(spanSource)
	bansScript                    = newScript(bansSource)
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
