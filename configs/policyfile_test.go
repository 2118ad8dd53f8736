package configs

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7/policy"
	"seawall/netedge"
)

// folder writes the files, given as names and contents in turn, and returns the flag for the first.
func folder(t *testing.T, files ...string) (flag, dir string) {
	t.Helper()
	dir = t.TempDir()
	for i := 0; i < len(files); i += 2 {
		writeFile(t, filepath.Join(dir, files[i]), files[i+1])
	}
	return "--config " + filepath.Join(dir, files[0]) + " ", dir
}

func loadFile(t *testing.T, content string, files ...string) *Config {
	t.Helper()
	flag, _ := folder(t, append([]string{"policy.yaml", content}, files...)...)
	return load(t, upstream+flag)
}

const testSecret = "a secret that is long enough for HS256"

func TestFlagBeatsEnvironmentBeatsFile(t *testing.T) {
	flag, dir := folder(t, "policy.yaml", `
rate: 1/s
max_body: 1k
Max-Header: 2k
deny: deny.txt
spool_dir: .
shm: table
listeners: [{addr: ":81"}, ":82"]
upstreams:
  default: {servers: ["a:1"], send_proxy_protocol: v2}
  app: unix:app.sock
`, "deny.txt", "192.0.2.1")
	c := load(t, "SEAWALL_RATE=2/s SEAWALL_MAX_BODY=3k SEAWALL_CONFIG=other.yaml "+flag+"--rate 4/s --listen :83 --upstream b:2")
	same(t, "settings", fmt.Sprint(c.Policy.Default.Rate, c.Policy.Default.MaxBody, c.Policy.MaxHeader), "4/s 3072 2048")
	same(t, "listeners", fmt.Sprint(len(c.Listeners), c.Listeners[0].Addr), "1:83")
	same(t, "upstreams", c.Policy.Upstreams, map[string]netedge.UpstreamOptions{
		"default": {Servers: []string{"b:2"}, SendProxyProtocol: 2}, "app": {Servers: []string{"unix:" + dir + "/app.sock"}},
	})
	same(t, "paths", []string{c.Policy.SpoolDir, c.Table.Path}, []string{dir, dir + "/table"})
	same(t, "denied", c.Policy.Deny.Contains(netip.MustParseAddr("192.0.2.1")), true)
	same(t, "listeners of the file", len(load(t, flag).Listeners), 2)
}

func TestListenersHaveTheirOwnSettings(t *testing.T) {
	c := loadFile(t, `
min_rate: 1KiB/s
header_timeout: 3s
listeners:
  - {addr: ":80", bans: request, idle_timeout: 5s}
  - {addr: ":22", mode: tcp, upstream: ssh, conns_per_ip: 20, first_byte_timeout: 10s, bans: off}
  - {addr: ":25", mode: tcp, min_rate: 10B/s, proxy_protocol: true, trusted_proxy: 10.0.0.0/8}
upstreams: {ssh: {servers: ["127.0.0.1:2222"]}}
`)
	var got []string
	for _, l := range c.Listeners {
		r := l.Rules
		got = append(got, fmt.Sprint(l.Mode(), "[", r.Scope, "] ", r.ConnsPerIP, r.MinRate, r.HeaderTimeout, r.IdleTimeout, r.Bans, r.ProxyProtocol))
	}
	same(t, "rules", got, []string{"http[] 256 1024 3s 5s 1 false", "tcp[:22] 20 0 3s 1m0s 2 false", "tcp[] 256 10 3s 1m0s 0 true"})
	same(t, "relay", *c.Listeners[1].Relay, Relay{netedge.UpstreamOptions{Servers: []string{"127.0.0.1:2222"}}, time.Minute, 10 * time.Second})

	flag, _ := folder(t, "relay.yaml", "listeners: [{addr: 22, mode: tcp, upstream: ssh}]\nupstreams: {ssh: 'a:22'}")
	same(t, "a relay needs no default upstream", len(load(t, flag).Listeners), 1)
}

