package configs

import (
	"strconv"
	"time"

	"seawall/counters"
	"seawall/l7/policy"
	"seawall/netedge"
)

// values are the settings after parsing. Zero is off.
type values struct {
	// A setting that is passed on as it is goes straight into one of these. route and rules are the top level's.
	result Config
	policy policy.Policy
	route  policy.Route
	rules  netedge.Rules

	config, tlsCert, tlsKey    text
	secretFile, adminTokenFile text
	listen, upstream           []string
	mode, body, stateDir       string

	domain     []string
	preset     string
	acmeCAFile text

	upstreamHealth      optional[string]
	upstreamCAFile      text
	upstreamServerName  string
	upstreamConcurrency int
	upstreamStreams     optional[int]

	maxConns, minRate, riskSize optional[int64]
	connsPerIP, streamsPerIP    optional[int]
	riskRate                    optional[counters.Rate]
	shm, clientIPHeader         optional[string]
	trustedProxy, allow, deny   []addressEntry
	geo                         []text
	firstByteTimeout            time.Duration
	ipv6Prefix                  int64
	shieldCookie, rateIsGiven   bool
}

// optional is a value whose default derives from other settings.
type optional[T any] struct {
	value T
	isSet bool
}

func (o optional[T]) or(derived T) T {
	if o.isSet {
		return o.value
	}
	return derived
}

type group struct {
	title    string
	settings []*setting
}

// table holds every setting, bound to the fields of one values.
type table []group

func (t table) all() []*setting {
	var all []*setting
	for _, g := range t {
		all = append(all, g.settings...)
	}
	return all
}

