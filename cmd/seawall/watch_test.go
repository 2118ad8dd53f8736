package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func pointsTo(t *testing.T, answer string) string {
	return fmt.Sprintf("listen: 127.0.0.1:0\nupstream: %s\n", says(t, answer))
}

// mount changes the policy as Kubernetes does: policy.yaml is a link that never changes, by way of one that is swapped.
func mount(t *testing.T, dir, policy string) (path string) {
	version := must(os.MkdirTemp(dir, "..version"))
	writeFile(t, version+"/policy.yaml", policy)
	_ = os.Symlink("..data/policy.yaml", dir+"/policy.yaml") // it exists from the second time on
	if err := os.Symlink(filepath.Base(version), dir+"/..new"); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(dir+"/..new", dir+"/..data"); err != nil {
		t.Fatal(err)
	}
	return dir + "/policy.yaml"
}

func (o operator) awaitWarning(part string) {
	o.t.Helper()
	eventually(o.t, "the warning "+part, func() bool { return o.isWarned(part) })
}

func TestAChangedPolicyFileIsAWarningUntilItIsReloaded(t *testing.T) {
	t.Parallel()
	dir, next := t.TempDir(), pointsTo(t, "new")
	p := spawn(t, binary, "--config", mount(t, dir, pointsTo(t, "old"))).listening()
	o := p.operator()
	const changed = "policy.yaml has changed"

	mount(t, dir, next)
	o.awaitWarning(changed)
	o.run("status", 0, changed, "seawall reload")
	p.await("WARN.*the policy file has changed")
	alice.get(p.addr).want(t, 200, "old")
	if out := o.run("reload", 0); strings.Contains(out, changed) || o.isWarned(changed) {
		t.Error("the warning outlived the reload")
	}
	alice.get(p.addr).want(t, 200, "new")

	writeFile(t, dir+"/policy.yaml", next+"max_bdy: 1k")
	o.run("reload", 2, "max_bdy")
	o.awaitWarning("the last reload failed: " + dir + "/policy.yaml:3: max_bdy")
	writeFile(t, dir+"/policy.yaml", next)
	eventually(t, "the end of the warning", func() bool { return !o.isWarned(changed) })
}

func TestWatchReloadsThePolicyFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := spawn(t, binary, "--watch", "--config", mount(t, dir, pointsTo(t, "first"))).listening()
	o, conn := p.operator(), alice.connect(t, p.addr)
	reloads := 0
	wantReload := func(answer string) {
		t.Helper()
		reloads++
		p.awaitMatches("msg=reloaded", reloads)
		conn.get().want(t, 200, answer)
		if o.isWarned("has changed") {
			t.Error("the warning outlived the reload")
		}
	}
	mount(t, dir, pointsTo(t, "second"))
	wantReload("second")

	mount(t, dir, pointsTo(t, "third")+"deny: list.txt")
	wantParts(t, p.await("the old policy stays"), "list.txt")
	o.awaitWarning("list.txt: no such file")
	conn.get().want(t, 200, "second")
	writeFile(t, dir+"/list.txt", string(bob))
	wantReload("third")
	bob.get(p.addr).want(t, reset)

	// The first half is a valid policy, which would let bob in.
	editor := must(os.Create(dir + "/policy.yaml"))
	fmt.Fprint(editor, pointsTo(t, "fourth"))
	o.awaitWarning("has changed")
	conn.get().want(t, 200, "third")
	fmt.Fprint(editor, "deny: list.txt")
	editor.Close()
	wantReload("fourth")
	bob.get(p.addr).want(t, reset)
}

func TestWatchIsAKeyAndAVariable(t *testing.T) {
	t.Parallel()
	p := startWithPolicy(t, pointsTo(t, "old")+"watch: true")
	writeFile(t, p.path, pointsTo(t, "new"))
	p.await("msg=reloaded")
	alice.get(p.addr).want(t, 200, "new")
	_, out := finish(t, []string{"SEAWALL_WATCH=on"}, "check", "--config", p.path)
	wantParts(t, strings.Join(strings.Fields(out), " "), "watch on SEAWALL_WATCH")
}

func TestARelayHeedsTheHealthChecks(t *testing.T) {
	t.Parallel()
	sick := site(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	p := start(t, sick+","+says(t, "well"), "--mode", "tcp", "--upstream-health", "/health")
	p.await("fails its health check")
	for range 4 {
		alice.get(p.addr).want(t, 200, "well")
	}
}