func TestRoutesDeriveTheirTerms(t *testing.T) {
	routes := loadFile(t, `
rate: 5/s
burst: 20
max_body: 2MiB
routes:
  - {path: /a}
  - {path: /b, rate: 600/m, max_body: 2KiB}
  - {path: /c, burst: 3, risk: {size: 500B}}
  - {path: /d, rate: off, max_body: {multipart/form-data: 500MiB, default: 1MiB}}
  - {path: /e, max_body: {image/*: off}}
  - {path: /f, risk: off}
`).Policy.Routes
	var got []string
	for _, r := range routes {
		got = append(got, fmt.Sprintln(r.Name, r.OwnRate, r.Rate, r.Burst, formatSize(r.MaxBody), formatSize(r.RiskSize), r.RiskRate))
	}
	same(t, "terms", strings.Join(got, ""), `route-1 false 5/s 20 2MiB 1MiB 7/2s
route-2 true 600/m 600 2KiB 1KiB 420/m
route-3 true 5/s 3 2MiB 500B 7/2s
route-4 true off 0 1MiB 250MiB off
route-5 false 5/s 20 2MiB off 7/2s
route-6 false 5/s 20 2MiB off off
`)
}

const everything = `# Every section.
version: 1
jwt: {secret_file: secret, algorithms: HS256, issuer: me, audience: [a, b], cookie: t, forward: {sub: X-User}, verified_header: X-Ok}
strip_headers: ["X-Internal-*"]
response_headers:
  Server:
  X-Version: 1.10
cors_origins: https://app.example
keys:
  user: {claim: sub}
  api: {header: X-Key, values_file: digests}
  who: {first_of: [user, api]}
  phone: {field: a.b, normalize: digits, last_digits: 10, values_per_ip: off}
limits:
  usual: &usual {rate: 10/m, by: who, warn_at: 80%}
  bucket:
    <<: *usual
    by: [user, path]
    algorithm: token_bucket
    refill: interval
    burst: 5
    if_missing: skip
    dry_run: yes
    reply: {json: {z: 1, a: [true, null, "2", 007, 'x"y']}}
  seats: {concurrent: 2}
routes:
  - name: form
    host: "*.example"
    path: [/a, /b/*]
    methods: POST
    query: {v: [1, ""]}
    headers: {X-App: mobile}
    limits: [usual, bucket]
    failure_status: [401, 5xx]
    allow_from: [10.0.0.0/8]
    honeypot:
      field: website
      reply:
        html: |
          <p>Thanks</p>
  - {name: hook, path: /hook, exempt: true, signature: {scheme: hmac-sha256, secret_file: secret, header: X-Sig, prefix: "v1 ", encoding: base64}}
`

func loadEverything(t *testing.T, content string) *policy.Policy {
	t.Helper()
	return loadFile(t, content, "secret", testSecret+"\r\n", "digests", fmt.Sprintf("# keys\n%X  -\n", sha256.Sum256([]byte("key")))).Policy
}

func TestEverySection(t *testing.T) {
	p := loadEverything(t, everything)
	same(t, "jwt", *p.JWT, policy.JWT{
		Secret: []byte(testSecret), Algorithms: []string{"HS256"}, Issuer: "me", Audiences: []string{"a", "b"}, Cookie: "t",
		Forward: map[string]string{"sub": "X-User"}, VerifiedHeader: "X-Ok",
	})
	same(t, "headers", fmt.Sprint(p.StripHeaders, p.ResponseHeaders, p.CORSOrigins), "[X-Internal-*] map[Server: X-Version:1.10] [https://app.example]")
	same(t, "keys", p.Keys, map[string]policy.Key{
		"user":  {Claim: "sub", ValuesPerIP: 16},
		"api":   {Header: "X-Key", Listed: true, Digests: [][32]byte{sha256.Sum256([]byte("key"))}, ValuesPerIP: 16},
		"who":   {FirstOf: []string{"user", "api"}, ValuesPerIP: 16},
		"phone": {Field: "a.b", Normalize: policy.Digits, LastDigits: 10},
	})
	rate := counters.Rate{Count: 10, Per: time.Minute}
	same(t, "limits", p.Limits, map[string]policy.Limit{
		"usual": {Rate: rate, Algorithm: counters.SlidingWindow, By: []string{"who"}, WarnAt: 80},
		"seats": {Concurrent: 2, Algorithm: counters.SlidingWindow},
		"bucket": {
			Rate: rate, Algorithm: counters.IntervalBucket, Burst: 5, By: []string{"user", "path"}, WarnAt: 80, IfMissing: policy.Skip, DryRun: true,
			Reply: &policy.Reply{Status: 429, ContentType: "application/json", Body: []byte(`{"z":1,"a":[true,null,"2","007","x\"y"]}`)},
		},
	})
	form, hook := p.Routes[0], p.Routes[1]
	same(t, "match", form.Match, policy.Match{
		Hosts: []string{"*.example"}, Paths: []string{"/a", "/b/*"}, Methods: []string{"POST"},
		Query: map[string][]string{"v": {"1", ""}}, Headers: map[string][]string{"X-App": {"mobile"}},
	})
	same(t, "failures", fmt.Sprint(len(form.FailureStatus), form.FailureStatus[:3]), "101 [401 500 501]")
	same(t, "allow_from", form.Deny && form.AllowFrom.Contains(netip.MustParseAddr("10.1.1.1")), true)
	same(t, "honeypot", *form.Honeypot, policy.Honeypot{
		Field: "website", Reply: policy.Reply{Status: 200, ContentType: "text/html; charset=utf-8", Body: []byte("<p>Thanks</p>\n")},
	})
	same(t, "signature", *hook.Signature, policy.Signature{Scheme: "hmac-sha256", Secret: []byte(testSecret), Header: "X-Sig", Prefix: "v1 ", Encoding: "base64"})
}

