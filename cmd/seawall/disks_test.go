package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// disk is a small file system in a mount namespace of its own.
type disk struct {
	t *testing.T
	// dir is its path for the proxy, and outside for the test.
	dir, outside string
	enter        []string
}

func mountDisk(t *testing.T, size string) *disk {
	dir := t.TempDir()
	mount := []string{"--user", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=$1 disk "$0" && echo mounted && exec sleep $2`, dir, size}
	if out, err := command(t.Context(), "unshare", append(mount, "0")...).CombinedOutput(); err != nil {
		t.Skipf("this user may not mount a small disk in a namespace of its own: %v: %s", err, out)
	}
	holder := spawn(t, "unshare", append(mount, "600")...)
	holder.await("mounted")
	pid := fmt.Sprint(holder.cmd.Process.Pid)
	return &disk{t, dir, "/proc/" + pid + "/root" + dir, []string{"--target", pid, "--user", "--mount", "--preserve-credentials"}}
}

// program runs seawall where it sees the disk.
func (d *disk) program() string {
	path := filepath.Join(d.t.TempDir(), "seawall")
	script := fmt.Sprintf("#!/bin/sh\nexec nsenter %s %s \"$@\"\n", strings.Join(d.enter, " "), binary)
	// Through a child, since a file that this process has open for writing while it forks cannot be run.
	if out, err := command(d.t.Context(), "sh", "-c", `printf %s "$1" >"$0" && chmod 700 "$0"`, path, script).CombinedOutput(); err != nil {
		d.t.Fatalf("%v: %s", err, out)
	}
	return path
}

func (d *disk) start(args ...string) (*process, operator) {
	d.t.Helper()
	const token = "a-token-of-this-test"
	args = append(args, "--admin-token-file", writeFile(d.t, filepath.Join(d.t.TempDir(), "token"), token), "--max-keys", "10000")
	p := spawn(d.t, d.program(), args...).listening()
	return p, operator{t: d.t, addr: p.awaitMatches(`admin port open" addr=(\S+)`, 1)[0][1], token: token}
}

func (d *disk) fill() (free func()) {
	path := d.outside + "/ballast"
	if err := os.WriteFile(path, make([]byte, 4<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("filling the disk: %v", err)
	}
	return func() { os.Remove(path) }
}

func (d *disk) remount(mode string) {
	if out, err := command(d.t.Context(), "nsenter", append(d.enter, "mount", "-o", "remount,bind,"+mode, d.dir)...).CombinedOutput(); err != nil {
		d.t.Fatalf("%v: %s", err, out)
	}
}

const paidPolicy = `
listen: 127.0.0.1:0
conn_rate: off
keys: {account: {header: X-Account}}
limits:
  paid: {credits: 2, by: account, initial: 6}
  exact: {credits: 2, by: account, initial: 6, on_redis_error: closed}
routes:
  - {path: /paid, limits: paid}
  - {path: /exact, limits: exact}
`

func paidFlags(t *testing.T, state string) []string {
	return []string{"--config", writeFile(t, filepath.Join(t.TempDir(), "policy.yaml"), paidPolicy), "--upstream", says(t, "hello"), "--state-dir", state}
}

func TestOnAFullDiskChangesAndCreditsActFromMemory(t *testing.T) {
	t.Parallel()
	d := mountDisk(t, "1m")
	flags := paidFlags(t, d.dir)
	free := d.fill()
	p, o := d.start(flags...)
	o.call("POST", "/api/bans", `{"ip":"127.0.1.1"}`).want(t, 200, "cannot be saved", "no space left")
	alice.get(p.addr).want(t, reset)
	o.call("DELETE", "/api/bans/127.0.1.1", "").want(t, 200)
	alice.get(p.addr).want(t, 200)
	o.call("POST", "/api/bans", `{"ip":"127.0.1.1"}`).want(t, 200)
	admits(t, 3, bob.at(p, "/paid", "X-Account", "acme")).want(t, 429, `"reason":"credits"`)
	bob.at(p, "/exact", "X-Account", "acme")().want(t, 503, `"reason":"ledger_down"`)
	o.call("POST", "/api/credits/paid/acme", `{"add":100}`).want(t, 503, "no space left")
	if !o.isWarned("live changes") || !o.isWarned("credits") {
		t.Errorf("the warnings are %q", o.status().Warnings)
	}

	free()
	eventually(t, "the end of the warnings", func() bool { return !o.isWarned("cannot be saved") })
	p.kill()
	p, o = d.start(flags...)
	alice.get(p.addr).want(t, reset)
	if balance := o.balance("acme"); balance != 0 {
		t.Errorf("the balance is %d", balance)
	}
	admits(t, 3, bob.at(p, "/exact", "X-Account", "acme")).want(t, 429)
}

func TestAReadOnlyStateFolderIsLoaded(t *testing.T) {
	t.Parallel()
	d := mountDisk(t, "1m")
	flags := paidFlags(t, d.dir)
	p, o := d.start(flags...)
	o.call("POST", "/api/bans", `{"ip":"127.0.1.1"}`).want(t, 200)
	bob.at(p, "/paid", "X-Account", "acme")().want(t, 200)
	p.stop()

	d.remount("ro")
	p, o = d.start(append(flags, "--access-log", d.dir+"/log", "--shm", d.dir+"/table", "--spool-dir", d.dir)...)
	alice.get(p.addr).want(t, reset)
	admits(t, 2, bob.at(p, "/paid", "X-Account", "acme")).want(t, 429)
	o.call("DELETE", "/api/bans/127.0.1.1", "").want(t, 200, "read-only")
	alice.get(p.addr).want(t, 200)
	p.await("access log cannot be written.*read-only")
	if !o.isWarned("private memory") || !o.isWarned("cannot spool") {
		t.Errorf("the warnings are %q", o.status().Warnings)
	}
}

func TestAReadOnlyTempFolderCostsOnlyLargeUploads(t *testing.T) {
	t.Parallel()
	d := mountDisk(t, "1m")
	d.remount("ro")
	download := strings.Repeat("x", 8<<20)
	p := spawn(t, "env", "TMPDIR="+d.dir, d.program(), "--listen", "127.0.0.1:0", "--upstream", says(t, download)).listening()
	wantParts(t, p.await("cannot spool"), "WARN", "read-only", "32 KiB", "--spool-dir", "--body stream")
	if got := alice.send(p.addr, "POST", "/", download[:30<<10]); got.body != download {
		t.Errorf("got %d bytes, with status %d", len(got.body), got.status)
	}
	alice.send(p.addr, "POST", "/", download[:512<<10]).want(t, 503)
	d.remount("rw")
	alice.send(p.addr, "POST", "/", download[:512<<10]).want(t, 200)
	if p.operator().isWarned("spool") {
		t.Error("the warning outlasts the fault")
	}
}

func TestASecretThatCouldNotBeSavedIsSavedLater(t *testing.T) {
	t.Parallel()
	d := mountDisk(t, "1m")
	free := d.fill()
	p, _ := d.start("--listen", "127.0.0.1:0", "--upstream", says(t, "hello"), "--state-dir", d.dir, "--shield")
	p.await("will not outlive a restart")
	free()
	p.stop()
	must(readSecret(d.outside, secretFile))
}

// damages are what crashes, full disks and bad copies leave of a file.
var damages = map[string]func([]byte) []byte{
	"emptied":      func([]byte) []byte { return nil },
	"zeroed":       func(b []byte) []byte { return make([]byte, len(b)) },
	"cut in half":  func(b []byte) []byte { return b[:len(b)/2] },
	"a zeroed end": func(b []byte) []byte { return append(b[:len(b)-9], make([]byte, 9)...) },
}

func TestEveryDamagedFileIsSetAsideWithAWarning(t *testing.T) {
	t.Parallel()
	files := []string{secretFile, tokenFile, "changes", "credits", historyFile, shieldFile}
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			state := t.TempDir()
			flags := append(paidFlags(t, state), "--shield", "--max-keys", "10000")
			p := spawn(t, binary, flags...).listening()
			p.operator().call("POST", "/api/bans", `{"ip":"127.0.1.1"}`).want(t, 200)
			bob.at(p, "/paid", "X-Account", "acme")().want(t, 200)
			p.stop()
			damaged := map[string][]byte{}
			for _, file := range files {
				path := filepath.Join(state, file)
				damaged[path] = damage(must(os.ReadFile(path)))
				writeFile(t, path, string(damaged[path]))
			}

			p = spawn(t, binary, flags...).listening()
			bob.get(p.addr).want(t, 200)
			for path, content := range damaged {
				aside, err := os.ReadFile(path + ".damaged")
				if err != nil || !bytes.Equal(aside, content) || !p.operator().isWarned(path+" is damaged") {
					t.Errorf("%s was not set aside with a warning: %v", path, err)
				}
			}
			if secret := must(readSecret(state, secretFile)); bytes.HasPrefix(damaged[filepath.Join(state, secretFile)], secret) {
				t.Error("the damaged secret is in use")
			}
			p.stop()
			if o := spawn(t, binary, flags...).listening().operator(); o.isWarned("damaged") {
				t.Errorf("after another restart: %q", o.status().Warnings)
			}
		})
	}
}

