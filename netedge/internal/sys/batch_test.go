package sys

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"
)

func TestABatchGivesEachCallItsOwnResultAndNeverWaits(t *testing.T) {
	for _, ring := range []bool{false, true} {
		t.Run(fmt.Sprint("ring=", ring), func(t *testing.T) {
			var b Batch
			defer b.Close()
			if ring && b.UseRing() != nil {
				t.Skip("io_uring is not available")
			}
			pair := func() (near, far int32) {
				fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { Close(fds[0]); Close(fds[1]) })
				return int32(fds[0]), int32(fds[1])
			}
			near, far := pair()
			shut, _ := pair()
			full, _ := pair()
			_ = unix.Shutdown(int(shut), unix.SHUT_RDWR)
			for errno := unix.Errno(0); errno == 0; {
				_, errno = Send(int(full), make([]byte, 1<<16))
			}
			// Often enough to go round both of the ring's arrays.
			for round := range BatchSize {
				text, got := fmt.Appendf(nil, "%3d", round), make([]byte, 8)
				b.Recv(far, got)
				b.Send(near, text)
				b.Send(shut, text)
				b.Send(full, text)
				b.Recv(far, got)
				b.Run()
				for i, want := range []unix.Errno{unix.EAGAIN, 0, unix.EPIPE, unix.EAGAIN, 0} {
					if n, errno := b.Result(i); errno != want || errno == 0 && (n != 3 || string(got[:n]) != string(text)) {
						t.Fatalf("round %d, call %d: %d bytes, %q, error %d", round, i, n, got, errno)
					}
				}
			}
		})
	}
}
