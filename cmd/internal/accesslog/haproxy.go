package accesslog

import (
	"bytes"
	"strconv"
	"time"
)

// isHAProxy knows the words after its time: frontend backend/server 1/2/3, or frontend/port: and a message.
func isHAProxy(words [][]byte) bool {
	slashes := func(i int) int { return bytes.Count(words[i], []byte{'/'}) }
	return len(words) > 3 && (slashes(1) == 1 && slashes(2) >= 2 || slashes(0) == 1 && bytes.HasSuffix(words[0], []byte{':'}))
}

// readHAProxy reads option httplog: client:port [time] frontend backend/server 0/0/1/2/3 status ... {captures} "request"
func (p *parser) readHAProxy(e *Entry, before, quoted []byte) error {
	const timersOfHTTP = 5
	timers := p.words[2]
	if bytes.Count(timers, []byte{'/'})+1 != timersOfHTTP {
		return errNoRequest // a TCP session, or a failed handshake
	}
	before = bytes.TrimSpace(before)
	e.Client = parsePeer(before[bytes.LastIndexAny(before, " \t")+1:])
	if !e.Client.IsValid() {
		return errClient
	}
	status := p.words[3]
	e.Status = int(max(0, number(status)))
	if string(status) != "-1" && (len(status) != 3 || e.Status == 0) { // -1 is a client that left before the reply
		return errStatus
	}
	if len(quoted) == 0 {
		return errRequest
	}
	// A long request is cut short, and loses its closing quote.
	request, _, _ := bytes.Cut(quoted[1:], []byte{'"'})
	readRequest(e, unescapeHashes(request))
	splitURL(e)
	e.Duration = parseDuration(timers[bytes.LastIndexByte(timers, '/')+1:], time.Millisecond)
	return nil
}

// unescapeHashes undoes, in place, HAProxy's #22.
func unescapeHashes(text []byte) []byte {
	out := text[:0]
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '#' && i+2 < len(text) {
			if value, err := strconv.ParseUint(string(text[i+1:i+3]), 16, 8); err == nil {
				c, i = byte(value), i+2
			}
		}
		out = append(out, c)
	}
	return out
}
