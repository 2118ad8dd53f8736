package pipeline

import (
	"time"

	"github.com/valyala/fasthttp"

	"seawall/counters"
	"seawall/l7/internal/wire"
)

// Loop is what the requests of one event loop share, which needs no lock.
type Loop struct {
	Parser wire.Parser
	// Text is room for a step to compose in, and Out for a writer or a transport. Both last until the next wait.
	Text, Out []byte
	// Connections belongs to the transport whose requests share theirs.
	Connections any

	head Head
	// wallLead is how far the wall's clock is ahead of the loop's.
	wallLead  time.Duration
	date      []byte
	dateUntil counters.Instant
}

// NewHead returns the loop's one head, emptied.
func (l *Loop) NewHead(status int) *Head {
	h := &l.head
	h.Clear()
	h.Response = wire.Response{Fields: h.Fields, Status: status}
	h.Added, h.Close = h.Added[:0], false
	return h
}

// OwnHead begins a reply of Seawall's own.
func (l *Loop) OwnHead(status int, now counters.Instant) *Head {
	head := l.NewHead(status)
	head.Added = append(append(head.Added, "Cache-Control: no-store\r\n"...), l.DateLine(now)...)
	return head
}

// DateLine returns the Date field, which is formatted once a second.
func (l *Loop) DateLine(now counters.Instant) []byte {
	if now >= l.dateUntil {
		wall := time.Now()
		l.date = append(fasthttp.AppendHTTPDate(append(l.date[:0], "Date: "...), wall), "\r\n"...)
		l.wallLead = time.Duration(wall.UnixNano() - int64(now))
		l.dateUntil = now.Add(time.Second - time.Duration(wall.Nanosecond()))
	}
	return l.date
}

// WallTime converts a recent instant of the loop's clock.
func (l *Loop) WallTime(at, now counters.Instant) time.Time {
	l.DateLine(now)
	return time.Unix(0, int64(at.Add(l.wallLead)))
}
