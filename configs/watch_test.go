package configs

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"testing"
)

func mustLoad(t *testing.T, loader *Loader) (config *Config) {
	t.Helper()
	if err := loader.Load(keep(&config)); err != nil {
		t.Fatal(err)
	}
	return config
}

func TestAReloadBuildsOnlyTheListsThatChanged(t *testing.T) {
	flag, dir := folder(t, "policy.yaml", "allow: allow\ndeny: deny", "allow", "192.0.2.1", "deny", "192.0.2.2")
	loader := newLoader(t, upstream+flag)
	first := mustLoad(t, loader).Policy

	writeFile(t, dir+"/allow", "192.0.2.1")
	writeFile(t, dir+"/deny", "192.0.2.3") // of the same size, and perhaps within one tick of the clock
	wantError(t, loader.Load(func(*Config) error { return errors.New("refused") }), "refused")
	second := mustLoad(t, loader).Policy
	same(t, "the same content is the same set", second.Allow == first.Allow, true)
	same(t, "new content is read", second.Deny.Contains(netip.MustParseAddr("192.0.2.3")), true)

	writeFile(t, dir+"/policy.yaml", "allow: allow")
	mustLoad(t, loader)
	writeFile(t, dir+"/deny", "no longer followed")
	for range 2 {
		changed, err := loader.Poll(keep(new(*Config)))
		same(t, "poll", fmt.Sprint(changed, err), "[] <nil>")
	}
}

func TestAReloadDoesNotReadAFileThatWasLeftAlone(t *testing.T) {
	list := watchlist{}
	old, fresh := text{value: "saas/api-keys.sha256"}, text{value: writeFile(t, t.TempDir()+"/keys", "")}
	for _, file := range []text{old, fresh} {
		if _, err := watchFile(list, "digests", file, parseDigests); err != nil {
			t.Fatal(err)
		}
	}
	for _, w := range list.inherit(false) {
		if w.files[0] == old && w.due {
			t.Error("the old file would be read again")
		}
	}
}

func TestAPolicyIsNotOfferedWhileItIsBeingWritten(t *testing.T) {
	flag, dir := folder(t, "policy.yaml", "rate: 1/s\ndeny: deny", "deny", "192.0.2.1\n")
	loader := newLoader(t, upstream+flag)
	config := mustLoad(t, loader)
	poll := func(times int) (differs bool, loads int) {
		for range times {
			var load func(func(*Config) error) error
			differs, load = loader.PollPolicy()
			if load != nil {
				loads++
				same(t, "error", load(keep(&config)), nil)
			}
		}
		return differs, loads
	}
	same(t, "untouched", fmt.Sprint(poll(3)), "false 0")

	begin := func(name, text string) *os.File {
		file, err := os.Create(dir + "/" + name)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { file.Close() })
		fmt.Fprint(file, text)
		return file
	}
	editor := begin("policy.yaml", "rate: 2/s\n")
	same(t, "half written", fmt.Sprint(poll(3*pollsForWriter)), "true 0")
	begin("deny", "192.0.2.2\n")
	fmt.Fprint(editor, "deny: deny")
	editor.Close()
	same(t, "whole", fmt.Sprint(poll(5)), "false 1")
	same(t, "rate", config.Policy.Default.Rate, perSecond(2))
	same(t, "a half-written list is left", config.Policy.Deny.Contains(netip.MustParseAddr("192.0.2.1")), true)
}
