package accesslog

import (
	"bytes"
	"encoding/json"
	"io"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"
)

var start = time.Date(2030, 1, 2, 3, 4, 5, 6e6, time.FixedZone("", 3600))

func entry() *Entry {
	return &Entry{
		Began: start, Client: netip.MustParseAddr("203.0.113.7"), Method: []byte("GET"), Host: []byte("a"), Path: []byte("/"),
		Status: 200, ReplySize: 2, Duration: 1500 * time.Microsecond, Upstream: time.Millisecond,
	}
}

func TestRunOfRefusalsIsItsFirstLineAndACount(t *testing.T) {
	var out bytes.Buffer
	log := New(&out, 1, func() time.Time { return start }, nil)
	e := entry()
	log.Add(0, e)
	e.Status, e.Reason, e.Limit = 429, "rate", "ip"
	for range 1000 {
		log.Add(0, e)
	}
	log.Close()
	const first = `{"time":"2030-01-02T02:04:05.006Z","client":"203.0.113.7","method":"GET","host":"a","path":"/","status":`
	const sizes = `,"request_size":0,"reply_size":2,"duration_ms":1.500,"upstream_ms":1.000`
	refusal := first + "429" + sizes + `,"reason":"rate","limit":"ip"`
	if want := first + "200" + sizes + "}\n" + refusal + "}\n" + refusal + `,"repeats":999}` + "\n"; out.String() != want {
		t.Errorf("the log is\n%s", out.String())
	}
}

func TestStuckOrFullOutputDropsAndCounts(t *testing.T) {
	const lines = 50000
	reader, stuck := io.Pipe()
	log := New(stuck, 1, time.Now, nil)
	for range lines {
		log.Add(0, entry())
	}
	go func() {
		log.Close()
		for !log.writer.Finish(func() {}, time.Second) {
		}
		stuck.Close()
	}()
	written, _ := io.ReadAll(reader)
	if n := uint64(bytes.Count(written, []byte("}\n"))); log.Dropped() == 0 || n+log.Dropped() != lines {
		t.Errorf("%d lines were written and %d dropped", n, log.Dropped())
	}

	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer full.Close()
	log = New(full, 2, time.Now, nil)
	log.Add(0, entry())
	log.Add(1, entry())
	if log.Close(); log.Dropped() != 2 {
		t.Errorf("a full disk dropped %d lines", log.Dropped())
	}
}

func FuzzText(f *testing.F) {
	f.Add([]byte("a\"\\\n\x1b[2J\xff é😀\u009b"))
	f.Fuzz(func(t *testing.T, text []byte) {
		line := appendText(nil, text)
		var got string
		if err := json.Unmarshal(line, &got); err != nil || got != string([]rune(string(text[:min(len(text), maxText)]))) {
			t.Fatalf("%s reads back as %q, %v", line, got, err)
		}
		if strings.ContainsFunc(string(line), func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Fatalf("%q is not plain ASCII", line)
		}
	})
}
