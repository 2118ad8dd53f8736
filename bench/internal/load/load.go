package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"seawall/bench/internal/loopback"
)

// Work is what the connections ask for, each as fast as it is answered.
type Work struct {
	Path        string
	Connections int
	Reconnect   bool   // a new connection for each request
	BodySize    int    // if set, requests are POSTs
	Field       string // one more for each head, as "Name: value"
	// Clients, if set, has wrk name so many addresses in turn in X-Forwarded-For.
	Clients int
	// Fleet has wrk name a new one each time instead.
	Fleet  bool
	Secure bool
	// Resume and PostQuantum are for the tools that make a handshake for each request.
	Resume, PostQuantum bool
	// GRPC has h2load make unary calls, with an empty message.
	GRPC bool
	// Streams, if set, has h2load speak HTTP/2, with so many requests at once on each connection.
	Streams int
	// Rate, if set, holds h2load to so many requests a second in all.
	Rate float64
	// WarmUp is how long such a run goes on before it is timed, beyond the opening of its connections.
	WarmUp time.Duration
	// Prefix, if set, is a command that runs h2load.
	Prefix []string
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
	args, err := wrkArgs(to, work, d, dir)
	if err != nil {
		return Report{}, err
	}
	return run(ctx, d, parseWrk, "wrk", args)
}

// WrkWhile runs wrk for as long as during takes, which must be less than longest.
// Requests that a socket error cost are counted in lost, and are no error.
func WrkWhile(ctx context.Context, to *loopback.Port, work Work, longest time.Duration, dir string, during func() error) (r Report, lost int, err error) {
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	var wrk player
	if err := wrk.start(ctx, to, work, longest, dir); err != nil {
		return Report{}, 0, err
	}
	if err := errors.Join(during(), wrk.interrupt()); err != nil {
		return Report{}, 0, err
	}
	r, lost, err = parseLossyWrk(wrk.out.String())
	return r, lost, withOutput("wrk", err, wrk.out.String())
}

// clientsScript makes its requests beforehand, so that wrk stays cheap. The addresses are never dialled.
const clientsScript = `local requests, last = {}, 0
function init()
  for i = 1, %d do
    wrk.headers['X-Forwarded-For'] = string.format('10.%%d.%%d.%%d', math.floor(i / 65536), math.floor(i / 256) %% 256, i %% 256)
    requests[i] = wrk.format()
  end
end
function request()
  last = last %% #requests + 1
  return requests[last]
end
`

// fleetScript begins where it is told, so that no two runs meet. Each address is in a /64 of its own.
const fleetScript = `local last, before, after = 0
function init()
  wrk.headers['X-Forwarded-For'] = '?'
  before, after = wrk.format():match('^(.*X%%-Forwarded%%-For: )%%?(.*)$')
end
function request()
  last = last + 1
  return string.format('%%s3fff:%x:%%x:%%x::1%%s', before, last %% 65536, math.floor(last / 65536), after)
end
`

// fleets counts the runs of fleetScript.
var fleets atomic.Uint32

func wrkArgs(to *loopback.Port, work Work, d time.Duration, dir string) ([]string, error) {
	args := []string{"-t1", "-c", strconv.Itoa(work.Connections), "-d", fmt.Sprintf("%ds", d/time.Second), "--latency", "--timeout", "10s"}
	if work.Reconnect {
		args = append(args, "-H", "Connection: close")
	}
	if work.Field != "" {
		args = append(args, "-H", work.Field)
	}
	var script []byte
	if work.BodySize > 0 {
		script = fmt.Appendf(script, "wrk.method = 'POST'\nwrk.body = string.rep('x', %d)\n", work.BodySize)
	}
	if work.Clients > 0 {
		script = fmt.Appendf(script, clientsScript, work.Clients)
	}
	if work.Fleet {
		script = fmt.Appendf(script, fleetScript, fleets.Add(1)%(1<<12))
	}
	if script != nil {
		path := filepath.Join(dir, "work.lua")
		if err := os.WriteFile(path, script, 0o600); err != nil {
			return nil, err
		}
		args = append(args, "-s", path)
	}
	return append(args, url(to, work)), nil
}

// Hey is the Tool that runs hey. It makes only plain GETs on kept connections.
func Hey(ctx context.Context, to *loopback.Port, work Work, d time.Duration, _ string) (Report, error) {
	args := []string{"-c", strconv.Itoa(work.Connections), "-z", d.String(), "-t", "10", "-disable-compression", "-disable-redirects"}
	return run(ctx, d, parseHey, "hey", append(args, url(to, work)))
}

func url(to *loopback.Port, work Work) string {
	if work.Secure {
		return "https://" + to.Addr().String() + work.Path
	}
	return "http://" + to.Addr().String() + work.Path
}

func command(ctx context.Context, program string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func run(ctx context.Context, d time.Duration, parse func(string) (Report, error), program string, args []string) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, d+30*time.Second)
	defer cancel()
	out, err := command(ctx, program, args).CombinedOutput()
	report, parseErr := parse(string(out))
	return report, withOutput(program, cmp.Or(err, parseErr), string(out))
}

func withOutput(program string, err error, output string) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w\n%.2000s", program, err, output)
}
