package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// claimMachine moves this process, and so the load and the origins, to one
// core, keeps another for the proxies, and prints what it runs on.
func (l *lab) claimMachine() error {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	for core := 0; len(l.cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			l.cores = append(l.cores, core)
		}
	}
	if len(l.cores) < 2 {
		return errors.New("two cores are needed: one for the proxy, one for the load and the origin")
	}
	if err := l.separateCores(); err != nil {
		return err
	}
	// Go raises its own open-file limit, but hands children the old one unless it is set again.
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	files.Cur = files.Max
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return fmt.Errorf("raise the open-file limit: %w", err)
	}

	if os.Getenv(inNamespace) != "" {
		return nil
	}
	t := newTable(l.out, "Machine", "", "Part", "Version")
	t.row("CPU", fmt.Sprintf("%s, %s, %d cores; proxy on core %d, load and origin on core %d",
		procField("/proc/cpuinfo", "model name"), runtime.GOARCH, len(l.cores), l.cores[len(l.cores)-1], l.cores[0]))
	t.row("Memory", procField("/proc/meminfo", "MemTotal"))
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return err
	}
	t.row("Linux", fmt.Sprintf("%s, %s open files", unix.ByteSliceToString(system.Release[:]), count(files.Max)))
	t.row("Go", runtime.Version())
	for _, c := range l.contenders {
		t.row(c.Name, c.Version())
	}
	// wrk exits 1 after its version; hey has no way to print one.
	if out, _ := exec.Command("wrk", "-v").Output(); len(out) > 0 {
		version, _, _ := strings.Cut(string(out), " [")
		t.row("wrk", version)
	}
	return nil
}

// separateCores takes the first and the last, which under the usual numberings are not two threads of one core.
func (l *lab) separateCores() error {
	l.onProxyCore = []string{"taskset", "-c", strconv.Itoa(l.cores[len(l.cores)-1])}
	return pinThreads(l.cores[:1])
}

// onAllCores lets work, and whatever it starts, run on any core.
func (l *lab) onAllCores(work func() error) error {
	if len(l.cores) == 0 { // the machine was not claimed
		return work()
	}
	l.onProxyCore = nil
	if err := pinThreads(l.cores); err != nil {
		return err
	}
	err := work()
	return errors.Join(err, l.separateCores())
}

// pinThreads goes round twice, to catch a thread that was born during the first pass.
func pinThreads(cores []int) error {
	runtime.GOMAXPROCS(len(cores))
	var only unix.CPUSet
	for _, core := range cores {
		only.Set(core)
	}
	for range 2 {
		threads, err := procfs.AllThreads(os.Getpid())
		if err != nil {
			return err
		}
		for _, thread := range threads {
			if err := unix.SchedSetaffinity(thread.PID, &only); err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("move to cores %d: %w", cores, err)
			}
		}
	}
	return nil
}

func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return "unknown"
}
