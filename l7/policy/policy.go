package policy

import (
	"time"

	"seawall/counters"
	"seawall/netedge"
)

// Policy is what all HTTP listeners share.
type Policy struct {
	Upstreams map[string]netedge.UpstreamOptions
	// Pools go with Upstreams by name. QueueTimeout is the longest wait for a seat.
	Pools        map[string]Pool
	QueueTimeout time.Duration
	// Rules are tried in order, before the routes. The first that matches acts.
	Rules []Rule
	// Geo holds MaxMind-format files, of which the first that knows an address's ASN or country gives it.
	Geo [][]byte
	// Routes are tried in order; a request that matches none takes Default.
	Routes  []Route
	Default Route
	// RoutesOnly refuses such a request instead.
	RoutesOnly bool
	// Sites, if there are any, divide the routes by host. A request for a host that none has is refused.
	Sites  []Site
	Limits map[string]Limit
	// Keys add to BuiltInKeys. One named visitor, with no source, sets that key's ValuesPerIP.
	Keys map[string]Key
	JWT  *JWT

	Allow, Deny *netedge.AddrSet
	IPv6Prefix  int
	// ClientIPHeader is the field in which a trusted proxy names the client; none if empty.
	ClientIPHeader string
	MaxHeader      int64
	SpoolSize      int64
	SpoolDir       string
	CacheSize      int64
	Challenge      Challenge
	// ChallengeBits is from 1 to MaxChallengeBits, each doubling the work; zero is UsualChallengeBits.
	ChallengeBits int

	// Shield gives every upstream seats, ranks requests, and makes an unset Challenge the ladder.
	Shield bool
	// NoShieldCookie keeps the shield from setting its cookie, other than on a challenge.
	NoShieldCookie bool
	Members        *Members
	// Crawlers add to those that are built in, and replace one of the same name.
	Crawlers map[string]Crawler

	// ReadyPath is answered by the proxy itself, for a balancer's check.
	ReadyPath string

	// StripHeaders are patterns for the request fields that are never forwarded.
	StripHeaders []string
	// ResponseHeaders replace the upstream's fields of the same names. An empty value only removes.
	ResponseHeaders map[string]string
	// CORSOrigins are patterns for the origins that may read Seawall's own replies.
	CORSOrigins []string

	// BanTime is the length of a first automatic ban.
	BanTime time.Duration
	// BanPrivate lets loopback and private addresses be banned too.
	BanPrivate bool
	// Secret signs the visitor cookie. Without one, cookies last as long as the policy.
	Secret []byte
	// OnRedisError is what the limits per address do while Redis cannot be asked.
	OnRedisError counters.FailMode
	// DryRun reports what limits, risk and bans would refuse, and lets it pass.
	DryRun bool
}

// Route is the terms of one kind of request.
type Route struct {
	// Name is empty for the default route.
	Name string
	// Site counts Policy.Sites from 1. It is 0 in a policy without sites.
	Site  int
	Match Match
	// Upstream is a key of Policy.Upstreams.
	Upstream        string
	UpstreamTimeout time.Duration
	MaxBody         int64
	// MaxBodyByType takes the place of MaxBody for media types such as multipart/form-data or image/*.
	MaxBodyByType map[string]int64
	// StreamBody forwards a body as it comes, rather than once it is whole.
	StreamBody bool
	// LongPoll marks requests that wait rather than work, and so need no seat.
	LongPoll bool
	// Rate and Burst make the token bucket per address. Routes share the default route's unless OwnRate is set.
	Rate    counters.Rate
	Burst   int64
	OwnRate bool
	// RateOf, if set, names the route whose own bucket this one shares, as a site's routes do.
	RateOf string
	// RiskSize and RiskRate are the baselines of the joint rule, which needs both.
	RiskSize int64
	RiskRate counters.Rate
	// RiskBurst is how many small requests at once are not yet over RiskRate, if that is more than its count.
	RiskBurst int64
	// Limits are keys of Policy.Limits.
	Limits []string

	// Exempt skips limits and risk. The body cap and the signature stay.
	Exempt bool
	// Deny refuses every client that is not in AllowFrom.
	Deny      bool
	AllowFrom *netedge.AddrSet
	Signature *Signature
	Honeypot  *Honeypot
	// FailureStatus lists the upstream's statuses that count against a client.
	FailureStatus []int

	Cache     Cache
	Challenge Challenge

	// Redirect or Reply answers in place of the upstream.
	Redirect  *Redirect
	Reply     *Reply
	BasicAuth *BasicAuth
	// RequestHeaders replace the client's fields, Host too, and ResponseHeaders are laid over the policy's. An empty value only removes.
	RequestHeaders, ResponseHeaders map[string]string
	// StripPrefix is taken off the path that the upstream gets.
	StripPrefix string
	// ErrorPages take the place of Seawall's own, by status.
	ErrorPages map[int]*Reply
	Compress   bool
}

// Honeypot answers a request that fills in a field which people never see.
type Honeypot struct {
	Field string
	Reply Reply
}

// Reply is a canned answer.
type Reply struct {
	Status      int
	ContentType string
	Body        []byte
}
