package main

import (
	"bytes"
	encoding "encoding/binary"
	"encoding/json"
	"maps"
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

func TestTheWholePartsOfWhatWasLearnedAreLoaded(t *testing.T) {
	learned, flaw := decodeLearned([]byte(`{"a":"YQ==","b":"Y?==","c":"Yw==","d":"ZA`))
	if flaw == nil || len(learned) != 2 || string(learned["a"])+string(learned["c"]) != "ac" {
		t.Errorf("got %q, %v", learned, flaw)
	}
}

func FuzzLearned(f *testing.F) {
	f.Add([]byte(`{"a":"YQ==","b":null}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var plain map[string][]byte
		learned, flaw := decodeLearned(text)
		if flaw == nil && (json.Unmarshal(text, &plain) != nil || !maps.EqualFunc(learned, plain, bytes.Equal)) {
			t.Errorf("got %q, want %q", learned, plain)
		}
	})
}
