// Package systemd tells the service manager how the process is doing, as sd_notify(3) describes.
// Without NOTIFY_SOCKET it does nothing.
package systemd

import (
	"fmt"
	"log/slog"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// Notifier sends to one socket. A failure is only logged, since it is no reason to stop serving.
type Notifier struct {
	// Socket is the value of NOTIFY_SOCKET.
	Socket string
	Log    *slog.Logger
}

// Ready says that a start or a reload is over, and that the service is now the process pid.
func (n Notifier) Ready(pid int) { n.send(fmt.Sprintf("MAINPID=%d\nREADY=1\n", pid)) }

// Reloading says that a reload has begun. Ready must follow, whatever its outcome.
func (n Notifier) Reloading() {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every kernel has this clock
	n.send(fmt.Sprintf("RELOADING=1\nMONOTONIC_USEC=%d\n", now.Nano()/1000))
}

// Stopping says that the service is on its way down.
func (n Notifier) Stopping() { n.send("STOPPING=1\n") }

func (n Notifier) send(message string) {
	if n.Socket == "" {
		return
	}
	if err := n.write(message); err != nil {
		n.Log.Warn("systemd cannot be told of the state (NOTIFY_SOCKET)", "error", err)
	}
}

func (n Notifier) write(message string) error {
	conn, err := net.Dial("unixgram", n.Socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second)) // fails only on a closed socket
	_, err = conn.Write([]byte(message))
	return err
}
