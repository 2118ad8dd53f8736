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

// Notifier sends to one socket. A failure is logged, since the site is better served than stopped for it.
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
	conn, err := net.Dial("unixgram", n.Socket)
	if err == nil {
		defer conn.Close()
		if err = conn.SetDeadline(time.Now().Add(time.Second)); err == nil {
			_, err = conn.Write([]byte(message))
		}
	}
	if err != nil {
		n.Log.Warn("systemd cannot be told of the state (NOTIFY_SOCKET)", "error", err)
	}
}
