package l7_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"seawall/l7"
	"seawall/l7/policy"
	"seawall/netedge"
)

func TestPolicyRoutesChooseTheUpstream(t *testing.T) {
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusAccepted)
		fmt.Fprint(w, r.Host, " ", r.RequestURI)
	})
	s := newPolicySite(t, func(s *setup) {
		s.Upstreams["other"] = netedge.UpstreamOptions{Servers: []string{other}}
		r := s.route("/shop/*")
		r.Upstream, r.Match.Hosts, r.Match.Methods = "other", []string{"*.shop.example"}, []string{"GET"}
		r.Match.Query, r.Match.Headers = map[string][]string{"v": {"2*"}}, map[string][]string{"X-Beta": {"*"}}
	})
	const host, beta = "\nHost: EU.shop.example:80", "\nX-Beta: 1"
	s.do("GET //SHOP/a%2Fb?v=2.1"+host+beta).is(t, 202, "EU.shop.example:80 //SHOP/a%2Fb?v=2.1")
	s.gets("200 200 200 200 200", "GET /shops?v=2"+host+beta, "GET /shop?v=2"+beta, "PUT /shop?v=2"+host+beta, "GET /shop?v=1"+host+beta, "GET /shop?v=2"+host)
}

func TestPolicyExemptDenyAndOwnRate(t *testing.T) {
	s := newPolicySite(t, func(s *setup) {
		s.Default.Rate, s.Allow = perMinute(1), addrSet("192.0.2.1/32")
		health := s.route("/health")
		health.Exempt, health.MaxBody = true, 4
		admin := s.route("/admin/*")
		admin.Deny, admin.AllowFrom = true, addrSet("198.51.100.0/24")
		poll := s.route("/poll")
		poll.Rate, poll.OwnRate = perMinute(2), true
		s.route("/page")
	})
	s.gets("200 429", "GET /", "GET /page")
	s.gets("200 200 429", "GET /poll")
	s.gets("200 200 413 429 429", "GET /health", "GET /Health/", "POST /health\n\n12345", "GET /x/../health", "GET /health%2f")
	s.gets("403 403 403 200", "GET /admin", "GET /health/..;/%41dmin/x", "GET /admin"+fromClient("192.0.2.1"), "GET /admin"+fromClient("198.51.100.1"))
	s.gets("200 200 200", "GET /"+fromClient("192.0.2.1"))
}

func TestPolicyBodyCapsComeBeforeRates(t *testing.T) {
	s := newPolicySite(t, func(s *setup) {
		s.Default.Rate = perMinute(3)
		r := s.route("/files")
		r.MaxBody, r.MaxBodyByType = 10, map[string]int64{"multipart/form-data": 100, "Image/*": 50, "image/gif": 20}
	})
	post := func(mediaType string, size int) string {
		return "POST /files\nContent-Type: " + mediaType + "\n\n" + strings.Repeat("x", size)
	}
	s.gets("413 413 413 413", post("text/plain", 11), post("multipart/form-data", 101), post("image/png", 51), post("image/gif", 21))
	s.gets("200 200", post("Multipart/Form-Data; boundary=b", 100), post("image/png", 50))
	s.gets("413 429", inChunks("POST /files\nContent-Type: image/png", strings.Repeat("x", 51)), "GET /")
}

