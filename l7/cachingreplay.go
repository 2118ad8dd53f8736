package l7

import (
	"strconv"

	"seawall/l7/internal/cache"
	"seawall/l7/internal/screen"
	"seawall/netedge"
)

const (
	// copiedBody is the largest stored body that is copied for a slow reader, who borrows a larger one.
	copiedBody      = 32 << 10
	cacheStatusName = "Cache-Status: Seawall; "
)

// replay answers from the cache. how ends the Cache-Status of a request that was no plain hit.
func (x *exchange) replay(entry *cache.Entry, how string) error {
	p, u, now := &x.snapshot.cache, &x.cache, x.conn.Now()
	u.lookup.Abandon()
	x.leaveGate()
	x.passage.Refusal = screen.Refusal{}
	answer := u.lookup.Answer(x.worker.head[:0], entry, p.replaced, now)
	borrows := len(answer.Body) > copiedBody
	if borrows {
		if !p.store.Borrow(entry) {
			return x.bypassCache()
		}
		defer p.store.Return(entry)
	}
	head := append(answer.Head, cacheStatusName...)
	if how == "" {
		head = strconv.AppendInt(append(head, "hit; ttl="...), entry.TTL(now), 10)
	} else {
		head = append(append(append(head, "fwd="...), u.forwarded...), how...)
	}
	x.status, x.keepAlive, x.fromCache, x.replySize = answer.Status, x.mayKeepAlive(), true, len(answer.Body)
	head = x.snapshot.screen.AppendReplyFields(append(head, "\r\n"...), &x.passage, false)
	head = x.endHead(x.appendBrowserFields(head, answer.Status))
	if x.account(); borrows {
		return x.sendBorrowed(head, answer.Body)
	}
	return x.sendHead(head, answer.Body, nil)
}

// sendBorrowed sends a body from where it is stored, so that its slow readers share one copy.
func (x *exchange) sendBorrowed(head, body []byte) (err error) {
	c, sent := x.conn, 0
	x.worker.head, head, x.sentAhead = head, head[x.sentAhead:], 0
	if x.toClient.Len() == 0 {
		if sent, err = c.SendParts([3][]byte{head, body}); err != nil {
			return err
		}
	}
	x.toClient.Append(head[min(sent, len(head)):])
	body, err = body[max(sent-len(head), 0):], x.flushAll()
	for err == nil && len(body) > 0 {
		if c.Writable() {
			sent, err = c.Send(body)
			body = body[sent:]
		} else {
			err = c.Wait(netedge.Reading, netedge.Never)
		}
	}
	return err
}

// appendCacheStatus writes the field (RFC 9211) for a reply that comes from the upstream.
func (x *exchange) appendCacheStatus(head []byte) []byte {
	u := &x.cache
	if u.forwarded == "" {
		return head
	}
	if head = append(append(head, cacheStatusName+"fwd="...), u.forwarded...); u.lookup.Filling() {
		head = append(head, "; stored"...)
	}
	return append(head, "\r\n"...)
}
