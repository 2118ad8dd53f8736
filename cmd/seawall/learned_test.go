package main

import (
	encoding "encoding/binary"
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"seawall/counters"
)

func TestHistoryOutlivesTheProcess(t *testing.T) {
	t.Parallel()
	upstream, arrived, release := heldSite(t)
	defer close(release)
	state, hourAgo := t.TempDir(), uint32(time.Now().Add(-time.Hour).Unix())
	entry := encoding.BigEndian.AppendUint64(nil, counters.AddrKey(netip.MustParseAddr(string(alice)), 64).Hash()|1)
	saved := string(must(json.Marshal(map[string][]byte{"default": encoding.BigEndian.AppendUint32(encoding.BigEndian.AppendUint32(entry, hourAgo), hourAgo)})))
	path := writeFile(t, filepath.Join(state, historyFile), saved)
	flags := []string{"--state-dir", state, "--upstream-concurrency", "8", "--upstream-streams", "4"}

	// The last quarter of the streams is for those with a history.
	p := start(t, upstream, flags...)
	for _, who := range []visitor{bob, bob, bob, alice} {
		go who.get(p.addr, "Accept", "text/event-stream")
		select {
		case <-arrived:
		case <-time.After(patience):
			t.Fatalf("%s got no stream", who)
		}
	}
	p.kill()

	p = start(t, upstream, flags...)
	os.Remove(path)
	p.stop()
	if string(must(os.ReadFile(path))) != saved {
		t.Error("the regular was not saved again")
	}
	writeFile(t, path, "{")
	start(t, upstream, flags...).await("WARN.*regulars.*" + historyFile)
}
