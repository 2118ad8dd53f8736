// Package netnstest runs a test in a network namespace of its own, so that it never meets the host's firewall.
// It is for Seawall's own tests, not for outside use, and may change.
package netnstest

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const parentVariable = "NETNSTEST_PARENT"

// Enter runs the calling top-level test again in a new namespace, and returns true there, with loopback
// up. The caller returns at once if it is false.
func Enter(t *testing.T) bool {
	t.Helper()
	own, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		t.Skip("no network namespaces:", err)
	}
	if parent := os.Getenv(parentVariable); parent != "" {
		// Nothing is configured in a new namespace, so a variable set by mistake cannot pass for one.
		if parent == own || !raiseLoopback(t) {
			t.Fatalf("%s is set, but this namespace is not a new one", parentVariable)
		}
		return true
	}
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.timeout=2m", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$")
	cmd.Env = append(os.Environ(), parentVariable+"="+own)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if attr := cmd.SysProcAttr; os.Geteuid() != 0 {
		attr.Cloneflags |= syscall.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	out, err := cmd.CombinedOutput()
	switch {
	case err != nil && !errors.As(err, new(*exec.ExitError)):
		t.Skip("this user may not make a network namespace:", err)
	case err == nil && strings.Contains(string(out), "--- SKIP: "+t.Name()+" "):
		t.Skipf("in the namespace:\n%s", out)
	case err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" "):
		t.Fatalf("in the namespace: %v\n%s", err, out)
	}
	return false
}

// raiseLoopback reports whether it was down.
func raiseLoopback(t *testing.T) bool {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil || unix.IoctlIfreq(fd, unix.SIOCGIFFLAGS, request) != nil || request.Uint16()&unix.IFF_UP != 0 {
		return false
	}
	request.SetUint16(request.Uint16() | unix.IFF_UP)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request); err != nil {
		t.Skip("loopback cannot be raised in the namespace:", err)
	}
	return true
}
