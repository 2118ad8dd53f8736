package admin

import "time"

// The bodies of requests. A Duration that is left out means for ever.
type (
	// RangeChange bans or allows an address or a range.
	RangeChange struct {
		IP       string `json:"ip"`
		Duration string `json:"duration,omitempty"`
	}
	// RateChange overrides a limit.
	RateChange struct {
		Rate     string `json:"rate"`
		Duration string `json:"duration,omitempty"`
	}
	// SwitchChange overrides --dry-run or --shield.
	SwitchChange struct {
		On       *bool  `json:"on"`
		Duration string `json:"duration,omitempty"`
	}
)

// Failure is the body of every error.
type Failure struct {
	Error string `json:"error"`
}

// Outcome answers a change. Here and below, a zero Until means for ever.
type Outcome struct {
	Result string    `json:"result"`
	Until  time.Time `json:"until,omitzero"`
	// Notes say why the change may do less than was meant.
	Notes []string `json:"notes,omitempty"`
	// Unban and Disallow name the live ban or allow that has to go before the change has its effect.
	Unban    string `json:"unban,omitempty"`
	Disallow string `json:"disallow,omitempty"`
}

// Status answers /api/status. Its counts are this process's.
type Status struct {
	PID      int       `json:"pid"`
	Version  string    `json:"version"`
	Started  time.Time `json:"started"`
	Draining bool      `json:"draining"`
	DryRun   bool      `json:"dry_run"`
	// RedisHealthy is nil without Redis.
	RedisHealthy *bool       `json:"redis_healthy"`
	Nodes        int         `json:"nodes"`
	Connections  Connections `json:"connections"`
	// Passed counts the requests that the upstream or the cache answered.
	Passed uint64 `json:"passed"`
	// GoodRefused counts the refusals of good clients.
	GoodRefused     uint64 `json:"good_refused"`
	LogLinesDropped uint64 `json:"log_lines_dropped"`
	// Refused and WouldRefuse go by reason.
	Refused     map[string]uint64   `json:"refused"`
	WouldRefuse map[string]uint64   `json:"would_refuse"`
	Limits      map[string]Limit    `json:"limits"`
	Overrides   map[string]Override `json:"overrides"`
	// DryRunOverride is nil while the settings decide.
	DryRunOverride *Switch             `json:"dry_run_override"`
	Bans           int                 `json:"bans"`
	Allows         int                 `json:"allows"`
	Upstreams      map[string]Upstream `json:"upstreams"`
	Table          Table               `json:"table"`
	Warnings       []string            `json:"warnings"`

	Shield bool `json:"shield"`
	// ShieldOverride is nil while the settings decide.
	ShieldOverride *Switch `json:"shield_override"`
	// Ranks goes by the rank's name. DryRunRanks counts what the shield would have done under dry-run.
	Ranks       map[string]Outcomes `json:"ranks"`
	DryRunRanks map[string]Outcomes `json:"dry_run_ranks"`

	// Rules counts those in force, live or from the file.
	Rules      int         `json:"rules"`
	Suggestion *Suggestion `json:"suggestion"`
	// Staller is nil unless one address holds many connections on which no request has come whole.
	Staller *Staller `json:"staller"`
	// Down lists, by upstream, the servers that fail their check or have just refused a connection.
	Down map[string][]string `json:"down"`
}

// Staller is an address, and its connections that await a head.
type Staller struct {
	IP    string `json:"ip"`
	Heads int    `json:"heads"`
}

// Outcomes is what became of the requests of one rank. One that waited is also counted by its end.
type Outcomes struct {
	Served     uint64 `json:"served"`
	Waited     uint64 `json:"waited"`
	Challenged uint64 `json:"challenged"`
	Refused    uint64 `json:"refused"`
}

// Connections counts the clients' connections by state.
type Connections struct {
	Total   int `json:"total"`
	Heads   int `json:"heads"`
	Serving int `json:"serving"`
	Idle    int `json:"idle"`
	Closing int `json:"closing"`
}

// Limit is a limit as it is in force. It has one of Rate, Concurrent and Credits.
type Limit struct {
	Rate       string `json:"rate,omitempty"`
	Concurrent int    `json:"concurrent,omitempty"`
	Credits    int64  `json:"credits,omitempty"`
	// ConfiguredRate is set while an override replaces it.
	ConfiguredRate string    `json:"configured_rate,omitempty"`
	Until          time.Time `json:"until,omitzero"`
	Passed         uint64    `json:"passed"`
	Refused        uint64    `json:"refused"`
}

// limitsReply answers /api/limits.
type limitsReply struct {
	Limits map[string]Limit `json:"limits"`
}

// Override is a rate that an operator has set.
type Override struct {
	Rate  string    `json:"rate"`
	Until time.Time `json:"until,omitzero"`
}

// Switch is a setting that an operator has turned on or off.
type Switch struct {
	On    bool      `json:"on"`
	Until time.Time `json:"until,omitzero"`
}

// Upstream is the state of an upstream that has seats. Under Auto, Seats is the present number.
type Upstream struct {
	Seats      int  `json:"seats"`
	Auto       bool `json:"auto"`
	Taken      int  `json:"taken"`
	Queued     int  `json:"queued"`
	Streams    int  `json:"streams"`
	Overloaded bool `json:"overloaded"`
}

// Table is how full the counter table is.
type Table struct {
	Capacity   int    `json:"capacity"`
	Keys       int    `json:"keys"`
	Evicted    uint64 `json:"evicted"`
	Overflowed uint64 `json:"overflowed"`
}

// Range is a ban or an allow.
type Range struct {
	IP        string    `json:"ip"`
	Until     time.Time `json:"until,omitzero"`
	Automatic bool      `json:"automatic"`
	Strikes   int       `json:"strikes,omitempty"`
}

// Ranges answers /api/bans and /api/allows.
type Ranges struct {
	Bans   []Range `json:"bans,omitzero"`
	Allows []Range `json:"allows,omitzero"`
	// Total is more than the list holds if that was cut short.
	Total int `json:"total"`
}

// Client answers /api/clients/{ip}.
type Client struct {
	IP string `json:"ip"`
	// State is normal, watched, tightened or banned, unless it is allowed, trusted or denied.
	State string  `json:"state"`
	Score float64 `json:"score"`
	// Evidence is the score's parts by kind.
	Evidence map[string]float64 `json:"evidence"`
	Bans     []Range            `json:"bans"`
	// Shared says that many verified users come from this address.
	Shared      bool        `json:"shared"`
	Connections int64       `json:"connections"`
	Limits      []LimitUse  `json:"limits"`
	Routes      []RouteRisk `json:"routes"`
	// Allows are the live ones that cover it.
	Allows []Range `json:"allows"`
	// Requests and Refused are per second, and UpstreamShare is its part of the upstream's time, as in the top list.
	Requests      float64 `json:"requests"`
	Refused       float64 `json:"refused"`
	UpstreamShare float64 `json:"upstream_share"`
}

// LimitUse is what an address has spent of a limit. RetryAfter is in seconds.
type LimitUse struct {
	Name       string `json:"name"`
	Used       int64  `json:"used"`
	Quota      int64  `json:"quota"`
	RetryAfter int64  `json:"retry_after,omitempty"`
	DryRun     bool   `json:"dry_run,omitempty"`
}

// RouteRisk is an address's risk under a route's joint rule. Rates are per second.
type RouteRisk struct {
	Route        string  `json:"route"`
	State        string  `json:"state"`
	Rate         float64 `json:"rate"`
	OversizeRate float64 `json:"oversize_rate"`
}
