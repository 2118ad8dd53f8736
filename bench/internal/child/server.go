package child

import (
	"context"
	"net/netip"
	"os/exec"

	"seawall/bench/internal/loopback"
)

// Front prepares a proxy that listens on listen and forwards to origin.
type Front = func(listen, origin netip.AddrPort) (*exec.Cmd, error)

// Server is a process that listens on a reserved port.
type Server struct {
	*Process
	Port *loopback.Port
}

// Serve starts front on a new port, and returns once ready has succeeded there.
func Serve(ctx context.Context, front Front, origin netip.AddrPort, ready func(context.Context, *loopback.Port) error) (Server, error) {
	port, err := loopback.Reserve()
	if err != nil {
		return Server{}, err
	}
	cmd, err := front(port.Addr(), origin)
	if err != nil {
		_ = port.Close()
		return Server{}, err
	}
	process, err := Start(ctx, cmd, func(ctx context.Context) error { return ready(ctx, port) })
	if err != nil {
		_ = port.Close()
		return Server{}, err
	}
	return Server{process, port}, nil
}

// Close stops the process, and gives its port up.
func (s Server) Close() {
	s.Stop()
	_ = s.Port.Close()
}
