package load

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"seawall/bench/internal/loopback"
	"seawall/bench/internal/stats"
)

// Opening is the time that h2load gets to open its connections, if it keeps to a rate.
const Opening = 200 * time.Millisecond

// H2load is the Tool that runs h2load: for HTTP/2, and for a fixed rate, which wrk lacks.
func H2load(ctx context.Context, to *loopback.Port, work Work, d time.Duration, dir string) (Report, error) {
	log := filepath.Join(dir, "h2load.log")
	defer os.Remove(log) // it would be appended to
	args := []string{"-c", strconv.Itoa(work.Connections), "-m", strconv.Itoa(max(1, work.Streams)),
		"-D", fmt.Sprintf("%ds", d/time.Second), "--log-file", log}
	if work.Streams == 0 {
		args = append(args, "--h1")
	}
	if work.GRPC {
		message := filepath.Join(dir, "message")
		if err := os.WriteFile(message, make([]byte, 5), 0o600); err != nil {
			return Report{}, err
		}
		args = append(args, "-d", message, "-H", "content-type: application/grpc", "-H", "te: trailers")
	}
	if work.Rate > 0 {
		// The warm-up keeps the opening of connections out of the latencies.
		args = append(args, "--rps", fmt.Sprintf("%.2f", work.Rate/float64(work.Connections)), "--warm-up-time", fmt.Sprintf("%dms", (Opening+work.WarmUp).Milliseconds()))
	}
	command := slices.Concat(work.Prefix, []string{"h2load"}, args, []string{url(to, work)})
	return run(ctx, d, func(summary string) (Report, error) {
		if !strings.Contains(summary, " 0 errored, 0 timeout") {
			return Report{}, errSockets
		}
		if work.Streams > 0 && !strings.Contains(summary, "Application protocol: h2") {
			return Report{}, errors.New("the server did not choose HTTP/2")
		}
		text, err := os.ReadFile(log)
		if err != nil {
			return Report{}, err
		}
		return parseH2loadLog(string(text), d)
	}, command[0], command[1:])
}

// parseH2loadLog reads a line for each request: its start, its status and its microseconds.
func parseH2loadLog(text string, d time.Duration) (Report, error) {
	var r Report
	var latencies []time.Duration
	for line := range strings.Lines(text) {
		var start, status, microseconds int64
		if _, err := fmt.Sscan(line, &start, &status, &microseconds); err != nil {
			return Report{}, fmt.Errorf("line %d of the log: %w", r.Requests+1, err)
		}
		r.Requests++
		if status < http.StatusOK || status >= http.StatusBadRequest {
			r.Refused++
		}
		latencies = append(latencies, time.Duration(microseconds)*time.Microsecond)
	}
	r.PerSecond, r.P99 = float64(r.Requests)/d.Seconds(), time.Duration(stats.Quantile(latencies, 0.99))
	return r, r.check()
}
