package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
	"seawall/bench/internal/proxy"
)

// inNamespace is set for the copy of this program that runs in a new network namespace.
const inNamespace = "BENCH_IN_NAMESPACE"

// kernel measures a flood from a banned address. It runs in a namespace of its own, away from the host's firewall.
func (l *lab) kernel(ctx context.Context) error {
	if os.Getenv(inNamespace) == "" {
		return l.onAllCores(func() error { return l.enterNamespace(ctx) })
	}
	if err := raiseLoopback(); err != nil {
		return err
	}
	origin, err := l.startOrigin(ctx)
	if err != nil {
		return err
	}
	defer origin.Close()
	t := newTable(l.out, "A flood from a banned address", "", "Ban", "Proxy", "Connection attempts a second", "CPU, of a core: quiet", "Flooded")
	return l.eachBuild(func(build proxy.Contender) error {
		r := &rig{lab: l, build: build, origin: origin.Port, token: rand.Text()}
		return errors.Join(r.floodBanned(ctx, t, "At accept"), r.floodBanned(ctx, t, "In the kernel", "--nftables"))
	})
}

func (l *lab) enterNamespace(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", append(os.Args[1:], "-only", "kernel", "-write", "")...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), inNamespace+"=1"), l.out, l.progress
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGTERM}
	if attr := cmd.SysProcAttr; os.Geteuid() != 0 {
		attr.Cloneflags |= syscall.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return cmd.Run()
}

// raiseLoopback fails if it is up already, which it never is in a new namespace.
func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	if err := unix.IoctlIfreq(fd, unix.SIOCGIFFLAGS, request); err != nil || request.Uint16()&unix.IFF_UP != 0 {
		return errors.Join(err, errors.New(inNamespace+" is set, but this namespace is not a new one"))
	}
	request.SetUint16(request.Uint16() | unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

func (r *rig) floodBanned(ctx context.Context, t table, title string, flags ...string) error {
	const length, dialers = 3 * time.Second, 64
	n, err := r.startNode(ctx, flags...)
	if err != nil {
		return err
	}
	defer nodes{n}.stop()
	banned := r.newClient()
	if _, err := r.callAdmin(ctx, n, http.MethodPost, "/api/bans", fmt.Sprintf(`{"ip": "%s"}`, banned.Addr())); err != nil {
		return err
	}
	err = load.Sleep(ctx, time.Second) // for the ban to reach the kernel
	share := func(during func()) string {
		before, beforeErr := n.CPU()
		during()
		after, afterErr := n.CPU()
		err = errors.Join(err, beforeErr, afterErr)
		return fmt.Sprintf("%.2f%%", 100*(after-before).Seconds()/length.Seconds())
	}
	var attempts atomic.Int64
	quiet := share(func() { err = errors.Join(err, load.Sleep(ctx, length)) })
	flooded := share(func() {
		flooding, stop := context.WithTimeout(ctx, length)
		defer stop()
		var all sync.WaitGroup
		for range dialers {
			all.Go(func() {
				for ; flooding.Err() == nil; attempts.Add(1) {
					attempt, giveUp := context.WithTimeout(flooding, 2*time.Millisecond)
					if conn, err := banned.Dial(attempt, n.Port); err == nil {
						loopback.Reset(conn)
					}
					giveUp()
				}
			})
		}
		all.Wait()
	})
	if err := errors.Join(err, n.expect(ctx, http.StatusOK)); err != nil {
		return err
	}
	t.row(title, r.build.Name, count(float64(attempts.Load())/length.Seconds()), quiet, flooded)
	return nil
}