func TestFilesThatCannotBeReadAreLeftAlone(t *testing.T) {
	t.Parallel()
	state, files := t.TempDir(), []string{secretFile, "changes", "credits", historyFile, shieldFile}
	for _, file := range files {
		if err := syscall.Mkfifo(filepath.Join(state, file), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p := spawn(t, binary, append(paidFlags(t, state), "--shield")...).listening()
	o := p.operator()
	o.call("POST", "/api/bans", `{"ip":"127.0.1.1"}`).want(t, 200, "not a regular file")
	alice.get(p.addr).want(t, reset)
	bob.at(p, "/paid", "X-Account", "acme")().want(t, 200)
	for _, file := range files {
		if !o.isWarned(file + " is not a regular file") {
			t.Errorf("no warning of %s", file)
		}
	}
	wantParts(t, p.stop(), "stopped")
	wantParts(t, p.log(), "credits were never saved")
	for _, file := range files {
		if must(os.Stat(filepath.Join(state, file))).Mode().IsRegular() {
			t.Errorf("%s was replaced", file)
		}
	}
}

func TestASecretFileOfZerosIsRefused(t *testing.T) {
	t.Parallel()
	path := writeFile(t, filepath.Join(t.TempDir(), "secret"), string(make([]byte, 65)))
	status, out := finish(t, nil, "check", "--upstream", "127.0.0.1:1", "--secret-file", path)
	if status != 2 || !strings.Contains(out, "damaged") {
		t.Errorf("exit status %d: %s", status, out)
	}
}

// spentLineage has a table of 1.2 MB at the path, in which alice has nothing left.
func spentLineage(t *testing.T, program, table string) (l *lineage, policy string) {
	policy = fmt.Sprintf("listen: 127.0.0.1:0\nupstream: %s\nrate: 2/h\nshm: %s\n", says(t, "hello"), table)
	l = startLineageFrom(t, program, policy)
	admits(t, 2, alice.at(l.process, "/")).want(t, 429)
	return l, policy + "state_dir: state\n"
}

func (l *lineage) upgradeAndDrain(count int) {
	l.t.Helper()
	wantParts(l.t, l.upgrade(), "upgraded")
	l.awaitStopped(count)
}

func TestAFailedUpgradeLeavesTheTable(t *testing.T) {
	t.Parallel()
	d := mountDisk(t, "3m")
	l, policy := spentLineage(t, d.program(), d.dir+"/table")
	before := must(os.Stat(d.outside + "/table"))
	for cause, text := range map[string]string{
		"no space left":  policy + "max_keys: 100000",
		"already in use": strings.Replace(policy, "127.0.0.1:0", "[127.0.0.1:0, "+says(t, "")+"]", 1) + "max_keys: 5000",
	} {
		writeFile(t, l.policy, text)
		wantParts(t, l.upgrade(), "this process goes on", cause)
		eventually(t, "no file but the table", func() bool { return len(must(os.ReadDir(d.outside))) == 1 })
		if after := must(os.Stat(d.outside + "/table")); !os.SameFile(before, after) {
			t.Errorf("after %q the table is another file, of %d bytes", cause, after.Size())
		}
	}
	writeFile(t, l.policy, policy+"max_keys: 10000")
	l.upgradeAndDrain(1)
	alice.get(l.addr).want(t, 429)

	writeFile(t, l.policy, policy+"max_keys: 5000")
	l.upgradeAndDrain(2)
	if size := must(os.Stat(d.outside + "/table")).Size(); size >= before.Size() {
		t.Errorf("an upgrade to a smaller table left one of %d bytes", size)
	}
}

func TestCountsAreHandedOverThoughTheTableWasDeleted(t *testing.T) {
	t.Parallel()
	table := filepath.Join(t.TempDir(), "table")
	l, _ := spentLineage(t, binary, table)
	os.Remove(table)
	for round := range 2 {
		l.upgradeAndDrain(round + 1)
		alice.get(l.addr).want(t, 429)
	}
	if !l.operator().isWarned("deleted") {
		t.Error("the status does not say that a restart would lose them")
	}
}

func TestADamagedTableMakesRoomForTheNewOne(t *testing.T) {
	t.Parallel()
	d := mountDisk(t, "2m")
	writeFile(t, d.outside+"/table", strings.Repeat("junk", 300_000))
	flags := []string{"--listen", "127.0.0.1:0", "--upstream", says(t, "hello"), "--shm", d.dir + "/table", "--rate", "2/h"}
	p, o := d.start(flags...)
	admits(t, 2, alice.at(p, "/")).want(t, 429)
	if !o.isWarned("was damaged") {
		t.Error("the status has no warning")
	}
	p.stop()
	p, _ = d.start(flags...)
	alice.get(p.addr).want(t, 429)
}