func TestSavedFormsOfAPolicyReadAlike(t *testing.T) {
	const literal = "|\n          <p>Thanks</p>" // in which spaces and line ends count
	clean := strings.Replace(everything, literal, "Thanks", 1)
	want, forms := loadEverything(t, clean), savedForms(clean)
	forms["document marks"] = "%YAML 1.2\n---\n" + clean + "...\n"
	forms["pasted from a page"] = strings.NewReplacer("  ", "\u00a0\u00a0", ": ", ":\u00a0", "- ", "-\u00a0").Replace(clean)
	forms["trailing mark"] = "# About.\n---\n" + clean + "---\n# The end.\n"
	for form, content := range forms {
		same(t, form, loadEverything(t, content), want)
	}
}

func TestEmptyAllowFromAdmitsNobody(t *testing.T) {
	route := loadFile(t, "routes: [{path: /admin, allow_from: office.txt}]", "office.txt", "# nobody yet\n").Policy.Routes[0]
	same(t, "denied", route.Deny && route.AllowFrom == nil, true)
}

func TestWrongFiles(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for content, want := range map[string]string{
		" \n":                                                "policy.yaml is empty",
		"\nmax_bdy: 1k":                                      "policy.yaml:2: max_bdy: unknown key; did you mean max_body?",
		"novelty: on\nVersion: 2":                            `:2: Version: this Seawall reads version 1 of the format, not "2"`,
		"version: [1]":                                       ":1: version: want a single value",
		"config: other.yaml":                                 ":1: config: unknown key",
		"rate: fast":                                         `:1: rate: "fast": want a rate`,
		"upstream: https://a/b":                              "only a host and port",
		"rate:":                                              ":1: rate: the value is missing",
		"rate: [1/s]":                                        "want a single value",
		"rate:1/s":                                           "space after the colon",
		"rate: 1/s\nrate: 2/s":                               `:2: not YAML: mapping key "rate" already defined`,
		"max_body: 1k\nMax-Body: 2k":                         ":2: Max-Body: already set on line 1",
		"rate: 1/s\n---\nrate: 2/s":                          ":3: a second document",
		"routes:\n  - path: /a\n   rate: 1/s":                "indented like its neighbours",
		"rate: !env RATE":                                    ":1: YAML's tags",
		"routes:\n\t- path: /a":                              "indent with spaces",
		"routes:\n  - path: *.php":                           "in quotes",
		"routes:\n  - path: /caf\xe9":                        ":2: a character is not UTF-8",
		"routes:\n  - path: “/a”":                            ":2: typographic quotes",
		"routes:\n  - path: /a\n    limit: x":                ":3: routes[0].limit: unknown key; did you mean limits?",
		"routes:\n  - path:\n    deny: true":                 ":2: routes[0].path: the value is missing",
		"routes:\n  - {path: [], deny: true}":                "routes[0].path: the value is missing",
		"routes:\n  - {}":                                    "want a route",
		"routes: [{max_body: {others: 1k}}]":                 "want a media type",
		"routes: [{risk: high}]":                             "want off, or baselines",
		"routes: [{honeypot: {}}]":                           "field is missing",
		"routes: [{failure_status: 4x}]":                     "such as 4xx",
		"limits: {a: 10/m}":                                  "limits.a: want keys and values",
		"limits: {a: {by: ip}}":                              "want rate or concurrent",
		"limits: {a: {rate: 1/s, refill: greedy}}":           "needs algorithm: token_bucket",
		"limits: {a: {algorithm: sliding}}":                  "sliding_window",
		"limits: {a: {warn_at: 0.8}}":                        "80%",
		"limits: {a: {reply: {text: a, html: b}}}":           "only one of",
		"jwt: {secret_file: missing}":                        ":1: jwt.secret_file: cannot read",
		"jwt: {secret_file: empty}":                          "the file is empty",
		"keys: {k: {values_file: raw}}":                      "raw:2: want a SHA-256",
		"secret_file: short":                                 "at least 16 bytes",
		"redis: 'redis://:hunter2@host:port'":                ":1: redis: ",
		"listen: []":                                         ":1: listen: want at least one",
		"listen: 80\nlisteners: [81]":                        ":2: listeners: the key listen also",
		"upstream: a:1\nupstreams: {default: b:1}":           ":2: upstreams.default: the key upstream also",
		"upstreams: {a: {}}":                                 "want servers",
		"listeners: [{mode: tcp}]":                           "addr is missing",
		"listeners: [{addr: 80, rate: 1/s}]":                 "listeners[0].rate: unknown key",
		"listeners: [{addr: 80, upstream: a}]":               "name it in a route",
		"listeners:\n- 80\n- {addr: 81, proxy_protocol: on}": ":3: listeners[1]: the PROXY protocol",
		"upstreams: {ssh: a:1}\nlisteners: [{addr: 1, mode: tcp, upstream: shh}]": ":2: listeners[0].upstream: no upstream is named \"shh\"; did you mean ssh?",
		"limits: {login: {rate: 1/s}}\nroutes:\n- path: /a\n  limits:\n  - logn":  ":5: routes[0].limits[0]: ",
		"keys: {user: {header: X-User}}\nlimits:\n  a: {rate: 1/s, by: usr}":      "did you mean user?",
		bomb:                        "with aliases written out",
		strings.Repeat("[", 100000): "brackets are open",
	} {
		flag, _ := folder(t, "policy.yaml", content, "empty", "\n", "short", "short", "raw", "# keys\nhunter2\n")
		err := newLoader(t, upstream+flag).Load(keep(new(*Config)))
		wantError(t, err, want)
		if err != nil && (strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "\n")) {
			t.Errorf("want one line without the secret: %v", err)
		}
	}
}

