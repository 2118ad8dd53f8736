package child

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// CPU is the user and system time spent so far by all threads of the process
// and of its workers.
func (p *Process) CPU() (time.Duration, error) {
	pids, err := p.group()
	if err != nil {
		return 0, err
	}
	var total time.Duration
	for _, pid := range pids {
		// What clock_getcpuclockid(3) returns: the scheduler's count in
		// nanoseconds, where /proc/PID/stat has steps of 10 ms.
		const schedulerClock = 2
		var spent unix.Timespec
		if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &spent); err != nil {
			return 0, fmt.Errorf("CPU time of process %d: %w", pid, err)
		}
		total += time.Duration(spent.Nano())
	}
	return total, nil
}

// KernelShare is the part of that time that was spent in the kernel, as the kernel's ticks have sampled it.
func (p *Process) KernelShare() (float64, error) {
	pids, err := p.group()
	var user, system uint
	for _, pid := range pids {
		process, openErr := procfs.NewProc(pid)
		stat, statErr := process.Stat()
		user, system, err = user+stat.UTime, system+stat.STime, cmp.Or(err, openErr, statErr)
	}
	return float64(system) / float64(user+system), err
}

// Memory is a reading in bytes.
type Memory struct {
	Total    int64 // proportional set size, in which a shared page counts once
	Private  int64 // the part of Total that is neither a file nor a shared table
	Resident int64 // resident set size
	Peak     int64 // the highest that Resident has been
}

// Memory sums over the process and its workers.
func (p *Process) Memory() (Memory, error) {
	pids, err := p.group()
	if err != nil {
		return Memory{}, err
	}
	return MemoryOf(pids...)
}

// MemoryOf sums over the given processes.
func MemoryOf(pids ...int) (Memory, error) {
	var m Memory
	for _, pid := range pids {
		rollup, rollupErr := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		for name, sum := range map[string]*int64{"Pss": &m.Total, "Pss_Anon": &m.Private, "VmRSS": &m.Resident, "VmHWM": &m.Peak} {
			size, ok := sizeField(string(rollup)+string(status), name)
			if !ok {
				return Memory{}, cmp.Or(rollupErr, statusErr, fmt.Errorf("/proc/%d has no %s line", pid, name))
			}
			*sum += size
		}
	}
	return m, nil
}

// sizeField finds a line such as "Pss:  12 kB" and returns it in bytes.
func sizeField(text, name string) (int64, bool) {
	for line := range strings.Lines(text) {
		if f := strings.Fields(line); len(f) == 3 && f[0] == name+":" && f[2] == "kB" {
			kib, err := strconv.ParseUint(f[1], 10, 48)
			return int64(kib) << 10, err == nil
		}
	}
	return 0, false
}

// Runs reports whether pid has yet to end. One that nobody has reaped has ended.
func Runs(pid int) bool {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && !strings.Contains(string(text), "\nState:\tZ")
}

func (p *Process) group() (pids []int, _ error) {
	all, err := procfs.AllProcs()
	for _, each := range all {
		if leader, err := unix.Getpgid(each.PID); err == nil && leader == p.cmd.Process.Pid {
			pids = append(pids, each.PID)
		}
	}
	return pids, cmp.Or(err, p.Err())
}
