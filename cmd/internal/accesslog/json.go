package accesslog

import (
	"bytes"
	"strconv"
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// maxBodySize and maxDuration keep sums of what a client declared from overflowing.
	maxBodySize = 1 << 50
	maxDuration = 31 * 24 * time.Hour
	// maxRepeats bounds the work that one line can ask for.
	maxRepeats = 100_000_000
)

// jsonLine is the values that need work once the whole line is read.
type jsonLine struct {
	client, peer, forwarded, when, ended, status, size, declared, repeats, message, wrapped []byte
	hasRequest                                                                              bool
}

// parseJSON reads Seawall's keys and Caddy's in one pass, since they do not clash.
func (p *parser) parseJSON(e *Entry, line []byte) error {
	var l jsonLine
	o := object{text: line, at: 1}
	for name, ok := o.key(); ok; name, ok = o.key() {
		if string(name) == "request" {
			l.hasRequest = o.enter() && l.readCaddyRequest(e, &o)
			continue
		}
		switch value := o.value(); string(name) {
		case "time":
			l.when = value
		case "ts":
			l.ended = value
		case "client":
			l.client = value
		case "method":
			e.Method = value
		case "host":
			e.Host = value
		case "path":
			e.Target = value
		case "status":
			l.status = value
		case "request_size", "bytes_read":
			l.size = value
		case "duration_ms":
			e.Duration = parseDuration(value, time.Millisecond)
		case "duration":
			e.Duration = parseDuration(value, time.Second)
		case "reason":
			e.Reason = value
		case "user_agent":
			e.UserAgent = value
		case "repeats":
			l.repeats = value
		case "msg":
			l.message = value
		case "log":
			l.wrapped = value
		}
	}
	switch {
	case o.broken || o.peek() != 0:
		return errJSON
	case l.wrapped != nil && l.status == nil:
		// Docker's json-file driver. Each level of nesting doubles the escapes, which bounds the depth.
		if inner := tidy(unescapeJSON(l.wrapped)); len(inner) > 0 {
			return p.parse(e, inner)
		}
		return errNoRequest
	case l.ended != nil && l.message != nil && (!l.hasRequest || string(l.message) != "handled request" && string(l.message) != "NOP"):
		return errNoRequest
	case l.client == nil && !l.hasRequest:
		return errKeys
	}
	return p.finishJSON(e, &l)
}

func (l *jsonLine) readCaddyRequest(e *Entry, o *object) bool {
	for name, ok := o.key(); ok; name, ok = o.key() {
		if string(name) == "headers" {
			if o.enter() {
				l.readCaddyHeaders(e, o)
			}
			continue
		}
		switch value := o.value(); string(name) {
		case "client_ip":
			l.client = value
		case "remote_ip", "remote_addr":
			l.peer = value
		case "method":
			e.Method = value
		case "host":
			e.Host = value
		case "uri":
			e.Target = value
		}
	}
	return !o.broken
}

func (l *jsonLine) readCaddyHeaders(e *Entry, o *object) {
	for name, ok := o.key(); ok; name, ok = o.key() {
		switch value := o.value(); string(name) {
		case "User-Agent":
			e.UserAgent = value
		case "Content-Length":
			l.declared = value
		case "X-Forwarded-For":
			l.forwarded = value
		}
	}
}

func (p *parser) finishJSON(e *Entry, l *jsonLine) error {
	var ok bool
	if p.forwardedFor {
		e.Client, ok = lastForwarded(l.forwarded)
	}
	if !ok {
		e.Client, ok = parseAddr(l.client)
	}
	if !ok {
		if e.Client, ok = parseAddr(l.peer); !ok {
			return errClient
		}
	}
	if e.Time, e.wholeSeconds, ok = parseTime(l.when); !ok {
		// Caddy writes the time at which it has answered.
		if e.Time, e.wholeSeconds, ok = parseTime(l.ended); !ok {
			return errTime
		}
		e.Time -= int64(e.Duration)
	}
	if e.Status = number(l.status); e.Status < 0 || e.Status > 999 {
		return errStatus
	}
	// Caddy counts only the bytes that a handler read.
	if e.BodySize = min(int64(max(number(l.size), number(l.declared))), maxBodySize); e.BodySize < 0 && l.hasRequest {
		e.BodySize = 0
	}
	if l.repeats != nil {
		if e.repeats, ok = parseInt(l.repeats); !ok || e.repeats > maxRepeats {
			return errNumber
		}
	}
	e.Method, e.Target, e.Host, e.UserAgent = unescapeJSON(e.Method), unescapeJSON(e.Target), unescapeJSON(e.Host), unescapeJSON(e.UserAgent)
	if len(e.Target) == 0 {
		e.Method = nil
	}
	return nil
}

// parseDuration gives zero for what it cannot read, as nothing but a limit on concurrency needs it.
func parseDuration(text []byte, unit time.Duration) time.Duration {
	nanos, ok := parseDecimal(text, unit)
	if !ok {
		if amount, err := strconv.ParseFloat(string(text), 64); err == nil && amount >= 0 && amount < 1<<32 {
			nanos = int64(amount * float64(unit))
		} else {
			d, _ := time.ParseDuration(string(text))
			nanos = int64(d)
		}
	}
	if nanos < 0 || nanos > int64(maxDuration) {
		return 0
	}
	return time.Duration(nanos)
}

// unescapeJSON works in place: no escape is shorter than what it stands for.
func unescapeJSON(text []byte) []byte {
	first := bytes.IndexByte(text, '\\')
	if first < 0 {
		return text
	}
	out := text[:first]
	for i := first; i < len(text); i++ {
		if r, ok := unicodeEscape(text[i:]); ok {
			if low, ok := unicodeEscape(text[i+6:]); ok && utf16.DecodeRune(r, low) != utf8.RuneError {
				r, i = utf16.DecodeRune(r, low), i+6
			}
			out, i = utf8.AppendRune(out, r), i+5
			continue
		}
		c := text[i]
		if c == '\\' && i+1 < len(text) {
			c, i = text[i+1], i+1
			if control := bytes.IndexByte([]byte("nrtbf"), c); control >= 0 {
				c = "\n\r\t\b\f"[control]
			}
		}
		out = append(out, c)
	}
	return out
}

func unicodeEscape(text []byte) (rune, bool) {
	if len(text) < 6 || text[0] != '\\' || text[1] != 'u' {
		return 0, false
	}
	value, err := strconv.ParseUint(string(text[2:6]), 16, 16)
	return rune(value), err == nil
}