func TestSecrets(t *testing.T) {
	checkParser(t, func(s string) (string, error) { secret, err := parseSecret([]byte(s)); return string(secret), err }, map[string]string{
		"abc": "abc", "\ufeffabc\r\n": "abc", "pässword\n": "pässword", toUTF16("\ufeffabc\r\n", binary.LittleEndian): "abc",
		"\x9f\x00\r\xe1 \n": "\x9f\x00\r\xe1 \n",
	}, "", "\r\n")
	warnings := loadFile(t, "secret_file: secret", "secret", "replace-me with a real secret").Warnings
	same(t, "warnings about a placeholder", len(warnings), 1)
}

func TestAFileThatIsRefusedDoesNotHoldUpOthers(t *testing.T) {
	keys, err := os.ReadFile("saas/jwks.json")
	if err != nil {
		t.Fatal(err)
	}
	flag, dir := folder(t, "policy.yaml", "jwt: {jwks_file: keys}\ndeny: deny", "keys", string(keys), "deny", "")
	var config *Config
	loader := newLoader(t, upstream+flag)
	if err := loader.Load(keep(&config)); err != nil {
		t.Fatal(err)
	}
	writeFile(t, dir+"/policy.yaml", "only a reload reads this")
	writeFile(t, dir+"/keys", "{")
	writeFile(t, dir+"/deny", "192.0.2.1")
	changed, err := loader.Poll(keep(&config))
	same(t, "first poll", fmt.Sprint(changed, err), "[] <nil>")
	changed, err = loader.Poll(keep(&config))
	wantError(t, err, "jwt.jwks_file")
	same(t, "changed", changed, []string{dir + "/deny"})
	same(t, "keys", config.Policy.JWT.JWKS, keys)
	same(t, "denied", config.Policy.Deny.Contains(netip.MustParseAddr("192.0.2.1")), true)
}

