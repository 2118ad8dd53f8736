package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"seawall/cmd/internal/handover"
)

// A port is handed over under its kind and its address as configured, and so is the counter table, whose file may have lost its name.
const (
	publicPortName = "listen "
	adminPortName  = "admin "
	tableName      = "table "
)

// startTimeout is how long a successor may take to serve.
const startTimeout = time.Minute

// upgrade starts the program and hands it the ports. If that works, this process is left only to drain.
func (n *node) upgrade(program string) (successor handover.Successor, ok bool) {
	n.log.Lifecycle.Info("upgrading", "binary", program)
	n.saveLearned()
	successor, err := n.startSuccessor(program)
	if err != nil {
		n.log.Lifecycle.Error("upgrade failed; this process goes on", "error", err)
		return successor, false
	}
	n.systemd.Ready(successor.PID)
	if !n.tableIsShared {
		n.log.Lifecycle.Warn("counts and automatic bans were in private memory, so the new process starts without them; name a file with --shm")
	}
	n.log.Lifecycle.Info("upgraded", "pid", successor.PID)
	return successor, true
}

// drainBeside drains, and fails if the successor dies meanwhile. systemd learns of that only once this process is gone,
// and until then nobody serves, so under systemd the drain is cut short.
func (n *node) drainBeside(successor handover.Successor, stop <-chan os.Signal) error {
	drain, cutShort := context.WithCancel(context.Background())
	defer cutShort()
	died := make(chan error, 1)
	go func() {
		err := <-successor.Ended
		if err == nil {
			return
		}
		died <- failed(fmt.Errorf("the new process %d died while this one drained: %w", successor.PID, err))
		if n.systemd.Socket != "" {
			cutShort()
		}
	}()
	n.finish(drain, stop, false)
	select {
	case err := <-died:
		return err
	default:
		return nil
	}
}

func (n *node) startSuccessor(program string) (handover.Successor, error) {
	if os.Getpid() == 1 {
		return handover.Successor{}, errors.New("this is process 1, whose exit would end the container and the successor; replace the container")
	}
	offer, err := n.offer()
	defer offer.Close() //nolint:staticcheck // an offer that failed halfway holds descriptors too
	if err != nil {
		return handover.Successor{}, err
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), startTimeout, fmt.Errorf("it took more than %v", startTimeout))
	defer cancel()
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	return handover.Start(ctx, program, os.Args[1:], offer)
}

func (n *node) offer() (handover.Offer, error) {
	offer := handover.Offer{SharedTable: n.tableIsShared}
	if file := n.table.Share(); file != nil {
		offer.Ports = append(offer.Ports, handover.Port{Name: tableName + n.started.Table.Path, Files: []*os.File{file}})
	}
	for _, p := range n.ports {
		files, err := p.socket.Files()
		if err != nil {
			return offer, err
		}
		offer.Ports = append(offer.Ports, handover.Port{Name: publicPortName + p.Addr, Files: files})
	}
	if n.admin != nil {
		file, err := n.admin.socket.File()
		if err != nil {
			return offer, err
		}
		offer.Ports = append(offer.Ports, handover.Port{Name: adminPortName + n.started.Admin.Addr, Files: []*os.File{file}})
	}
	return offer, nil
}

// passOn gives the successor the signals that came while it started, which were meant for the service.
func passOn(successor int, pending ...chan os.Signal) {
	for _, signals := range pending {
		select {
		case s := <-signals:
			_ = syscall.Kill(successor, s.(syscall.Signal)) // if it is gone, there is nobody to tell
		default:
		}
	}
}
