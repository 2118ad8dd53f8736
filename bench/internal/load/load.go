package load

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"seawall/bench/internal/loopback"
)

// Work is what the connections ask for, each as fast as it is answered.
type Work struct {
	Path        string
	Connections int
	Reconnect   bool // a new connection for each request
	BodySize    int  // if set, requests are POSTs
}

// Report is one run.
type Report struct {
	Requests  int
	Refused   int // those of them answered with a status of 400 or more
	PerSecond float64
	P99       time.Duration
}

// Tool runs work for d, a whole number of seconds. It may write files to dir.
type Tool func(ctx context.Context, to *loopback.Port, work Work, d time.Duration, dir string) (Report, error)

// Wrk is the Tool that runs wrk.
func Wrk(ctx context.Context, to *loopback.Port, work Work, d time.Duration, dir string) (Report, error) {
	args := []string{"-t1", "-c", strconv.Itoa(work.Connections), "-d", fmt.Sprintf("%ds", d/time.Second), "--latency", "--timeout", "10s"}
	if work.Reconnect {
		args = append(args, "-H", "Connection: close")
	}
	if work.BodySize > 0 {
		script := filepath.Join(dir, "post.lua")
		text := fmt.Appendf(nil, "wrk.method = 'POST'\nwrk.body = string.rep('x', %d)\n", work.BodySize)
		if err := os.WriteFile(script, text, 0o600); err != nil {
			return Report{}, err
		}
		args = append(args, "-s", script)
	}
	return run(ctx, d, parseWrk, "wrk", append(args, url(to, work)))
}

// Hey is the Tool that runs hey.
func Hey(ctx context.Context, to *loopback.Port, work Work, d time.Duration, dir string) (Report, error) {
	args := []string{"-c", strconv.Itoa(work.Connections), "-z", d.String(), "-t", "10", "-disable-compression", "-disable-redirects"}
	if work.Reconnect {
		args = append(args, "-disable-keepalive")
	}
	if work.BodySize > 0 {
		body := filepath.Join(dir, "post.body")
		if err := os.WriteFile(body, make([]byte, work.BodySize), 0o600); err != nil {
			return Report{}, err
		}
		args = append(args, "-m", "POST", "-D", body)
	}
	return run(ctx, d, parseHey, "hey", append(args, url(to, work)))
}

func url(to *loopback.Port, work Work) string { return "http://" + to.Addr().String() + work.Path }

func run(ctx context.Context, d time.Duration, parse func(string) (Report, error), program string, args []string) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, d+30*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.CombinedOutput()
	var report Report
	if err == nil {
		report, err = parse(string(out))
	}
	if err != nil {
		return Report{}, fmt.Errorf("%s: %w\n%.2000s", program, err, out)
	}
	return report, nil
}
