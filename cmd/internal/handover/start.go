package handover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

const (
	variable      = "SEAWALL_HANDOVER"
	version       = 1
	answerFD      = 3
	readyAnswer   = "ready"
	failedAnswer  = "failed: "
	longestAnswer = 4096
)

// Offer is what a successor is given.
type Offer struct {
	Ports []Port
	// SharedTable says that the counts are in a file, which the successor must not start without.
	SharedTable bool
}

// Port is the sockets of one listener. Several may have one name.
type Port struct {
	Name  string
	Files []*os.File
}

// Close closes this process's copies of the sockets.
func (o *Offer) Close() {
	for _, port := range o.Ports {
		port.Close()
	}
	o.Ports = nil
}

// Close closes this process's copies of the sockets.
func (p Port) Close() {
	for _, file := range p.Files {
		file.Close()
	}
}

// manifest is the variable's value, in JSON.
type manifest struct {
	Version int `json:"version"`
	// Ports has a list of descriptors for each name.
	Ports       []listedPort `json:"ports"`
	SharedTable bool         `json:"shared_table"`
}

type listedPort struct {
	Name string `json:"name"`
	FDs  []int  `json:"fds"`
}

// OwnPath is the path that this process was started by. Its links stay unresolved, since a release may repoint them.
// Call it at the start, before the file can have been replaced.
func OwnPath() (string, error) {
	resolved, err := os.Executable()
	if err != nil {
		return "", err
	}
	if typed, err := exec.LookPath(os.Args[0]); err == nil && isSameFile(typed, resolved) {
		return filepath.Abs(typed)
	}
	return resolved, nil
}

func isSameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// Start runs the program with the offer, and returns once it serves.
// If ctx ends first, the successor is killed. The caller still closes the offer.
func Start(ctx context.Context, program string, args []string, offer Offer) (Successor, error) {
	answers, answerer, err := os.Pipe()
	if err != nil {
		return Successor{}, err
	}
	defer answers.Close()
	successor, err := spawn(program, args, offer, answerer)
	answerer.Close()
	if err != nil {
		return Successor{}, fmt.Errorf("starting %s: %w", program, err)
	}
	stopWatching := context.AfterFunc(ctx, func() { answers.Close() })
	defer stopWatching()
	answer, _ := io.ReadAll(io.LimitReader(answers, longestAnswer)) // an error leaves it short of ready
	if string(answer) == readyAnswer {
		ended := make(chan error, 1)
		go func() { ended <- awaitEnd(successor.Pid) }()
		return Successor{successor.Pid, ended}, nil
	}
	exited := make(chan *os.ProcessState, 1)
	go func() {
		state, _ := successor.Wait() // it is our child, and nobody else waits for it
		exited <- state
	}()
	if len(answer) > len(failedAnswer) {
		// It ends by itself, once it has finished any request that it took.
		return Successor{}, errors.New(string(answer[len(failedAnswer):]))
	}
	select {
	case state := <-exited:
		return Successor{}, fmt.Errorf("%s ended before it served: %v", program, state)
	case <-ctx.Done():
		_ = successor.Kill() // it may just have ended
		return Successor{}, fmt.Errorf("%s was killed before it served: %w", program, context.Cause(ctx))
	}
}

// spawn avoids os/exec, whose File.Fd may make a socket blocking for this process too.
func spawn(program string, args []string, offer Offer, answerer *os.File) (*os.Process, error) {
	listed := manifest{Version: version, SharedTable: offer.SharedTable}
	fds := []uintptr{uintptr(syscall.Stdin), uintptr(syscall.Stdout), uintptr(syscall.Stderr), answerer.Fd()}
	for _, port := range offer.Ports {
		entry := listedPort{Name: port.Name}
		for _, file := range port.Files {
			entry.FDs = append(entry.FDs, len(fds))
			raw, err := file.SyscallConn()
			if err != nil {
				return nil, err
			}
			if err := raw.Control(func(fd uintptr) { fds = append(fds, fd) }); err != nil {
				return nil, err
			}
		}
		listed.Ports = append(listed.Ports, entry)
	}
	text, err := json.Marshal(listed)
	if err != nil {
		return nil, err
	}
	pid, err := syscall.ForkExec(program, append([]string{program}, args...),
		&syscall.ProcAttr{Env: append(os.Environ(), variable+"="+string(text)), Files: fds})
	if err != nil {
		return nil, err
	}
	return os.FindProcess(pid)
}
