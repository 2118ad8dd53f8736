package accesslog

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"net/netip"
	"strconv"
	"testing"
	"time"
	"unicode/utf8"
)

func FuzzRead(f *testing.F) {
	for _, sample := range samples {
		f.Add([]byte(sample.line+"\n"+sample.line), false)
	}
	f.Add([]byte(gzipped(post)), true)
	f.Fuzz(func(t *testing.T, log []byte, forwardedFor bool) {
		if bytes.Contains(log, []byte("repeats")) {
			t.Skip("a line may stand for millions")
		}
		var clock, requests int64
		tally, err := Read([]Source{{"a", bytes.NewReader(log)}}, Options{ForwardedFor: forwardedFor}, func(e *Entry) {
			if e.Clock < clock || e.Clock <= 0 || !e.Client.IsValid() || e.BodySize-e.Excess < -1 || e.Duration < 0 {
				t.Errorf("got %+v", e)
			}
			clock, requests = e.Clock, requests+1
		})
		if err == nil && tally.Lines != requests {
			t.Errorf("%d lines gave %d requests", tally.Lines, requests)
		}
	})
}

func FuzzJSONAgainstTheStandardEncoder(f *testing.F) {
	f.Add("/a\"\\<\u2028😀", "b\n}", uint32(7))
	f.Fuzz(func(t *testing.T, path, agent string, size uint32) {
		if !utf8.ValidString(path) || !utf8.ValidString(agent) {
			t.Skip("the encoder replaces such bytes")
		}
		for _, fields := range []map[string]any{
			{"time": noon, "client": "::1", "path": path, "user_agent": agent, "request_size": size, "status": 200},
			{"ts": noon.Unix(), "status": 200, "bytes_read": size, "other": []any{path, map[string]string{agent: path}}, "request": map[string]any{
				"remote_ip": "::1", "uri": path, "headers": map[string][]string{"User-Agent": {agent, path}},
			}},
		} {
			line, _ := json.Marshal(fields)
			var e Entry
			err := new(parser).parse(&e, line)
			if err != nil || string(e.Target) != path || string(e.UserAgent) != agent || e.BodySize != int64(size) || e.Time != noon.UnixNano() {
				t.Errorf("got %+v, %v", e, err)
			}
		}
	})
}

func FuzzCombinedAgainstAnEscaper(f *testing.F) {
	f.Add([]byte(`/a" 200 "\`), []byte("b\\\x00\xff"))
	f.Fuzz(func(t *testing.T, path, agent []byte) {
		quoted := func(text string) string {
			out := []byte{'"'}
			for _, c := range []byte(text) {
				switch {
				case c == '"' || c == '\\':
					out = append(out, '\\', c)
				case c < ' ' || c > '~':
					out = append(out, '\\', 'x', "0123456789ABCDEF"[c>>4], "0123456789abcdef"[c&15])
				default:
					out = append(out, c)
				}
			}
			return string(out) + `"`
		}
		line := "::1 - - [10/Oct/2026:12:00:00 +0000] " + quoted("GET /"+string(path)+" HTTP/1.1") + " 200 5 " + quoted(string(path)) + " " + quoted("a"+string(agent))
		var e Entry
		if err := new(parser).parse(&e, []byte(line)); err != nil || string(e.Target) != "/"+string(path) || string(e.UserAgent) != "a"+string(agent) {
			t.Errorf("got %+v, %v", e, err)
		}
	})
}

func FuzzIPv4AgainstNetip(f *testing.F) {
	for _, text := range []string{"203.0.113.7", "1.2.3.04", "1.2.3", "1.2.3.256", "1..2.3", "0.0.0.0", "1.2.3.4.5"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := netip.ParseAddr(text)
		if got := parseAddr([]byte(text)); !bytes.ContainsAny([]byte(text), ":[") && (got.IsValid() != (err == nil) || got != want) {
			t.Errorf("got %v", got)
		}
	})
}

func parseTime(p *parser, text string) (nanos int64, wholeSeconds, ok bool) {
	var e Entry
	err := p.readTime(&e, []byte(text))
	return e.Time, e.wholeSeconds, err == nil
}

func TestTimesAgainstTheStandardLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var p parser
	for range 20_000 {
		want := time.Date(1991+random.IntN(107), 1, 1, 0, 0, random.IntN(366*86400), random.IntN(1000)*1e6, time.FixedZone("", 900*(random.IntN(97)-48)))
		for _, text := range []string{
			want.Format("02/Jan/2006:15:04:05.000 -0700"), want.Format(time.RFC3339Nano), want.UTC().Format("2006/01/02 15:04:05.000"),
			strconv.FormatInt(want.Unix(), 10) + want.Format(".000"),
		} {
			if got, _, ok := parseTime(&p, text); !ok || got != want.UnixNano() {
				t.Fatalf("%s read as %v, %v", text, time.Unix(0, got), ok)
			}
		}
	}
}

func TestSpellingsOfATime(t *testing.T) {
	for text, whole := range map[string]bool{
		"10/oct/2026:12:00:00": true, "10/Oct/2026 14:00:00 +02": true, "2026-10-10t12:00:00z": true, "2026-10-10 12:00:00 UTC": true,
		"2026-10-10T05:00:00.000-0700": false, "2026-10-10 12:00:00,000": false, "2026/10/10 17:30:00 +05:30": true,
		"1791633600": true, "1791633600.0": false, "1791633600000": false, "1791633600000000": false, "1791633600000000000": false,
	} {
		if got, gotWhole, ok := parseTime(new(parser), text); !ok || got != noon.UnixNano() || gotWhole != whole {
			t.Errorf("%s read as %v, %v, %v", text, time.Unix(0, got), gotWhole, ok)
		}
	}
	for _, text := range []string{"", "12", "179163360000", "9999999999", "2026-02-30T12:00:00Z", "10/10/2026 12:00:00", "2026-10-10 12:00:00 CET"} {
		if got, _, ok := parseTime(new(parser), text); ok {
			t.Errorf("%s read as %v", text, time.Unix(0, got))
		}
	}
}
