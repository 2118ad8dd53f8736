package main

import (
	"fmt"
	"net"
	"path/filepath"
	"time"

	"seawall/configs"
	"seawall/l7/admin"
)

// reloadQueueTimeout is how long a reload that the admin port asks for waits for its turn.
const reloadQueueTimeout = 10 * time.Second

type adminPort struct {
	*admin.Server
	socket *net.TCPListener
}

// openAdmin comes after the public ports, which have the first claim on an address.
func (n *node) openAdmin(config *configs.Config) error {
	want := config.Admin
	if want.Addr == "" {
		return nil
	}
	socket, err := n.listenAdmin(want.Addr)
	if err != nil && !want.IsDefault {
		return failed(fmt.Errorf("%w (--admin)", err))
	} else if err != nil {
		n.log.Lifecycle.Warn("going on without an admin port; give it another address with --admin, or off", "error", err)
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.admin = &adminPort{socket: socket.(*net.TCPListener)}
	details := []any{"addr", socket.Addr()}
	if want.Token == nil {
		n.ownToken()
		details = append(details, "token_file", filepath.Join(config.StateDir, tokenFile))
	}
	n.publish()
	n.admin.Server = admin.Serve(socket, admin.Options{
		Table: n.table, Edge: n.edge, Proxy: n.proxy, Sync: n.cluster, Changes: n.changes, Files: n.files,
		State: n.state.Load, Reload: n.askReload, Version: version(), Log: n.log.Changes,
	})
	n.log.Lifecycle.Info("admin port open", details...)
	return nil
}

func (n *node) listenAdmin(addr string) (net.Listener, error) {
	if inherited, found := n.inherited.Take(adminPortName + addr); found {
		defer inherited.Close()
		return net.FileListener(inherited.Files[0])
	}
	return net.Listen("tcp", addr)
}

func (n *node) askReload() error {
	outcome := make(chan error, 1)
	if n.state.Load().Draining {
		return admin.ErrBusy
	}
	select {
	case n.reloads <- outcome:
		return <-outcome
	case <-time.After(reloadQueueTimeout):
		return admin.ErrBusy
	}
}