func webhookSum(text string) string {
	mac := hmac.New(sha256.New, tokenSecret)
	mac.Write([]byte(text))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

func TestPolicyWebhookSignatures(t *testing.T) {
	for _, stream := range []bool{false, true} {
		s := newPolicySite(t, func(s *setup) {
			s.Default.StreamBody = stream
			for _, scheme := range []policy.Signature{{Scheme: "stripe"}, {Scheme: "github"}, {Scheme: "hmac-sha256", Header: "X-Sig", Prefix: "s="}} {
				scheme.Secret = tokenSecret
				r := s.route("/" + scheme.Scheme)
				r.Exempt, r.Signature = true, &scheme
			}
		})
		stamp := fmt.Sprint(time.Now().Unix())
		heads := func(body string) []string {
			return []string{
				"POST /stripe\nStripe-Signature: t=" + stamp + ",v1=" + webhookSum(stamp+"."+body),
				"POST /github\nX-Hub-Signature-256: sha256=" + webhookSum(body),
				"POST /hmac-sha256\nX-Sig: s=" + webhookSum(body),
			}
		}
		for _, body := range []string{"{}", strings.Repeat("0123456789", 250_000)} {
			whole := fmt.Sprintf("body of %d bytes", len(body))
			for _, head := range heads(body) {
				s.do(head+"\n\n"+body).is(t, 200, whole)
				s.do(inChunks(head, body)).is(t, 200, whole)
				s.do(head+"\n\n"+body[:len(body)-1]+"!").is(t, 401, `"reason":"bad_signature"`)
			}
		}
		s.gets("401 401", "POST /github\n\n{}", "POST //github\n\n{}")
		s.advance(6 * time.Minute)
		s.gets("401", heads("{}")[0]+"\n\n{}")
		if calls := s.calls.Load(); calls != 12 {
			t.Errorf("%d calls", calls)
		}
	}
}

func TestPolicyHoneypotAndBodyKey(t *testing.T) {
	s := newPolicySite(t, func(s *setup) {
		s.Keys["phone"] = policy.Key{Field: "phone", Normalize: policy.Digits, LastDigits: 10}
		s.Limits["phone"] = windowOf(1, "phone")
		s.route("/lead", "phone").Honeypot = &policy.Honeypot{
			Field: "website", Reply: policy.Reply{Status: 201, ContentType: "application/json", Body: []byte(`{"ok":true}`)},
		}
	})
	parts := func(name, value string) string {
		return "POST /lead\nContent-Type: multipart/form-data; boundary=b\n\n--b\r\nContent-Disposition: form-data; name=\"cv\"; filename=\"cv\"\r\n\r\n" +
			strings.Repeat("x", 1<<20) + "\r\n--b\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\n" + value + "\r\n--b--\r\n"
	}
	s.gets("201 201 201", "POST /lead\n\nphone=5550100199&website=spam", parts("website", "spam"),
		inChunks("POST /lead", `{"phone":"5550100199","website":"spam"}`)).is(t, 201, `{"ok":true}`)
	if calls := s.calls.Load(); calls != 0 {
		t.Fatalf("%d calls", calls)
	}
	s.do("POST /lead\n\nphone=5550100199&website=").is(t, 200, "body of 25 bytes")
	s.gets("429 429 200", "POST /lead"+fromClient("198.51.100.1")+"\n\n"+`{"phone":"+1 555-010-0199"}`, parts("phone", "(555) 0100199"), parts("phone", "5550100198"))
}

func TestPolicyResponseHeaders(t *testing.T) {
	s := newPolicySite(t, everywhere(windowOf(1)), func(s *setup) {
		s.CORSOrigins = []string{"*"}
		s.ResponseHeaders = map[string]string{"server": "", "X-Frame-Options": "DENY", "Cache-Control": "max-age=5"}
	})
	s.gets("200", "GET /\nOrigin: https://a.example").withFields(t, "Server", "", "X-Frame-Options", "DENY", "Cache-Control", "max-age=5", "Access-Control-Allow-Origin", "")
	s.gets("429", "GET /").withFields(t, "X-Frame-Options", "DENY", "Cache-Control", "no-store")
	s.ask("GET / HTTP/1.1\r\nOrigin: x\r\nbroken\r\n\r\n").is(t, 400).withFields(t, "X-Frame-Options", "DENY")
}

func TestPolicyExplain(t *testing.T) {
	s := newPolicySite(t, func(s *setup) {
		s.Upstreams["files"] = netedge.UpstreamOptions{Servers: []string{"127.0.0.1:3001"}}
		read := windowOf(300, "user")
		read.AnonymousRate = perMinute(120)
		s.Limits["read"] = read
		s.route("/health").Exempt = true
		s.route("/closed").Deny = true
		r := s.route("/files/*", "read")
		r.Upstream, r.MaxBodyByType = "files", map[string]int64{"image/*": 500 << 20}
	})
	explain := func(method, url string, headers ...string) (string, error) {
		return l7.Explain(&s.setup.Policy, l7.ExplainRequest{Method: method, URL: url, Headers: headers, Client: netip.MustParseAddr("203.0.113.7")})
	}
	got, err := explain("put", "https://app.example/Files/a b#top", "Content-Type: image/png")
	must(t, err)
	if want := `route:     r2
path:      "/files/a b"
upstream:  files (127.0.0.1:3001)
body cap:  500MiB (image/*: 500MiB, default: 10MiB)
limit:     ip: 100/s by ip, token_bucket, burst 200 (--rate)
limit:     read: 300/m by user, fixed_window; without that key, 120/m by ip
risk:      baselines 5MiB and 70/s
`; got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	for url, want := range map[string]string{
		"/health": "the route is exempt", "app.example/closed": "403 denied", "/x/../health": "also:      r0", "/": "token:     verified",
	} {
		if got, err := explain("GET", url, signedInAs("ann", "acme")[1:]); err != nil || !strings.Contains(got, want) {
			t.Errorf("%s: %v\n%s", url, err, got)
		}
	}
	for _, bad := range [][3]string{{"G T", "/", "A: b"}, {"GET", "ftp://a/", "A: b"}, {"GET", "/\r\nA: b", "A: b"}, {"GET", "/", "no colon"}} {
		if _, err := explain(bad[0], bad[1], bad[2]); err == nil {
			t.Errorf("%q is explained", bad)
		}
	}
}
