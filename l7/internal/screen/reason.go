package screen

import "github.com/valyala/fasthttp"

// Reason is why Seawall answers a request itself.
type Reason uint8

// The reasons; None is a request that passes. References hold their numbers, so a new one goes just before Honeypot.
const (
	None Reason = iota
	Malformed
	Denied
	SlowHeader
	SlowBody
	Size
	HeaderSize
	Rate
	Joint
	UpstreamError
	UpstreamTimeout
	Overload
	Banned
	BadSignature
	MissingKey
	Concurrency
	Credits
	RedisDown
	LedgerDown
	Challenge
	NoRoute
	Password
	// Honeypot is never told to the client.
	Honeypot
)

var reasons = [...]struct {
	name    string
	status  int
	setting string
}{
	Malformed:       {"malformed", fasthttp.StatusBadRequest, ""},
	Denied:          {"denied", fasthttp.StatusForbidden, "--deny"},
	SlowHeader:      {"slow_header", fasthttp.StatusRequestTimeout, "--header-timeout"},
	SlowBody:        {"slow_body", fasthttp.StatusRequestTimeout, "--min-rate"},
	Size:            {"size", fasthttp.StatusRequestEntityTooLarge, "--max-body"},
	HeaderSize:      {"header_size", fasthttp.StatusRequestHeaderFieldsTooLarge, "--max-header"},
	Rate:            {"rate", fasthttp.StatusTooManyRequests, "--rate"},
	Joint:           {"joint", fasthttp.StatusTooManyRequests, "--risk-size and --risk-rate"},
	UpstreamError:   {"upstream_error", fasthttp.StatusBadGateway, "--upstream"},
	UpstreamTimeout: {"upstream_timeout", fasthttp.StatusGatewayTimeout, "--upstream-timeout"},
	Overload:        {"overload", fasthttp.StatusServiceUnavailable, "--spool-size"},
	Banned:          {"banned", fasthttp.StatusForbidden, "--ban-time"},
	BadSignature:    {"bad_signature", fasthttp.StatusUnauthorized, "signature"},
	MissingKey:      {"missing_key", fasthttp.StatusUnauthorized, "if_missing"},
	Concurrency:     {"concurrency", fasthttp.StatusTooManyRequests, "concurrent"},
	Credits:         {"credits", fasthttp.StatusTooManyRequests, ""},
	RedisDown:       {"redis_down", fasthttp.StatusServiceUnavailable, "--on-redis-error"},
	LedgerDown:      {"ledger_down", fasthttp.StatusServiceUnavailable, "--state-dir"},
	Challenge:       {"challenge", fasthttp.StatusForbidden, "--challenge"},
	NoRoute:         {"no_route", fasthttp.StatusNotFound, "the lack of an upstream named default"},
	Password:        {"password", fasthttp.StatusUnauthorized, "basic_auth"},
	Honeypot:        {"honeypot", fasthttp.StatusOK, "honeypot"},
}

func (r Reason) String() string { return reasons[r].name }

// Status returns the HTTP status of the reply.
func (r Reason) Status() int { return reasons[r].status }

// Setting names what governs the reason, unless a refusal says otherwise.
func (r Reason) Setting() string { return reasons[r].setting }

// UpstreamFault reports a refusal that says nothing against the client.
func (r Reason) UpstreamFault() bool { return r == UpstreamError || r == UpstreamTimeout }

var words = [...]string{
	Malformed:       "the request was not valid HTTP",
	Denied:          "the request was denied",
	SlowHeader:      "its head came too slowly",
	SlowBody:        "its body came too slowly",
	Size:            "its body was too large",
	HeaderSize:      "its head was too large",
	Rate:            "there were too many requests",
	Joint:           "the client sent large bodies at a high rate",
	UpstreamError:   "the upstream could not be reached, or broke off",
	UpstreamTimeout: "the upstream took too long",
	Overload:        "the site was overloaded, and the request got no turn",
	Banned:          "the address was banned",
	BadSignature:    "its signature was missing or wrong",
	MissingKey:      "it lacked a key or a token",
	Concurrency:     "too many requests were under way at once",
	Credits:         "the balance of credits was too low",
	RedisDown:       "Redis could not be asked",
	LedgerDown:      "the credits could not be read",
	Challenge:       "the client had to pass a challenge first",
	NoRoute:         "no site or route took the request",
	Password:        "the name or the password was missing or wrong",
	Honeypot:        "a hidden field was filled in",
}

// Words says what happened, for an operator.
func (r Reason) Words() string { return words[r] }
