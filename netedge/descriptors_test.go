package netedge

import (
	"syscall"
	"testing"

	"seawall/netedge/internal/socket"
)

// useUpDescriptors leaves the process none until the test ends.
func useUpDescriptors(t *testing.T) {
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: min(limit.Cur, 4096), Max: limit.Max}))
	var taken []int
	for fd, err := syscall.Dup(2); err == nil; fd, err = syscall.Dup(2) {
		taken = append(taken, fd)
	}
	t.Cleanup(func() {
		socket.CloseAll(taken)
		must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	})
}

func TestPooledConnectionsGiveUpTheirDescriptorsBeforeIdleClients(t *testing.T) {
	server, _ := openPort(t)
	r := newRig(t, Options{Loops: 1}, Rules{})
	idle, _ := r.connectTo(server.String())
	idle.reaches("any", server)
	busy := r.dial("127.0.0.3", "")
	useUpDescriptors(t)
	for range 3 {
		busy.reaches("new", server)
	}
	idle.reaches("any", server)
}