func TestNeedsRestart(t *testing.T) {
	started := loadFile(t, "redis: 'redis://:old@host'\nrate: 1/s")
	next := loadFile(t, "redis: 'redis://:new@host'\nrate: 2/s\nmax_keys: 1000\nsync_interval: 100ms\nlisten: 81")
	same(t, "keys", next.NeedsRestart(started), []string{"redis", "max_keys"})
}

func TestDocumentedPoliciesLoad(t *testing.T) {
	keys, err := readText("saas/jwks.json")
	if err != nil {
		t.Fatal(err)
	}
	certificate, private := selfSigned(t)
	cert, key := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	for _, name := range []string{
		"getting-started", "under-attack", "tasks/members", "tasks/grpc", "reference/policy-file", "reference/upstreams", "reference/routes",
		"reference/limits", "reference/credits", "reference/identity", "reference/crawlers", "reference/cache", "reference/sites", "reference/rules",
	} {
		page, err := readText(filepath.Join("..", "docs", name+".md"))
		if err != nil {
			t.Fatal(err)
		}
		examples := strings.Split(page, "```yaml\n")[1:]
		for _, rest := range examples {
			example, _, _ := strings.Cut(rest, "```")
			flag, _ := folder(t, "policy.yaml", example, "keys.json", keys, "keys.sha256", "", "pay.secret", testSecret,
				"example.pem", cert, "example.key", key, "down.html", "down", "slow.html", "slow", "users.htpasswd", "ann:"+shaHash, "places.mmdb", samplePlaces(t))
			load(t, "REDIS_PASSWORD=a "+upstream+flag)
		}
		if len(examples) == 0 {
			t.Errorf("found no examples in %s", name)
		}
	}
}

func FuzzPolicyFile(f *testing.F) {
	f.Add(everything)
	f.Add("sites:\n- {hosts: [a, '*.b'], preset: gitea, limits: {x: {rate: 1/s}}, routes: [{path: /a, redirect: '/b{uri}', limits: x}]}\nrate: ${env:A:-1/s}\n")
	f.Add("limits: {a: &a {rate: 1/s, reply: {json: [1]}}, b: {<<: [*a]}}\nroutes:\n- limits: a\n  max_body: {a/b: 1k}\n")
	f.Add("---\nlisteners:\n- {addr: 22, mode: tcp, upstream: a}\nupstreams:\n  ? a\n  : >-\n    b:1\n")
	f.Fuzz(func(t *testing.T, typed string) {
		// With this name every relative path fails to open. Absolute ones would read this machine's files.
		const name = os.DevNull + "/policy.yaml"
		if strings.Contains(strings.ToLower(typed), "include") && strings.Contains(typed, "/") {
			return
		}
		file, _, err := decodePolicyFile(content{text{value: name, where: "--config"}, []byte(typed)}, reader{})
		if err == nil && !namesFiles(file.root.node) {
			err = newLoader(t, upstream).build(sources{file: file, files: watchlist{}}, func(c *Config) error {
				if c.String() == "" {
					t.Error("no description")
				}
				return nil
			})
		}
		if err != nil && !strings.HasPrefix(err.Error(), name) && !strings.HasPrefix(err.Error(), "--") {
			t.Errorf("the error does not say where: %v", err)
		}
	})
}

func namesFiles(n *node) bool {
	for _, c := range n.children {
		key := plainKey(c.key)
		isFile := strings.HasSuffix(key, "_file") || strings.HasPrefix(key, "allow") || key == "deny" && c.kind != bareWord || key == "trusted_proxy" ||
			strings.HasPrefix(key, "tls") || key == "acme_webroot" || key == "basic_auth" || key == "error_pages"
		if isFile && strings.ContainsAny(string(c.appendJSON(nil)), "/") || namesFiles(c.node) {
			return true
		}
	}
	return false
}
