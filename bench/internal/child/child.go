package child

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	startTimeout = 10 * time.Second
	stopTimeout  = time.Second
	tailSize     = 4096
)

// Process is a running server.
type Process struct {
	cmd    *exec.Cmd
	output tail
	exited chan struct{}
}

// Start runs cmd and returns once ready has succeeded.
func Start(ctx context.Context, cmd *exec.Cmd, ready func(context.Context) error) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	// The user's own settings must not point a throwaway proxy at real servers.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(v string) bool { return strings.HasPrefix(strings.ToUpper(v), "SEAWALL_") })
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	cmd.WaitDelay = stopTimeout

	started := make(chan error)
	go func() {
		// Pdeathsig fires when the parent thread ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // Err reports the status.
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	if err := p.await(ctx, ready); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

func (p *Process) await(ctx context.Context, ready func(context.Context) error) error {
	for deadline := time.Now().Add(startTimeout); ; {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s is not ready after %v: %w\n%s", p.cmd, startTimeout, err, &p.output)
		}
		select {
		case <-p.exited:
			return p.Err()
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// OnExit calls report with Err when the process has ended.
func (p *Process) OnExit(report func(error)) {
	go func() {
		<-p.exited
		report(p.Err())
	}()
}

// Err is nil while the process runs; afterwards it gives its status and last output.
func (p *Process) Err() error {
	select {
	case <-p.exited:
		return fmt.Errorf("%s ended (%v)\n%s", p.cmd, p.cmd.ProcessState, &p.output)
	default:
		return nil
	}
}

// Stop ends the process and its workers, by force if asking is not enough.
func (p *Process) Stop() {
	if p.Err() != nil {
		return
	}
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		<-p.exited
	}
}

// Signal sends sig to the process itself.
func (p *Process) Signal(sig syscall.Signal) error { return p.cmd.Process.Signal(sig) }

// SignalHeir sends sig to pid, but only if that is the process or one that it has started.
func (p *Process) SignalHeir(pid int, sig syscall.Signal) error {
	if leader, err := syscall.Getpgid(pid); pid <= 0 || err != nil || leader != p.cmd.Process.Pid {
		return fmt.Errorf("process %d does not descend from %s", pid, p.cmd.Path)
	}
	return syscall.Kill(pid, sig)
}

// StopHeirs is Stop for a process that may have started others to take its place.
func (p *Process) StopHeirs() {
	pids, _ := p.group() // its error is that the first has ended
	for _, pid := range pids {
		_ = p.SignalHeir(pid, syscall.SIGKILL)
	}
	p.Stop()
}

// tail keeps the last tailSize bytes written to it and drops the older ones.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b...)
	t.text = slices.Delete(t.text, 0, max(0, len(t.text)-tailSize))
	return len(b), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(string(t.text))
}
