package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"seawall/netedge/kernelban/netnstest"
)

func enterNamespace(t *testing.T) bool {
	if !netnstest.Enter(t) {
		return false
	}
	if _, err := new(nftables.Conn).ListTables(); err != nil {
		t.Skip("this kernel offers no nf_tables:", err)
	}
	return true
}

func TestBansInTheKernel(t *testing.T) {
	if !enterNamespace(t) {
		return
	}
	// The namespace is the test's own, so its ports are free.
	const addr = "127.0.0.1:8080"
	dir := t.TempDir()
	admin := []string{"--admin", "127.0.0.1:9901", "--state-dir", dir}
	p := spawn(t, binary, append([]string{"--nftables", "--listen", addr, "--upstream", says(t, "hello"), "--shm", dir + "/table", "--ban-time", "1h"}, admin...)...)
	p.await(`bans are mirrored into the kernel" table="inet seawall_8080_127_0_0_1`)
	operate := func(args ...string) {
		if status, out := finish(t, nil, append(args, admin...)...); status != 0 {
			t.Fatalf("%q: %s", args, out)
		}
	}
	// A refusal at accept comes after the handshake, so only a drop keeps that from ending.
	isDropped := func(v visitor) bool {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(string(v))}, Timeout: 300 * time.Millisecond}
		conn, err := dialer.Dial("tcp", addr)
		if err == nil {
			conn.Close()
		}
		return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
	}
	eventually(t, "an automatic ban in the kernel", func() bool {
		if isDropped(alice) {
			return true
		}
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(string(alice))}, Timeout: 300 * time.Millisecond}
		if conn, err := dialer.Dial("tcp", addr); err == nil {
			_ = conn.SetDeadline(time.Now().Add(300 * time.Millisecond))
			fmt.Fprint(conn, "not a request\r\n\r\n")
			_, _ = conn.Read(make([]byte, 1))
			conn.Close()
		}
		return false
	})
	bob.get(addr).want(t, http.StatusOK)
	operate("ban", "127.0.2.0/24")
	eventually(t, "a manual ban in the kernel", func() bool { return isDropped(bob) })
	operate("unban", string(alice))
	alice.get(addr).want(t, http.StatusOK)

	p.stop()
	if tables := must(new(nftables.Conn).ListTables()); len(tables) > 0 {
		t.Errorf("the table %s is left", tables[0].Name)
	}
}

func TestKernelBansNeedTheCapability(t *testing.T) {
	if !enterNamespace(t) {
		return
	}
	// The bounding set is a thread's, and a child inherits it. The thread ends with the test.
	runtime.LockOSThread()
	if err := unix.Prctl(syscall.PR_CAPBSET_DROP, unix.CAP_NET_ADMIN, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	status, out := finish(t, nil, "--nftables", "--listen", "127.0.0.1:0", "--upstream", "127.0.0.1:4000")
	wantParts(t, out, "seawall: --nftables: ", "CAP_NET_ADMIN")
	if status != 1 {
		t.Errorf("exit status %d, want 1", status)
	}
}
