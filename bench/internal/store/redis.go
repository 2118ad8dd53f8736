package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"

	"seawall/bench/internal/child"
	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
)

// masterName is what a Sentinel calls the server that it watches.
const masterName = "main"

// Redis is a server or a Sentinel.
type Redis struct {
	*child.Process
	port   *loopback.Port
	args   []string
	client *redis.Client
}

// Start runs a server.
func Start(ctx context.Context, dir string) (*Redis, error) {
	return start(ctx, dir, "save \"\"\nrepl-diskless-sync-delay 0\n")
}

// StartReplica runs a server that follows r.
func (r *Redis) StartReplica(ctx context.Context, dir string) (*Redis, error) {
	return start(ctx, dir, fmt.Sprintf("save \"\"\nreplicaof 127.0.0.1 %d\n", r.port.Addr().Port()))
}

// StartSentinel runs a Sentinel that promotes a replica of r after half a second's silence.
func (r *Redis) StartSentinel(ctx context.Context, dir string) (*Redis, error) {
	return start(ctx, dir, fmt.Sprintf("sentinel monitor %[1]s 127.0.0.1 %[2]d 1\nsentinel down-after-milliseconds %[1]s 500\n"+
		"sentinel failover-timeout %[1]s 3000\n", masterName, r.port.Addr().Port()), "--sentinel")
}

func start(ctx context.Context, parent, config string, args ...string) (*Redis, error) {
	dir, err := os.MkdirTemp(parent, "redis-")
	if err != nil {
		return nil, err
	}
	port, err := loopback.Reserve()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "redis.conf")
	r := &Redis{port: port, args: append([]string{path}, args...), client: redis.NewClient(&redis.Options{
		Addr: port.Addr().String(), Protocol: 2, DisableIdentity: true, MaxRetries: -1, ReadTimeout: time.Second,
	})}
	if err := os.WriteFile(path, fmt.Appendf(nil, "bind 127.0.0.1\nport %d\ndir %q\n%s", port.Addr().Port(), dir, config), 0o600); err != nil {
		r.Close()
		return nil, err
	}
	if err := r.Restart(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Restart follows Kill. The server comes back empty, on the same port.
func (r *Redis) Restart(ctx context.Context) (err error) {
	r.Process, err = child.Start(ctx, exec.Command("redis-server", r.args...), func(ctx context.Context) error {
		// The client would log each failure.
		conn, err := loopback.Client{}.Dial(ctx, r.port)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return err
}

// Kill ends the server without warning.
func (r *Redis) Kill() error {
	if err := r.Signal(syscall.SIGKILL); err != nil {
		return err
	}
	<-r.Exited()
	return nil
}

// KillFor kills the server, and restarts it after d.
func (r *Redis) KillFor(ctx context.Context, d time.Duration) error {
	return errors.Join(r.Kill(), load.Sleep(ctx, d), r.Restart(ctx))
}

// FreezeFor suspends the server for d.
func (r *Redis) FreezeFor(ctx context.Context, d time.Duration) error {
	return errors.Join(r.Signal(syscall.SIGSTOP), load.Sleep(ctx, d), r.Signal(syscall.SIGCONT))
}

// Close stops the server, and gives its port up.
func (r *Redis) Close() {
	if r.Process != nil {
		_ = r.Kill() // it may have been killed before
	}
	_ = errors.Join(r.client.Close(), r.port.Close())
}

// URL is a server's, for --redis.
func (r *Redis) URL() string { return "redis://" + r.port.Addr().String() }

// SentinelURL is a Sentinel's.
func (r *Redis) SentinelURL() string {
	return "redis+sentinel://" + r.port.Addr().String() + "?master_name=" + masterName
}

// Do runs a command.
func (r *Redis) Do(ctx context.Context, args ...any) error { return r.client.Do(ctx, args...).Err() }

func (r *Redis) says(ctx context.Context, text string, args ...any) bool {
	return strings.Contains(fmt.Sprint(r.client.Do(ctx, args...).Val()), text)
}

// Follows reports whether a replica has caught up with its master.
func (r *Redis) Follows(ctx context.Context) bool {
	return r.says(ctx, "master_link_status:up", "INFO", "replication")
}

// CanFailOver reports whether a Sentinel has a replica to promote.
func (r *Redis) CanFailOver(ctx context.Context) bool {
	return r.says(ctx, "master-link-status ok", "SENTINEL", "REPLICAS", masterName)
}

// Names reports whether a Sentinel gives server as the master.
func (r *Redis) Names(ctx context.Context, server *Redis) bool {
	return r.says(ctx, fmt.Sprintf(" %d]", server.port.Addr().Port()), "SENTINEL", "GET-MASTER-ADDR-BY-NAME", masterName)
}

// Work is what a server has done since it started.
type Work struct {
	Scripts  int // calls of them
	Commands int // with those that scripts run
	CPU      time.Duration
}

// Work asks the server and the kernel.
func (r *Redis) Work(ctx context.Context) (w Work, err error) {
	info := r.client.InfoMap(ctx, "commandstats")
	if info.Err() != nil {
		return Work{}, info.Err()
	}
	for command, figures := range info.Val()["Commandstats"] {
		first, _, _ := strings.Cut(figures, ",")
		calls, err := strconv.Atoi(strings.TrimPrefix(first, "calls="))
		if err != nil {
			return Work{}, fmt.Errorf("INFO commandstats: %w", err)
		}
		w.Commands += calls
		if strings.HasPrefix(command, "cmdstat_eval") {
			w.Scripts += calls
		}
	}
	w.CPU, err = r.CPU()
	return w, err
}
