package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

var recordRelease = flag.Bool("record-release", false, "have the released binary write "+pinned+" anew")

func TestRecordTheRelease(t *testing.T) {
	if !*recordRelease {
		t.Skip(".ci/pin-release runs this")
	}
	released := releasedBinary(t)
	wantPolicyKeysKnown(t, released)
	for name, list := range surfaces {
		writeLines(t, pinned+name, slices.Compact(slices.Sorted(slices.Values(list(t, released)))))
	}
	for _, policy := range must(filepath.Glob(pinned + "policies/*.yaml")) {
		writeLines(t, policy+".checked", checkedRows(t, released, policy))
	}
	recordTableAndState(t, released)
	recordRedis(t, released)
}

func writeLines(t *testing.T, path string, lines []string) {
	writeFile(t, path, strings.Join(lines, "\n")+"\n")
}

func encodePinned(t *testing.T, name string, value any) {
	writeFile(t, pinned+name, string(must(json.MarshalIndent(value, "", "  ")))+"\n")
}

func recordTableAndState(t *testing.T, released string) {
	state, table := t.TempDir(), filepath.Join(t.TempDir(), "table")
	p := startWithPinnedPolicy(t, released, says(t, ""), "--state-dir", state, "--shm", table)
	cookies := leaveTraces(t, p)
	time.Sleep(5 * time.Second) // standing takes some seconds to earn
	p.stop()
	encodePinned(t, "recording.json", recording{time.Now().UTC(), cookies})

	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	must(packer.Write(must(os.ReadFile(table))))
	if err := errors.Join(packer.Close(), os.RemoveAll(pinned+"state"), os.CopyFS(pinned+"state", os.DirFS(state))); err != nil {
		t.Fatal(err)
	}
	writeFile(t, pinned+"table.gz", packed.String())
}

func recordRedis(t *testing.T, released string) {
	server := startRedis(t)
	p := startWithPinnedPolicy(t, released, says(t, ""), "--redis", "redis://"+server.addr, "--secret-file", pinned+"state/secret.v1")
	awaitNodes(t, &configured{process: p})
	cookies := leaveTraces(t, p)
	time.Sleep(time.Second) // several syncs
	p.stop()
	encodePinned(t, "redis.json", redisRecording{recording{time.Now().UTC(), cookies}, recordKeys(t, connectRedis(t, server.addr))})
}
