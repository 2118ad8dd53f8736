package drill

import (
	"context"
	"encoding/csv"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// outsideAttacks are played by slowhttptest, from one address, as a check on our own attackers.
func outsideAttacks() []Attack {
	slow := func(name, path, args string) Attack {
		return Attack{Name: "slowhttptest, " + name, connections: 6000, addresses: 1, tool: &tool{path, strings.Fields(args)}}
	}
	return []Attack{
		slow("headers", PagePath, "-H -i 2"),
		slow("body", uploadPath, fmt.Sprint("-B -i 2 -s ", MaxBody/4)),
		slow("read", downloadPath, "-X -w 512 -y 1024 -n 1 -z 16"),
	}
}

// tool is how to call slowhttptest.
type tool struct {
	path string
	args []string
}

// playTool starts it again if it gives up, which it does once all its connections have been closed.
func (r *run) playTool(ctx context.Context, t *tool) error {
	dir, err := os.MkdirTemp("", "slowhttptest-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	report := filepath.Join(dir, "report")
	for wait := time.Until(r.start); sleep(ctx, wait); wait = reconnectAfter {
		cmd := exec.CommandContext(ctx, "slowhttptest", append([]string{
			"-u", "http://" + r.site.port.Addr().String() + t.path, "-c", strconv.Itoa(r.plan.Attack.connections), "-r", "2000",
			"-l", strconv.Itoa(int((r.plan.Duration + 2*Patience).Seconds())), "-v", "0", "-g", "-o", report,
		}, t.args...)...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		// An interrupt has it write its report.
		cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 5*time.Second
		if out, err := cmd.CombinedOutput(); err != nil && ctx.Err() == nil {
			return fmt.Errorf("slowhttptest: %w\n%.2000s", err, out)
		}
		r.score.addReport(report + ".csv")
	}
	return nil
}

// addReport reads rows of: the second, and the connections that are closed, pending and open.
// Without a report the attack has opened no connection, which fails the drill.
func (s *scoreboard) addReport(path string) {
	text, _ := os.ReadFile(path)
	_ = os.Remove(path)
	rows, _ := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	s.mu.Lock()
	defer s.mu.Unlock()
	opened := 0
	for _, row := range rows {
		if len(row) > 3 {
			closed, _ := strconv.Atoi(row[1]) // the heading counts as 0
			open, _ := strconv.Atoi(row[3])
			opened, s.result.Load.PeakOpen = max(opened, closed+open), max(s.result.Load.PeakOpen, open)
		}
	}
	s.result.Load.Opened += opened
}