func (v *values) table() table {
	return table{
		{"Where traffic comes from and goes", []*setting{
			{name: "config", arg: "FILE", traits: outsideFile, store: fileName(&v.config),
				help: "Policy file, in YAML: any of these settings, and routes, limits and keys. SIGHUP reads it again."},
			{name: "watch", initial: "off", store: one(&v.result.Watch, parseSwitch),
				help: "Reload the policy file when it changes."},
			{name: "listen", arg: "ADDR", initial: ":8080", traits: repeatable, store: list(&v.listen, parseListen),
				help: "Address to serve; without a host, both IP families. Where a site has a certificate, :443 and :80 unless set."},
			{name: "upstream", arg: "ADDR", traits: repeatable, store: servers(&v.upstream),
				help: "Server to protect: host:port, http://host:port, https://host:port, h2c://host:port or unix:PATH."},
			{name: "upstream-health", arg: "PATH", store: maybe(&v.upstreamHealth, orOff(parseTarget)),
				help: "Ask each of those servers for this path at intervals, and pass over one that fails."},
			{name: "upstream-ca-file", arg: "FILE", derived: "the system's", store: fileName(&v.upstreamCAFile),
				help: "The authorities that vouch for those servers under https, in PEM."},
			{name: "upstream-server-name", arg: "NAME", derived: "each server's host", store: one(&v.upstreamServerName, parseHostName),
				help: "The name that their certificates must bear."},
			{name: "mode", arg: "http|tcp", initial: "http", traits: perListener, store: one(&v.mode, oneOf("http", "tcp")),
				help: "tcp relays bytes, under the connection limits and deadlines."},
			{name: "upstream-timeout", arg: "D", initial: "60s", store: one(&v.route.UpstreamTimeout, orOff(parseDuration)),
				help: "Longest wait for a reply's head, and between its bytes (streams aside)."},
		}},
		{"A whole site", []*setting{
			{name: "domain", arg: "NAME", traits: repeatable, store: list(&v.domain, parseSiteHost),
				help: "Serve this name on :443 with a certificate from ACME, and redirect :80. Other hosts get 404."},
			{name: "preset", arg: "NAME", store: one(&v.preset, orOff(parsePreset)),
				help: "The shield, routes, limits and members for cgit, forgejo, gitea, mediawiki or wordpress."},
			{name: "compress", initial: "off", store: one(&v.route.Compress, parseSwitch),
				help: "Send text in zstd or gzip, where the upstream has sent it plain."},
			{name: "acme-email", arg: "ADDR", store: one(&v.result.Certificates.Email, parseEmail),
				help: "The contact for the account at the authority."},
			{name: "acme-url", arg: "URL", derived: "Let's Encrypt", store: one(&v.result.Certificates.Directory, parseDirectory),
				help: "The authority's ACME directory. Using it accepts its terms of service."},
			{name: "acme-ca-file", arg: "FILE", derived: "the system's", store: fileName(&v.acmeCAFile),
				help: "The authorities that vouch for that directory, in PEM."},
		}},
		{"The shield", []*setting{
			{name: "shield", initial: "off", store: one(&v.policy.Shield, parseSwitch),
				help: "Keep the site up under scraper fleets: seats at each upstream, shared by rank and cohort, and a challenge for a crowd that is made to wait."},
			{name: "shield-cookie", arg: "on|off", initial: "on", store: one(&v.shieldCookie, parseSwitch),
				help: "The cookie by which the shield knows returning visitors. off sets none in calm times."},
		}},
		{"Connections and slow clients", []*setting{
			{name: "max-conns", arg: "N", derived: "from the open-file limit", store: maybe(&v.maxConns, orOff(parseCount)),
				help: "Client connections in all. At the cap, a newcomer replaces the least useful one."},
			{name: "conns-per-ip", arg: "N", derived: "an eighth of the slots, from 256 to 1024", traits: perListener, store: maybe(&v.connsPerIP, orOff(parseInt)),
				help: "Open connections per address, counted from accept."},
			{name: "conn-rate", arg: "RATE", initial: "200/s", traits: perListener, store: one(&v.rules.ConnRate, orOff(parseRate)),
				help: "New connections per address."},
			{name: "header-timeout", arg: "D", initial: "10s", traits: perListener, store: one(&v.rules.HeaderTimeout, orOff(parseDuration)),
				help: "Time for a whole request head, PROXY line or TLS handshake."},
			{name: "idle-timeout", arg: "D", initial: "60s", traits: perListener, store: one(&v.rules.IdleTimeout, orOff(parseDuration)),
				help: "Time between requests."},
			{name: "stream-idle-timeout", arg: "D", initial: "1h", traits: perListener, store: one(&v.rules.StreamIdleTimeout, orOff(parseDuration)),
				help: "Silence both ways in a WebSocket, an event stream or a TCP relay."},
			{name: "first-byte-timeout", arg: "D", initial: "off", traits: perListener, store: one(&v.firstByteTimeout, orOff(parseDuration)),
				help: "In tcp mode, time for a client to send its first byte."},
			{name: "min-rate", arg: "BYTES/s", derived: "256B/s; off in tcp mode", traits: perListener, store: maybe(&v.minRate, orOff(parseByteRate)),
				help: "Slowest a client may send a body or read a reply."},
			{name: "min-rate-grace", arg: "D", initial: "15s", traits: perListener, store: one(&v.rules.MinRateGrace, parseDuration),
				help: "Longest stall in sending that is forgiven."},
		}},
		{"TLS and HTTP/2", []*setting{
			{name: "tls-cert", arg: "FILE", store: fileName(&v.tlsCert),
				help: "Serve TLS, with HTTP/2: the certificate and its chain, in PEM. It is read again when it changes."},
			{name: "tls-key", arg: "FILE", store: fileName(&v.tlsKey),
				help: "Its private key."},
			{name: "streams-per-ip", arg: "N", derived: "an eighth of the slots, from 1024 to 4096", traits: perListener, store: maybe(&v.streamsPerIP, orOff(parseInt)),
				help: "Open HTTP/2 streams per address."},
			{name: "reset-rate", arg: "RATE", initial: "200/s", traits: perListener, store: one(&v.rules.ResetRate, orOff(parseRate)),
				help: "HTTP/2 streams that an address may cancel."},
		}},
		{"Request size", []*setting{
			{name: "max-header", arg: "SIZE", initial: "32KiB", store: one(&v.policy.MaxHeader, orOff(parseSize)),
				help: "Largest request head."},
			{name: "max-body", arg: "SIZE", initial: "10MiB", store: one(&v.route.MaxBody, orOff(parseSize)),
				help: "Largest request body."},
			{name: "body", arg: "buffer|stream", initial: "buffer", store: one(&v.body, parseBodyMode),
				help: "buffer asks the upstream only once the body is whole; stream sends it as it comes."},
			{name: "spool-size", arg: "SIZE", initial: "1GiB", store: one(&v.policy.SpoolSize, orOff(parseSize)),
				help: "Disk for large bodies, and for replies that a client reads slowly."},
			{name: "spool-dir", arg: "DIR", derived: "the temp folder", store: path(&v.policy.SpoolDir),
				help: "Where those are kept."},
		}},
		{"Request rate, risk and bans", []*setting{
			{name: "rate", arg: "RATE", initial: "100/s", store: one(&v.route.Rate, orOff(parseRate)),
				help: "Requests per address: the token bucket named ip."},
			{name: "burst", arg: "N", derived: "3000; for a rate that you give, its count, or twice that per second", store: one(&v.route.Burst, parseCount),
				help: "That bucket's capacity."},
			{name: "risk-size", arg: "SIZE", derived: "50% of the body cap", store: maybe(&v.riskSize, orOff(parseSize)),
				help: "A client over both this size and --risk-rate is refused, and held to less for a while."},
			{name: "risk-rate", arg: "RATE", derived: "70% of the address rate", store: maybe(&v.riskRate, orOff(parseRate)),
				help: "The rate of that joint rule."},
			{name: "ban-time", arg: "D", initial: "1m", store: one(&v.policy.BanTime, orOff(parseDuration)),
				help: "A first automatic ban. It doubles on repeats, up to a day."},
			{name: "ban-private", initial: "off", store: one(&v.policy.BanPrivate, parseSwitch),
				help: "Also ban 127.0.0.1, ::1 and private addresses, which are otherwise only limited."},
			{name: "nftables", initial: "off", traits: needsRestart, store: one(&v.result.NFTables, parseSwitch),
				help: "Also drop banned addresses in the kernel, on Seawall's ports only. Needs CAP_NET_ADMIN."},
			{name: "dry-run", initial: "off", store: one(&v.policy.DryRun, parseSwitch),
				help: "Count and log what limits, risk, bans and the shield would refuse, and let it pass."},
		}},
		{"Overload", []*setting{
			{name: "upstream-concurrency", arg: "N|auto", derived: "off; auto under the shield", store: one(&v.upstreamConcurrency, orOff(parseSeats)),
				help: "Requests at each upstream at once; the rest queue fairly. auto finds the number from its latency."},
			{name: "queue-timeout", arg: "D", initial: "2s", store: one(&v.policy.QueueTimeout, orOff(parseDuration)),
				help: "Longest wait in that queue, then 503."},
			{name: "upstream-streams", arg: "N", derived: "half of --max-conns", store: maybe(&v.upstreamStreams, orOff(parseInt)),
				help: "Long polls, streams and streamed uploads at each upstream that has a queue."},
			{name: "cache-size", arg: "SIZE", initial: "off", store: one(&v.policy.CacheSize, orOff(parseSize)),
				help: "Memory for the replies that the upstream marks fresh."},
			{name: "challenge", arg: "off|auto|always", derived: "off; auto under the shield", store: one(&v.policy.Challenge, parseChallenge),
				help: "Proof of work for browsers; auto asks only strangers in an overload, and tightened clients."},
			{name: "challenge-bits", arg: "N", initial: strconv.Itoa(policy.UsualChallengeBits), store: one(&v.policy.ChallengeBits, parseChallengeBits),
				help: "How hard that work is. Each bit doubles it."},
		}},
		{"Who the client is", []*setting{
			{name: "trusted-proxy", arg: "CIDR|FILE", traits: repeatable | perListener, store: addresses(&v.trustedProxy),
				help: "Peers that may name the client, such as a load balancer or CDN."},
			{name: "trusted-only", initial: "off", traits: perListener, store: one(&v.rules.TrustedOnly, parseSwitch),
				help: "Refuse every other peer."},
			{name: "client-ip-header", arg: "NAME", derived: "X-Forwarded-For; none under the PROXY protocol", store: maybe(&v.clientIPHeader, parseClientIPHeader),
				help: "Where a trusted proxy names the client: also Forwarded, CF-Connecting-IP, X-Real-IP."},
			{name: "proxy-protocol", initial: "off", traits: perListener, store: one(&v.rules.ProxyProtocol, parseSwitch),
				help: "Expect a PROXY v1 or v2 header from trusted peers."},
			{name: "ipv6-prefix", arg: "N", initial: "64", store: one(&v.ipv6Prefix, parsePrefixLength),
				help: "How many bits of an IPv6 address make one client."},
			{name: "allow", arg: "CIDR|FILE", traits: repeatable, store: addresses(&v.allow),
				help: "Addresses that are never limited. Allow beats deny."},
			{name: "deny", arg: "CIDR|FILE", traits: repeatable, store: addresses(&v.deny),
				help: "Addresses that are never admitted. Files are read again when they change."},
			{name: "geo", arg: "FILE", traits: repeatable, store: fileNames(&v.geo),
				help: "ASNs and countries for rules, limits and groups: an .mmdb file from MaxMind, DB-IP or IPinfo. It is read again when it changes."},
		}},
		{"Several nodes", []*setting{
			{name: "redis", arg: "URL", traits: needsRestart | secret, store: one(&v.result.Redis.URL, orOff(parseRedisURL)),
				help: "Redis through which nodes sum their counts."},
			{name: "redis-prefix", arg: "NAME", initial: "seawall", traits: needsRestart, store: one(&v.result.Redis.Prefix, parseRedisPrefix),
				help: "Nodes with one prefix are one cluster."},
			{name: "sync-interval", arg: "D", initial: "100ms", traits: needsRestart, store: one(&v.result.Redis.SyncInterval, parseDuration),
				help: "Time between syncs."},
			{name: "on-redis-error", arg: "local|open|closed", initial: "local", store: one(&v.policy.OnRedisError, choice(failModes)),
				help: "While Redis is down: count on this node, limit nothing, or answer 503."},
			{name: "cluster-conns-per-ip", arg: "N", initial: "off", traits: perListener, store: one(&v.rules.ClusterConnsPerIP, orOff(parseInt)),
				help: "Open connections per address, summed over all nodes."},
		}},
		{"The admin port and the access log", []*setting{
			{name: "admin", arg: "ADDR", initial: "127.0.0.1:9901", traits: needsRestart, store: one(&v.result.Admin.Addr, orOff(parseAdmin)),
				help: "Address of the dashboard, the metrics and the admin API, or off."},
			{name: "admin-token-file", arg: "FILE", derived: "made in the state folder", store: fileName(&v.adminTokenFile),
				help: "The token that changes need, and every call from beyond loopback."},
			{name: "admin-host", arg: "NAME", traits: repeatable, store: list(&v.result.Admin.Hosts, parseHostName),
				help: "A name by which that port may be called, beside its address and localhost."},
			{name: "access-log", arg: "FILE|-", initial: "off", traits: needsRestart, store: logPath(&v.result.AccessLog),
				help: "Write a JSON line for each request; - is standard output. SIGUSR1 opens the file again."},
		}},
		{"The process", []*setting{
			{name: "shm", arg: "FILE", derived: "one per user and first port, under /dev/shm", traits: needsRestart, store: pathOrOff(&v.shm),
				help: "The counter table, which outlives a restart. off keeps it in private memory."},
			{name: "max-keys", arg: "N", initial: "500000", traits: needsRestart, store: one(&v.result.Table.MaxKeys, parseInt),
				help: "Size of that table."},
			{name: "state-dir", arg: "DIR", derived: "systemd's, else under the user's state folder", traits: needsRestart, store: path(&v.stateDir),
				help: "Where the admin token, the signing secret, live changes and credits are kept."},
			{name: "secret-file", arg: "FILE", derived: "made in the state folder", store: fileName(&v.secretFile),
				help: "Signs Seawall's cookies, challenge passes and TLS tickets. Give all nodes the same one."},
			{name: "ready-path", arg: "PATH", store: one(&v.policy.ReadyPath, orOff(parseBarePath)),
				help: "A path on the public ports for a balancer's check: 200, and 503 after SIGTERM."},
			{name: "drain-delay", arg: "D", initial: "0s", store: one(&v.result.DrainDelay, parseDelay),
				help: "How long that check fails before the ports close."},
			{name: "drain-timeout", arg: "D", initial: "30s", store: one(&v.result.DrainTimeout, parseWait),
				help: "How long open requests may take to finish after SIGTERM or an upgrade."},
		}},
	}
}
