package configs

import (
	"math"
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7/policy"
	"seawall/netedge"
)

func TestPools(t *testing.T) {
	c := load(t, upstream)
	same(t, "by default", c.Policy.Pools, map[string]policy.Pool{"default": {Streams: c.MaxConns / 2}})
	same(t, "queue timeout", c.Policy.QueueTimeout, 2*time.Second)

	flag, _ := folder(t, "policy.yaml", `
upstreams:
  default: {servers: "https://a", health: /file, server_name: file.internal}
  own: {servers: "b:1", concurrency: 4, streams: off, health: "/up?deep=1"}
  free: {servers: "c:1", concurrency: off}
`)
	p := load(t, flag+"--upstream-concurrency AUTO --max-conns 100 --upstream-health /flag --upstream-server-name flag.internal").Policy
	same(t, "pools", p.Pools, map[string]policy.Pool{
		"default": {Seats: policy.AutoSeats, Streams: 50, Health: "/flag"},
		"own":     {Seats: 4, Streams: math.MaxInt32, Health: "/up?deep=1"},
		"free":    {Streams: 50},
	})
	same(t, "names", []string{p.Upstreams["default"].ServerName, p.Upstreams["own"].ServerName}, []string{"flag.internal", ""})
	same(t, "warnings of a name without TLS", len(load(t, upstream+"--upstream-server-name a").Warnings), 1)
}

func TestProtocolOfAnUpstream(t *testing.T) {
	flag, _ := folder(t, "policy.yaml", `
upstreams:
  secure: {servers: "https://a", protocol: h2}
  mixed: {servers: ["h2c://b:1", "unix:/run/b.sock"], protocol: h2}
  old: {servers: "https://a", protocol: http1}
`)
	same(t, "upstreams", load(t, flag+"--upstream H2C://c").Policy.Upstreams, map[string]netedge.UpstreamOptions{
		"default": {Servers: []string{"c:80"}, HTTP2: true},
		"secure":  {Servers: []string{"https://a:443"}, HTTP2: true},
		"mixed":   {Servers: []string{"b:1", "unix:/run/b.sock"}, HTTP2: true},
		"old":     {Servers: []string{"https://a:443"}},
	})
	for content, want := range map[string]string{
		`upstreams: {a: {servers: "h2c://a:1", protocol: http1}}`:                      "keep one of the two",
		`upstreams: {a: {servers: "a:1", protocol: h3}}`:                               "h2",
		`upstreams: {a: ["h2c://a:1", "b:1"]}`:                                         "one protocol",
		`upstreams: {a: "grpc://a:1"}`:                                                 "want h2c://host:port",
		`upstreams: {a: {servers: "h2c://a:1", send_proxy_protocol: v2}}`:              "send_proxy_protocol: off",
		"upstreams: {a: 'h2c://a:1'}\nlisteners: [{addr: 22, mode: tcp, upstream: a}]": "a relay passes bytes",
	} {
		flag, _ := folder(t, "policy.yaml", content)
		wantError(t, newLoader(t, upstream+flag).Load(keep(new(*Config))), "policy.yaml:", want)
	}
}

func TestClusterKeysOfALimit(t *testing.T) {
	p := loadFile(t, `
on_redis_error: closed
limits:
  exact: {rate: 1/s, sync: strict}
  paid: {credits: 2, initial: 0, refund_on: [502, 504], on_redis_error: local}
  free: {credits: off, initial: 5}
`).Policy
	const usual = counters.SlidingWindow
	same(t, "limits", p.Limits, map[string]policy.Limit{
		"exact": {Rate: perSecond(1), Algorithm: usual, Sync: counters.Strict, OnRedisError: counters.FailClosed},
		"paid":  {Credits: 2, RefundOn: []int{502, 504}, Algorithm: usual},
		"free":  {Algorithm: usual, OnRedisError: counters.FailClosed},
	})
	same(t, "the address limit", p.OnRedisError, counters.FailClosed)
}

func TestAdminAndStateFolders(t *testing.T) {
	same(t, "by default", load(t, upstream).Admin, Admin{Addr: "127.0.0.1:9901", IsDefault: true})
	same(t, "a bare port", load(t, upstream+"--admin 9902").Admin, Admin{Addr: "127.0.0.1:9902"})
	same(t, "a name", load(t, upstream+"--admin http://ops.internal:1/").Admin, Admin{Addr: "ops.internal:1", Hosts: []string{"ops.internal"}})
	for line, want := range map[string][3]string{
		"XDG_STATE_HOME=/x " + upstream:                 {"/x/seawall", "/x/seawall/port-8080", "/x/seawall/port-8080"},
		"XDG_STATE_HOME=/x " + upstream + "--listen :0": {"/x/seawall", "", "/x/seawall/port-0"},
		"HOME=/h STATE_DIRECTORY=/s " + upstream:        {"/s", "/s", "/s"},
		"HOME=/h " + upstream + "--state-dir /d":        {"/d", "/d", "/d"},
		upstream:                                        {},
	} {
		c := load(t, line)
		same(t, line, [3]string{c.StateDir, c.ChangesDir, c.CreditsDir}, want)
	}
}

func TestACommandNeedsOnlyTheTokenOfAllTheFiles(t *testing.T) {
	flag, _ := folder(t, "policy.yaml", "admin: 9902\nadmin_token_file: token\njwt: {jwks_file: missing.json}", "token", "\ufeffthe-token\r\n")
	remote, err := newLoader(t, flag).Remote()
	same(t, "error", err, nil)
	same(t, "settings", remote.Admin, Admin{Addr: "127.0.0.1:9902", Token: []byte("the-token")})
	for flags, want := range map[string][]string{
		"XDG_STATE_HOME=/x":                     {"/x/seawall", "/var/lib/seawall"},
		"XDG_STATE_HOME=/x --admin 192.0.2.1:1": {"/x/seawall"},
		"XDG_STATE_HOME=/x --state-dir /d":      {"/d"},
	} {
		remote, _ = newLoader(t, flags).Remote()
		same(t, flags, remote.StateDirs, want)
	}
}

func TestWrongOperatorKeys(t *testing.T) {
	for content, want := range map[string]string{
		"upstream_concurrency: 0":                                "or auto",
		"upstream_health: health":                                "such as /health",
		`upstream_health: "/a\r\nb: c"`:                          "such as /health",
		"upstream_server_name: 'a:443'":                          "without a port",
		"ready_path: /ready?x":                                   "without a query",
		"challenge: on":                                          "always",
		"challenge_bits: 25":                                     "1 to 24",
		"admin: here":                                            "127.0.0.1:9901",
		"admin_token_file: words":                                "one word",
		"limits: {a: {rate: 1/s, initial: 5}}":                   "need credits",
		"limits: {a: {rate: 1/s, credits: 1}}":                   "no rate",
		"limits: {a: {credits: 1, initial: -1}}":                 "from 0",
		"limits: {a: {rate: 1/s, sync: exact}}":                  "strict",
		"routes: [{cache: 5m}]":                                  "want off",
		"routes:\n- cache:\n    keep_query:":                     "[] drops",
		"routes: [{cache: {miss_limit: none}}]":                  "miss_limit",
		"listeners: [{addr: 80, redirect: http}]":                "want https",
		"listeners: [{addr: 80, mode: tcp, acme_webroot: /tmp}]": "a relay has no requests",
	} {
		flag, _ := folder(t, "policy.yaml", content, "words", "two words")
		wantError(t, newLoader(t, upstream+flag).Load(keep(new(*Config))), "policy.yaml:", want)
	}
}
