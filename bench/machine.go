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

	"golang.org/x/sys/unix"
)

// claimMachine moves this process, and so the load and the origins, to one
// core, keeps another for the proxies, and prints what it runs on.
func (l *lab) claimMachine() error {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	var cores []int
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	if len(cores) < 2 {
		return errors.New("two cores are needed: one for the proxy, one for the load and the origin")
	}
	// Under the usual numberings, the first and the last are not two threads of one core.
	loadCore, proxyCore := cores[0], cores[len(cores)-1]
	l.onProxyCore = []string{"taskset", "-c", strconv.Itoa(proxyCore)}
	runtime.GOMAXPROCS(1)
	if err := pinThreads(loadCore); err != nil {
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

	t := newTable(l.out, "Machine", "", "Part", "Version")
	t.row("CPU", fmt.Sprintf("%s, %s, %d cores; proxy on core %d, load and origin on core %d",
		procField("/proc/cpuinfo", "model name"), runtime.GOARCH, len(cores), proxyCore, loadCore))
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

// pinThreads goes round twice, to catch a thread that was born during the first pass.
func pinThreads(core int) error {
	var only unix.CPUSet
	only.Set(core)
	for range 2 {
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return err
		}
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			if err := unix.SchedSetaffinity(id, &only); err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("move to core %d: %w", core, err)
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
