package forward

import (
	"time"

	"seawall/counters"
	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/wire"
)

// lastEventWait is how long a drain waits for the end of an event. A client drops one that has no end.
const lastEventWait = time.Second

// eventStream follows a reply whose client asks again once it ends, so that a drain need not wait for it.
type eventStream struct {
	open, inEvent bool
	// endsLine says that the last byte, other than a carriage return, was a line feed.
	endsLine bool
	// endBy is set once a drain has begun.
	endBy counters.Instant
}

// FilterBody notes whether the stream stands after a blank line.
func (e *eventStream) FilterBody(_ *pipeline.Request, piece wire.Piece) (wire.Piece, error) {
	for _, c := range piece.Data[max(len(piece.Data)-len("\r\n\r\n"), 0):] {
		if c != '\r' {
			e.inEvent, e.endsLine = c != '\n' || !e.endsLine, c == '\n'
		}
	}
	return piece, nil
}

// mayEnd is asked during a drain.
func (e *eventStream) mayEnd(now counters.Instant) bool {
	if e.endBy == 0 {
		e.endBy = now.Add(lastEventWait)
	}
	return !e.inEvent || now >= e.endBy
}
