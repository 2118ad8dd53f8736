package accesslog

import (
	"bytes"
	"time"
)

// The places of the fields in a line of AWS's Application Load Balancer.
const (
	albAnswered = 1
	albClient   = 3
	albStatus   = 8
	albReceived = 10
	albRequest  = 12
	albAgent    = 13
	albBegan    = 21
)

// isALB knows a line by its start: the kind of request, and a time.
func isALB(line []byte) bool {
	kind, rest, _ := bytes.Cut(line, []byte{' '})
	switch string(kind) {
	case "http", "https", "h2", "grpcs", "ws", "wss":
		return len(rest) > len(time.DateOnly) && rest[len(time.DateOnly)] == 'T'
	}
	return false
}

func (p *parser) parseALB(e *Entry, line []byte) error {
	p.splitFields(line)
	fields := p.words
	if len(fields) <= albAgent {
		return errRequest
	}
	err := p.readTime(e, fields[albAnswered])
	if err != nil {
		return err
	}
	if answered := e.Time; len(fields) > albBegan && p.readTime(e, fields[albBegan]) == nil {
		e.Duration = min(max(0, time.Duration(answered-e.Time)), maxDuration)
	}
	e.Client = parsePeer(fields[albClient])
	if !e.Client.IsValid() {
		return errClient
	}
	status := fields[albStatus]
	e.Status = int(max(0, number(status)))
	if string(status) != "-" && (len(status) != 3 || number(status) < 0) {
		return errStatus
	}
	readRequest(e, unescape(fields[albRequest]))
	splitURL(e)
	readUserAgent(e, fields[albAgent])
	p.loggedHead = int64(len(e.Method) + len(e.Target) + len(e.UserAgent))
	p.setLength(e, number(fields[albReceived]))
	return nil
}
