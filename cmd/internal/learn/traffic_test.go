package learn

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"
)

var midnight = time.Date(2026, 10, 10, 0, 0, 0, 0, time.UTC)

const browser = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"

type request struct {
	at           time.Time
	client       netip.Addr
	method, path string
	status, size int
}

// formats write a request as each server logs it.
var formats = map[string]func([]byte, *request) []byte{
	"combined": func(log []byte, r *request) []byte {
		const otherFields = 330
		return fmt.Appendf(log, `%s - - [%s] "%s %s HTTP/1.1" %d 5120 "https://app.example/" "%s" request_length=%d 0.012`+"\n", r.client,
			r.at.Format("02/Jan/2006:15:04:05 -0700"), r.method, r.path, r.status, browser, otherFields+len(r.path)+len(browser)+r.size)
	},
	"seawall": func(log []byte, r *request) []byte {
		return fmt.Appendf(log, `{"time":"%s","client":"%s","method":"%s","host":"app.example","path":"%s","status":%d,"request_size":%d,`+
			`"reply_size":5120,"duration_ms":12.5,"upstream_ms":12.1,"user_agent":"%s"}`+"\n",
			r.at.Format("2006-01-02T15:04:05.000Z"), r.client, r.method, r.path, r.status, r.size, browser)
	},
	"caddy": func(log []byte, r *request) []byte {
		return fmt.Appendf(log, `{"level":"info","ts":%d.%06d,"logger":"http.log.access.log0","msg":"handled request","request":{"remote_ip":"%s",`+
			`"remote_port":"41342","client_ip":"%[3]s","proto":"HTTP/2.0","method":"%s","host":"app.example","uri":"%s","headers":{"User-Agent":["%s"],`+
			`"Accept":["*/*"],"Accept-Encoding":["gzip, deflate, br"],"Referer":["https://app.example/"],"Cookie":["REDACTED"]},"tls":{"resumed":false,`+
			`"version":772,"cipher_suite":4865,"proto":"h2","server_name":"app.example"}},"bytes_read":%d,"user_id":"","duration":0.0125,"size":5120,`+
			`"status":%d,"resp_headers":{"Server":["Caddy"],"Content-Type":["text/html; charset=utf-8"],"Vary":["Accept-Encoding"]}}`+"\n",
			r.at.Unix(), r.at.Nanosecond()/1000, r.client, r.method, r.path, browser, r.size, r.status)
	},
}

// traffic is a day of a shop.
type traffic struct {
	*rand.Rand
	start    time.Time
	requests []request
}

func (t *traffic) logNormal(median, spread float64) float64 {
	return median * math.Exp(spread*t.NormFloat64())
}

// newDay has visitors who differ in pace, stay and habits.
func newDay(day, visitors int) *traffic {
	t := &traffic{Rand: rand.New(rand.NewPCG(uint64(day), 7)), start: midnight.AddDate(0, 0, day)}
	for i := range visitors {
		client := netip.AddrFrom4([4]byte{198, 18 + byte(day%2), byte(i >> 8), byte(i)})
		if i%5 == 0 {
			client = netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, byte(day), byte(i >> 8), byte(i), 15: 1})
		}
		t.visit(client, t.start.Add(time.Duration(t.Float64()*float64(23*time.Hour))), t.logNormal(8, 0.5), 3+int(t.logNormal(12, 0.8)))
	}
	return t
}

// visit makes clicks, some seconds apart on average.
func (t *traffic) visit(client netip.Addr, at time.Time, pause float64, clicks int) {
	ask := func(method, path string, status int, size float64) {
		at = at.Add(time.Duration(t.IntN(30)) * time.Millisecond)
		t.requests = append(t.requests, request{at, client, method, path, status, int(size)})
	}
	ask("GET", "/", 200, 0)
	for i := range t.IntN(14) {
		ask("GET", fmt.Sprintf("/static/part%d.js", i), 200, 0)
	}
	for range clicks {
		at = at.Add(time.Duration(t.ExpFloat64() * pause * float64(time.Second)))
		switch item, choice := t.IntN(100_000), t.IntN(100); {
		case choice < 50:
			ask("GET", fmt.Sprint("/items/", item), 200, 0)
			ask("GET", fmt.Sprintf("/items/%d/photo.jpg", item), 200, 0)
		case choice < 60:
			ask("GET", fmt.Sprintf("/items/%d/reviews", item), 200, 0)
		case choice < 80:
			ask("GET", fmt.Sprint("/search?q=", item), 200, 0)
		case choice < 87:
			ask("GET", fmt.Sprintf("/brands/%c%c", 'a'+item%26, 'a'+item/26%26), 200, 0)
		case choice < 95:
			ask("POST", "/cart", 200, t.logNormal(600, 0.5))
		case choice < 98:
			ask("POST", "/login", 302, t.logNormal(80, 0.2))
		default:
			ask("POST", fmt.Sprintf("/items/%d/reviews", item), 201, t.logNormal(40_000, 0.8))
		}
	}
}

// hammer repeats one request for some minutes.
func (t *traffic) hammer(minutes int, client string, perMinute int, method, path string, status, size int) {
	for i := range minutes * perMinute {
		at := t.start.Add(12*time.Hour + time.Duration(i)*time.Minute/time.Duration(perMinute))
		t.requests = append(t.requests, request{at, netip.MustParseAddr(client), method, path, status, size})
	}
}

func (t *traffic) log(format string) (log []byte) {
	slices.SortStableFunc(t.requests, func(a, b request) int { return cmp.Compare(a.at.UnixNano(), b.at.UnixNano()) })
	for i := range t.requests {
		log = formats[format](log, &t.requests[i])
	}
	return log
}
