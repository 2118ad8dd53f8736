package accesslog

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"
)

var noon = time.Date(2026, 10, 10, 12, 0, 0, 0, time.UTC)

func describe(e *Entry) string {
	return fmt.Sprintf("%v %s %s %s%s %d size=%d ua=%s", time.Unix(0, e.Time).Sub(noon), e.Client, e.Method, e.Host, e.Target, e.Status, e.BodySize, e.UserAgent)
}

func readAll(t *testing.T, o Options, logs ...string) (entries []string, notes string) {
	t.Helper()
	var sources []Source
	for i, log := range logs {
		sources = append(sources, Source{fmt.Sprint("log", i+1), iotest.HalfReader(strings.NewReader(log))})
	}
	var clock int64
	tally, err := Read(sources, o, func(e *Entry) {
		if entries = append(entries, describe(e)); e.Clock < clock {
			t.Errorf("the clock goes back at %s", describe(e))
		}
		clock = e.Clock
	})
	if err != nil {
		t.Fatal(err)
	}
	return entries, strings.Join(tally.Notes(), "\n")
}

func wantEntries(t *testing.T, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%.2000s\nwant:\n%.2000s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func combined(at time.Duration, path string) string {
	return fmt.Sprintf(`203.0.113.7 - - [%s] "GET %s HTTP/1.1" 200 5 "-" "curl"`+"\n", noon.Add(at).Format("02/Jan/2006:15:04:05 -0700"), path)
}

func gzipped(text string) string {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	w.Close()
	return packed.String()
}

const (
	tail      = `[10/Oct/2026:12:00:01 +0000] "GET /a HTTP/1.1" 200 5 "-" "curl"`
	post      = `203.0.113.7 - - [10/Oct/2026:12:00:01 +0000] "POST /a HTTP/1.1" 200 5 "-" "curl"`
	plain     = "1s 203.0.113.7 GET /a 200 size=-1 ua=curl"
	ownLine   = `{"time":"2026-10-10T12:00:01.250Z","client":"203.0.113.7","method":"POST","host":"app.example","path":"/a\u0026b\"","status":201,"request_size":70,"reply_size":5,"duration_ms":1.5,"upstream_ms":1,"route":"a","user_agent":"c\ud83d\ude00"}`
	caddyLine = `{"level":"info","ts":1791633601.75,"logger":"http.log.access.log0","msg":"handled request","request":{"remote_ip":"10.0.0.1","remote_port":"4100","client_ip":"203.0.113.7","proto":"HTTP/2.0","method":"PUT","host":"app.example","uri":"/a?b=}","headers":{"Accept":["a]","b"],"Content-Length":["90"],"User-Agent":["curl"]},"tls":{"resumed":false,"server_name":"x"}},"bytes_read":0,"user_id":"","duration":0.5,"size":5,"status":401,"resp_headers":{"status":["1"]}}`
)

const (
	traefikLine = `{"ClientHost":"203.0.113.7","DownstreamStatus":201,"Duration":500000000,"RequestContentSize":70,"RequestHost":"app.example","RequestMethod":"PUT","RequestPath":"/a?b","StartLocal":"2026-10-10T14:00:01.25+02:00","StartUTC":"2026-10-10T12:00:01.25Z","level":"info","msg":"","request_User-Agent":"curl","time":"2026-10-10T12:00:02Z"}`
	haproxyLine = `Oct 10 12:00:01 edge haproxy[12]: 203.0.113.7:4711 [10/Oct/2026:12:00:01.250] web app/one 0/0/1/2/500 200 73 - - ---- 1/1/0/0/0 0/0 {app.example|a #22b#22} "GET /a?b=#22c#22 HTTP/1.1"`
	albLine     = `h2 2026-10-10T12:00:01.750000Z app/lb/1 203.0.113.7:4711 10.0.0.9:80 0.001 0.498 0.001 201 201 512 90 "POST https://app.example:443/a?b HTTP/2.0" "curl" A TLSv1.3 arn:a "Root=1" "app.example" "arn:b" 0 2026-10-10T12:00:01.250000Z "forward" "-" "-"`
)

var samples = []struct{ line, want string }{
	{"203.0.113.7 - - " + tail, plain},
	{"203.0.113.7 - Ann [x] Lee " + tail, plain},
	{"203.0.113.7:5000 - 192.0.2.1 " + tail, plain},
	{"::ffff:203.0.113.7 ident - " + tail, plain},
	{"192.0.2.1, 203.0.113.7 - - " + tail, plain},
	{"access.log:203.0.113.7 - - " + tail, plain},
	{"web-1  | 203.0.113.7 - - " + tail, plain},
	{"Oct 10 12:00:01 edge nginx[12]: 203.0.113.7 - - " + tail, plain},
	{"203.0.113.7 - - " + tail + ` "192.0.2.1" 0.004 3 rt="a b"`, plain},
	{"203.0.113.7\t-\t-\t[10/OCT/2026:05:00:01 -0700]\t\"GET /a HTTP/1.1\"\t200\t-\t\"-\"\t\"curl\"", plain},
	{`203.0.113.7 - - [2026-10-10T17:30:01+05:30] "GET /a" 200 5 "-" "curl"`, plain},
	{"app.example:443 203.0.113.7 - - " + tail, "1s 203.0.113.7 GET app.example:443/a 200 size=-1 ua=curl"},
	{"192.0.2.1:80 2001:DB8::1 - - " + tail, "1s 2001:db8::1 GET 192.0.2.1:80/a 200 size=-1 ua=curl"},
	{"fe80::1%eth0 - - " + tail, "1s fe80::1 GET /a 200 size=-1 ua=curl"},
	{"[2001:db8::1]:443 - - " + tail, "1s 2001:db8::1 GET /a 200 size=-1 ua=curl"},
	{`203.0.113.7 - - [10/Oct/2026:12:00:01.5 +0000] "GET /a b HTTP/1.0" 304 -`, "1.5s 203.0.113.7 GET /a b 304 size=-1 ua="},
	{`203.0.113.7 - - [10/Oct/2026:12:00:01 +0000] "GET /\" 1\x22 HTTP/1.1" 200 5 "\\" "a \"b\" \\"`, `1s 203.0.113.7 GET /" 1" 200 size=-1 ua=a "b" \`},
	{`203.0.113.7 - - [10/Oct/2026:12:00:01 +0000] "\x41\x42" 400 0 "-" "-"`, "1s 203.0.113.7  AB 400 size=-1 ua="},
	{`203.0.113.7 - - [10/Oct/2026:12:00:01 +0000] "-" 408 0 "-" "-"`, "1s 203.0.113.7   408 size=-1 ua="},
	{post + ` "-" rt=0.1 request_length=521`, "1s 203.0.113.7 POST /a 200 size=500 ua=curl"},
	{post + ` 521 0.004 [default-web-80] [] 10.0.0.9:80`, "1s 203.0.113.7 POST /a 200 size=500 ua=curl"},
	{post + ` rl=900 content_length="77"`, "1s 203.0.113.7 POST /a 200 size=77 ua=curl"},
	{ownLine, `1.25s 203.0.113.7 POST app.example/a&b" 201 size=70 ua=c😀`},
	{"Oct 10 12:00:01 edge seawall[12]: " + ownLine, `1.25s 203.0.113.7 POST app.example/a&b" 201 size=70 ua=c😀`},
	{fmt.Sprintf(`{"log":%q,"stream":"stdout","time":"2026-10-11T00:00:00Z"}`, "203.0.113.7 - - "+tail+"\n"), plain},
	{caddyLine, "1.25s 203.0.113.7 PUT app.example/a?b=} 401 size=90 ua=curl"},
	{`{ "ts": "2026-10-10T12:00:02Z", "request": { "remote_addr": "[2001:db8::1]:4", "method": "GET", "uri": "/", "headers": null }, "duration": 1e-1, "status": 0 }`,
		"1.9s 2001:db8::1 GET / 0 size=0 ua="},
	{post + " 5210", "1s 203.0.113.7 POST /a 200 size=-1 ua=curl"},
	{post + ` 5210 "web@docker" "http://10.0.0.9:80" 3ms`, "1s 203.0.113.7 POST /a 200 size=-1 ua=curl"},
	{`192.0.2.1,203.0.113.7 - - [10/Oct/2026:12:00:01 +0000] "GET /a HTTP/2.0" - - "-" "-" 9 "-" "-" 0ms`, "1s 203.0.113.7 GET /a 0 size=-1 ua="},
	{`203.0.113.7 - - [10/Oct/2026:12:00:01 +0000] "GET /ws HTTP/1.1" 0 0 "-" "-" 9 "a@file" "http://a" 9000ms`, "1s 203.0.113.7 GET /ws 0 size=-1 ua="},
	{traefikLine, "1.25s 203.0.113.7 PUT app.example/a?b 201 size=70 ua=curl"},
	{strings.Replace(traefikLine, `"StartUTC"`, `"Dropped"`, 1), "1.25s 203.0.113.7 PUT app.example/a?b 201 size=70 ua=curl"},
	{haproxyLine, `1.25s 203.0.113.7 GET /a?b="c" 200 size=-1 ua=`},
	{`2001:db8::1:4711 [10/Oct/2026:12:00:01.250] web~ app/one 0/0/1/2/+3 201 +73 - - ---- 1/1/0/0/0 0/0 "POST https://app.example/a HTTP/2.0" 0/0/0/0/0 a/TLSv1.3/b`,
		"1.25s 2001:db8::1 POST app.example/a 201 size=-1 ua="},
	{`203.0.113.7:4711 [10/Oct/2026:12:00:01.250] web web/<NOSRV> -1/-1/-1/-1/0 400 0 - - PR-- 1/1/0/0/0 0/0 "<BADREQ>"`, "1.25s 203.0.113.7  <BADREQ> 400 size=-1 ua="},
	{`203.0.113.7:4711 [10/Oct/2026:12:00:01.250] web app/one 0/0/1/-1/9 -1 0 - - CH-- 1/1/0/0/0 0/0 "GET /cut-sho`, "1.25s 203.0.113.7 GET /cut-sho 0 size=-1 ua="},
	{albLine, "1.25s 203.0.113.7 POST app.example:443/a?b 201 size=500 ua=curl"},
	{strings.Replace(albLine, "203.0.113.7", "2001:db8::1", 1), "1.25s 2001:db8::1 POST app.example:443/a?b 201 size=500 ua=curl"},
	{`http 2026-10-10T12:00:01.000000Z app/lb/1 203.0.113.7:4711 - -1 -1 -1 400 - 0 272 "- http://lb.example:80- -" "-" - -`,
		"1s 203.0.113.7  - http://lb.example:80- - 400 size=0 ua="},
	{`[10/Oct/2026:14:00:01 +0200] - 502, 200 200 - POST https app.example "/a?\x22" [Client 203.0.113.7] [Length 5] [Gzip -] [Sent-to 10.0.0.9] "curl" "-"`,
		`1s 203.0.113.7 POST app.example/a?" 200 size=-1 ua=curl`},
	{`[10/Oct/2026:12:00:01 +0000] 301 - GET http app.example "/a" [Client 2001:db8::1] [Length 5] [Gzip 1.20] "-" "https://b.example/"`,
		"1s 2001:db8::1 GET app.example/a 301 size=-1 ua="},
	{`[10/Oct/2026:12:00:01 +0000] 400 - - http localhost "-" [Client 203.0.113.7] [Length 5] [Gzip -] "-" "-"`, "1s 203.0.113.7  localhost 400 size=-1 ua="},
}

func TestFormats(t *testing.T) {
	for _, sample := range samples {
		got, _ := readAll(t, Options{}, sample.line)
		wantEntries(t, got, []string{sample.want})
	}
}

func TestForwardedFor(t *testing.T) {
	got, notes := readAll(t, Options{ForwardedFor: true}, "10.0.0.1 - - "+tail+` 10.0.0.9:80 "192.0.2.1, 203.0.113.7"`)
	if wantEntries(t, got, []string{plain}); strings.Contains(notes, "private") {
		t.Error(notes)
	}
	_, notes = readAll(t, Options{}, "10.0.0.1 - - "+tail+` "203.0.113.7"`)
	wantParts(t, notes, "--forwarded-for")
}

func encoded(log string, order unicode.Endianness, mark unicode.BOMPolicy) string {
	text, _ := unicode.UTF16(order, mark).NewEncoder().String(log)
	return text
}

func TestUTF16NeedsItsMark(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		for _, line := range []string{post, ownLine} {
			_, err := Read([]Source{{"a", strings.NewReader(encoded(line+"\r\n", order, unicode.IgnoreBOM))}}, Options{}, func(*Entry) {})
			wantParts(t, fmt.Sprint(err), "no line could be read", "a:1, because it is not text; UTF-16 needs a byte order mark")
		}
	}
}

func TestEveryLineEndCountsOnce(t *testing.T) {
	for _, end := range []string{"\n", "\r\n", "\r"} {
		// The odd length puts line ends across the ends of buffers.
		_, notes := readAll(t, Options{}, strings.Repeat("#"+end, 5000)+post+end+"junk"+end)
		wantParts(t, notes, "1 of 2 lines could not be read. The first is log1:5002,")
	}
}

func TestFilesAsPeopleHaveThem(t *testing.T) {
	first, second := combined(0, "/é"), combined(time.Second, "/b")
	log := first + second
	want, wantNotes := readAll(t, Options{}, log)
	for name, logs := range map[string][]string{
		"CRLF":             {strings.ReplaceAll(log, "\n", "\r\n")},
		"CR":               {strings.ReplaceAll(log, "\n", "\r")},
		"BOMs":             {"\ufeff" + first + "\ufeff" + second},
		"UTF-16":           {encoded(log, unicode.LittleEndian, unicode.UseBOM)},
		"UTF-16, BE":       {encoded(log, unicode.BigEndian, unicode.UseBOM)},
		"blanks":           {"# a comment\n\n  " + first + " \n" + strings.TrimSpace(second) + "\x1a"},
		"hole":             {strings.Repeat("\x00", 2*longestLine) + log},
		"gzip members":     {gzipped(first) + gzipped(second)},
		"newest first":     {second, "", gzipped(first)},
		"swapped":          {second + first},
		"Traefik's others": {`{"level":"info","message":"starting","time":"2026-10-10T12:00:00Z"}` + "\n" + log},
		"HAProxy's others": {"Oct 10 12:00:00 edge haproxy[12]: Proxy web started.\n" +
			"192.0.2.1:4711 [10/Oct/2026:12:00:00.100] web/1: SSL handshake failure\n" +
			"192.0.2.1:4711 [10/Oct/2026:12:00:00.100] ssh ssh/one 1/0/900 70 -- 1/1/0/0/0 0/0\n" + log},
		"Caddy's others": {`{"level":"info","ts":1791633601.7,"msg":"serving"}` + "\n" + strings.Replace(caddyLine, "handled request", "dial failed", 1) + "\n" + log},
	} {
		if got, notes := readAll(t, Options{}, logs...); !slices.Equal(got, want) || notes != wantNotes {
			t.Errorf("%s: got %q, %s", name, got, notes)
		}
	}
}

func TestUnreadableLinesAreCounted(t *testing.T) {
	for line, cause := range map[string]error{
		"hello \x1b[31m":                         errFormat,
		"crawl.example - - " + tail:              errClient,
		strings.Replace(post, "Oct", "Okt", 1):   errTime,
		strings.Replace(post, "2026", "9999", 1): errTime,
		post[:55]:                                errRequest,
		strings.Replace(post, "200", "OK", 1):    errStatus,
		ownLine[:100]:                            errJSON,
		ownLine + ownLine:                        errJSON,
		`{"remote_addr":"203.0.113.7"}`:          errKeys,
		strings.Replace(ownLine, `"route":"a"`, `"repeats":-1`, 1): errNumber,
		post + strings.Repeat(" x", longestLine):                   errLong,
	} {
		got, notes := readAll(t, Options{}, combined(0, "/")+line+"\nmore\n"+combined(0, "/"))
		if wantParts(t, notes, "2 of 4 lines could not be read. The first is log1:2, because "+cause.Error()); len(got) != 2 || strings.Contains(notes, "\x1b") {
			t.Errorf("%.80q: got %q, %q", line, got, notes)
		}
	}
	for log, want := range map[string]string{
		"":                         "holds no requests",
		`{"ts":1,"msg":"serving"}`: "only other messages",
		"GET /a?token=secret\n":    `no line could be read (1 tried). The first is a:1, because it is in none of the known formats: "GET /a?..."`,
		"\x28\xb5\x2f\xfd":         "not with gzip",
		"\x1f\x8b not gzip at all": "cannot read a: gzip: invalid header",
	} {
		_, err := Read([]Source{{"a", strings.NewReader(log)}}, Options{}, func(*Entry) {})
		wantParts(t, fmt.Sprint(err), want)
	}
}

func TestCutOffGzipIsReadAsFarAsItGoes(t *testing.T) {
	var log strings.Builder
	for i := range 5000 {
		log.WriteString(combined(time.Duration(i)*time.Second, "/"))
	}
	packed := gzipped(log.String())
	got, notes := readAll(t, Options{}, packed[:len(packed)*3/4])
	if wantParts(t, notes, `"log1" is cut off`); len(got) < 2500 || len(got) >= 5000 {
		t.Errorf("got %d requests", len(got))
	}
}

func TestANumberIsNeverGuessedToBeALength(t *testing.T) {
	// Apache's %D, of a quick site, and then %I.
	log := fmt.Sprintln(post, 900, 21+300+1000) + strings.Repeat(fmt.Sprintln("203.0.113.7 - - "+tail, 800, 20+300), 200)
	got, notes := readAll(t, Options{}, log)
	wantParts(t, got[0]+notes, "size=-1", "does not give the size", "--length-field")

	var sizes []int64
	_, err := Read([]Source{{"a", strings.NewReader(log)}}, Options{LengthField: 2}, func(e *Entry) { sizes = append(sizes, e.BodySize, e.Excess) })
	if err != nil || !slices.Equal(sizes[:4], []int64{1300, 300, 0, 0}) {
		t.Fatalf("got %v, %v", sizes[:4], err)
	}
	_, notes = readAll(t, Options{LengthField: -1}, post+` 521 0.004 [default-web-80] [] 10.0.0.9:80`)
	wantParts(t, notes, "does not give the size")
}

func TestDurationsAreReadInTheirUnit(t *testing.T) {
	caddy := func(durations ...string) (log string) {
		for _, duration := range durations {
			log += strings.Replace(caddyLine, `"duration":0.5`, `"duration":`+duration, 1) + "\n"
		}
		return log
	}
	for _, c := range []struct{ log, want, note string }{
		{caddy("2", "0.5"), "[2s 500ms]", ""},
		{caddy("2000", "500", "0"), "[2s 500ms 0s]", "steps of 1ms"},
		{caddy("2000000000", "41000"), "[2s 41µs]", "steps of 1ns"},
		{caddy(`"2s"`, `"41µs"`), "[2s 41µs]", ""},
		{traefikLine + "\n" + haproxyLine + "\n" + albLine, "[500ms 500ms 500ms]", ""},
		{post + ` 7 "web@docker" "http://10.0.0.9:80" 500ms`, "[500ms]", ""},
	} {
		var got []time.Duration
		tally, err := Read([]Source{{"a", strings.NewReader(c.log)}}, Options{}, func(e *Entry) { got = append(got, e.Duration) })
		if err != nil {
			t.Fatal(err)
		}
		notes := strings.Join(tally.Notes(), "\n")
		if fmt.Sprint(got) != c.want || !strings.Contains(notes, c.note) || c.note == "" && strings.Contains(notes, "steps") {
			t.Errorf("got %v, want %s; notes: %s", got, c.want, notes)
		}
	}
}

func TestTheAddressesOfACDNGetANote(t *testing.T) {
	direct, relayed := combined(0, "/"), "172.70.1.2 - - "+tail+` "203.0.113.7"`+"\n"
	_, notes := readAll(t, Options{}, direct+strings.Repeat(relayed, 3))
	wantParts(t, notes, "75% of the requests", "Cloudflare", "trusted_proxy")
	_, forwarded := readAll(t, Options{ForwardedFor: true}, relayed)
	_, seldom := readAll(t, Options{}, strings.Repeat(direct, 20)+relayed)
	if strings.Contains(forwarded+seldom, "CDN") {
		t.Error(forwarded, seldom)
	}
}

func TestOrderAgainstASort(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 20 {
		logs := make([]string, 1+random.IntN(4))
		var want []string
		for i := range 1000 {
			at := time.Duration(i+random.IntN(50)) * time.Second
			logs[random.IntN(len(logs))] += combined(at, "/a")
			want = append(want, fmt.Sprint(at, plain[2:]))
		}
		slices.SortStableFunc(want, func(a, b string) int {
			first, _ := time.ParseDuration(strings.Fields(a)[0])
			second, _ := time.ParseDuration(strings.Fields(b)[0])
			return int((first - second) / time.Second)
		})
		got, _ := readAll(t, Options{}, logs...)
		wantEntries(t, got, want)
	}
}

func TestTimesFarOutOfOrder(t *testing.T) {
	day := func(start time.Duration) (log string) {
		for i := range 500 {
			log += combined(start+time.Duration(i)*time.Second, "/a")
		}
		return log
	}
	today, _ := readAll(t, Options{}, day(0))
	yesterday, _ := readAll(t, Options{}, day(-24*time.Hour))
	got, notes := readAll(t, Options{}, day(0)+day(-24*time.Hour))
	wantEntries(t, got, slices.Concat(today, yesterday))
	wantParts(t, notes, "Time goes back once")

	got, notes = readAll(t, Options{}, day(0)+combined(-time.Hour, "/download")+combined(500*time.Second, "/a"))
	if wantParts(t, notes, "too far out of order to be put back: 1"); len(got) != 502 {
		t.Errorf("got %d requests", len(got))
	}
}

func TestRepeatsAreSpreadOverTheirRun(t *testing.T) {
	line := func(second int, more string) string {
		return fmt.Sprintf(`{"time":"2026-10-10T12:00:%02dZ","client":"203.0.113.7","method":"GET","path":"/","status":429%s}`+"\n", second, more)
	}
	got, _ := readAll(t, Options{}, line(1, `,"reason":"rate"`)+line(4, "")+line(7, `,"reason":"rate","repeats":3`))
	for i := range got {
		got[i] = strings.Fields(got[i])[0]
	}
	wantEntries(t, got, []string{"1s", "3s", "4s", "5s", "7s"})
}
