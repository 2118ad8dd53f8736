package accesslog

import (
	"math"
	"strconv"
	"time"

	"github.com/valyala/fastjson"
)

const (
	// maxBodySize and maxDuration keep sums of what a client declared from overflowing.
	maxBodySize = 1 << 50
	maxDuration = 31 * 24 * time.Hour
	// maxRepeats bounds the work that one line can ask for.
	maxRepeats = 100_000_000
)

// parseJSON reads a line of Seawall's, Caddy's or Traefik's, or one that Docker has wrapped. encoding/json
// takes four times as long as fastjson.
func (p *parser) parseJSON(e *Entry, line []byte) error {
	root, err := p.json.ParseBytes(line)
	if err != nil {
		return errJSON
	}
	p.numbers = p.numbers[:0]
	e.Status = int(number(p.text(root, "status")))
	switch {
	case e.Status < 0 && root.Exists("log"):
		// Each level of wrapping needs more escapes, which bounds the depth.
		if inner := tidy(p.text(root, "log")); len(inner) > 0 {
			return p.parse(e, inner)
		}
		return errNoRequest
	case root.Exists("client"):
		err = p.readOwn(e, root)
	case root.Exists("ClientHost"):
		err = p.readTraefik(e, root)
	default:
		err = p.readCaddy(e, root)
	}
	e.BodySize = min(e.BodySize, maxBodySize)
	if len(e.Target) == 0 {
		e.Method = nil
	}
	switch {
	case err != nil:
		return err
	case !e.Client.IsValid():
		return errClient
	case e.Status < 0 || e.Status > 999:
		return errStatus
	}
	return nil
}

func (p *parser) readOwn(e *Entry, line *fastjson.Value) error {
	e.Client = parseAddr(p.text(line, "client"))
	e.Method, e.Host, e.Target = p.text(line, "method"), p.text(line, "host"), p.text(line, "path")
	e.UserAgent, e.Reason = p.text(line, "user_agent"), p.text(line, "reason")
	e.BodySize, e.Duration = number(p.text(line, "request_size")), parseDuration(p.text(line, "duration_ms"), time.Millisecond)
	if repeats := p.text(line, "repeats"); repeats != nil {
		e.repeats = number(repeats)
	}
	if e.repeats < 0 || e.repeats > maxRepeats {
		return errNumber
	}
	return p.readTime(e, p.text(line, "time"))
}

func (p *parser) readCaddy(e *Entry, line *fastjson.Value) error {
	request, message := line.Get("request"), p.text(line, "msg")
	hasRequest := request.GetObject() != nil
	isHandled := hasRequest && (string(message) == "handled request" || string(message) == "NOP")
	// Traefik writes its events to the same stream as its requests.
	isEvent := line.Exists("level") && line.Exists("time") && !line.Exists("status") && (len(message) > 0 || line.Exists("message"))
	if !isHandled && (message != nil && line.Exists("ts") || isEvent) {
		return errNoRequest
	}
	if !hasRequest {
		return errKeys
	}
	headers := request.Get("headers")
	if p.forwardedFor {
		e.Client = parseAddr(lastForwarded(headers.GetStringBytes("X-Forwarded-For", "0")))
	}
	for _, name := range []string{"client_ip", "remote_ip", "remote_addr"} {
		if !e.Client.IsValid() {
			e.Client = parseAddr(p.text(request, name))
		}
	}
	e.Method, e.Host, e.Target = p.text(request, "method"), p.text(request, "host"), p.text(request, "uri")
	e.UserAgent, p.caddyDuration = headers.GetStringBytes("User-Agent", "0"), p.text(line, "duration")
	e.Duration = parseDuration(p.caddyDuration, p.caddyUnit())
	// Caddy counts only the bytes that a handler read.
	e.BodySize = max(0, number(p.text(line, "bytes_read")), number(headers.GetStringBytes("Content-Length", "0")))
	if p.readTime(e, p.text(line, "time")) == nil {
		return nil // its time_key has been set
	}
	// Caddy writes the time at which it has answered.
	err := p.readTime(e, p.text(line, "ts"))
	e.Time -= int64(e.Duration)
	return err
}

// caddyUnit is the unit of the last line's duration, which duration_format sets and the line does not name.
func (p *parser) caddyUnit() time.Duration {
	if p.wholeUnit != 0 && number(p.caddyDuration) > 0 {
		return p.wholeUnit
	}
	return time.Second
}

func (p *parser) readTraefik(e *Entry, line *fastjson.Value) error {
	e.Client, e.Status = parseAddr(lastForwarded(p.text(line, "ClientHost"))), int(number(p.text(line, "DownstreamStatus")))
	if forwarded := parseAddr(lastForwarded(p.text(line, "request_X-Forwarded-For"))); p.forwardedFor && forwarded.IsValid() {
		e.Client = forwarded
	}
	e.Method, e.Host, e.Target = p.text(line, "RequestMethod"), p.text(line, "RequestHost"), p.text(line, "RequestPath")
	e.UserAgent, e.BodySize = p.text(line, "request_User-Agent"), number(p.text(line, "RequestContentSize"))
	e.Duration = parseDuration(p.text(line, "Duration"), time.Nanosecond)
	// Dropping StartUTC is how it is set to log in local time.
	if start := p.text(line, "StartUTC"); start != nil {
		return p.readTime(e, start)
	}
	return p.readTime(e, p.text(line, "StartLocal"))
}

// text returns a member that is a string, or a number as it is written. It lasts until the next line.
func (p *parser) text(object *fastjson.Value, name string) []byte {
	value := object.Get(name)
	if value == nil || value.Type() != fastjson.TypeNumber {
		return value.GetStringBytes()
	}
	start := len(p.numbers)
	p.numbers = value.MarshalTo(p.numbers)
	return p.numbers[start:]
}

// parseDuration gives zero for what it cannot read, as nothing but a limit on concurrency needs it.
func parseDuration(text []byte, unit time.Duration) time.Duration {
	amount, err := strconv.ParseFloat(string(text), 64)
	nanos := math.Round(amount * float64(unit))
	if err != nil {
		d, _ := time.ParseDuration(string(text))
		nanos = float64(d)
	}
	if nanos >= 0 && nanos <= float64(maxDuration) {
		return time.Duration(nanos)
	}
	return 0
}
