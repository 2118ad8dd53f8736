package screen

import (
	"slices"
	"sync/atomic"

	"seawall/counters"
	"seawall/counters/cluster"
)

// Ledger keeps the balances of limits that are paid for in credits; see [cluster.Credits].
type Ledger interface {
	Debit(cluster.CreditSpec, counters.Key, counters.Instant, *cluster.Receipt, counters.Waker)
	Refund(*cluster.Receipt)
}

// UseLedger is called before the first Check, and holds for successors too. With none, credits are not counted.
func (s *Screen) UseLedger(ledger Ledger) { s.ledger = ledger }

const (
	inquiryOpen = iota
	inquiryAnswered
	inquiryAbandoned
)

// inquiry is a question to Redis or the ledger, whose answer comes on another goroutine.
type inquiry struct {
	state   atomic.Int32
	waker   counters.Waker
	answer  counters.Answer
	receipt cluster.Receipt
	// ledger is set for a debit.
	ledger Ledger
}

// Wake passes the answer on, or undoes it if the request has ended meanwhile.
func (q *inquiry) Wake() {
	if waker := q.waker; q.state.CompareAndSwap(inquiryOpen, inquiryAnswered) {
		waker.Wake()
	} else {
		q.undo()
	}
}

func (q *inquiry) undo() {
	q.answer.Slot.Release()
	if q.ledger != nil {
		q.ledger.Refund(&q.receipt)
	}
}

// inquire asks, or with an answer to an earlier call fills d. It reports whether d is filled.
func (s *Screen) inquire(p *State, c *charge, d *counters.Decision, now counters.Instant) bool {
	if c.inquiry == nil {
		s.ask(p, c, now)
	}
	q := c.inquiry
	if q.state.Load() != inquiryAnswered {
		return false
	}
	*d, c.slot, q.answer.Slot = q.answer.Decision, q.answer.Slot, (counters.Slot{})
	if q.ledger != nil {
		*d = q.receipt.Decision
	}
	return true
}

func (s *Screen) ask(p *State, c *charge, now counters.Instant) {
	if last := len(p.inquiries) - 1; last >= 0 {
		c.inquiry, p.inquiries = p.inquiries[last], p.inquiries[:last]
	} else {
		c.inquiry = &inquiry{}
	}
	q := c.inquiry
	*q = inquiry{waker: p.Waker}
	switch counter := c.counter; {
	case counter.credits != nil:
		q.ledger = s.ledger
		s.ledger.Debit(*counter.credits, c.key, now, &q.receipt, q)
	case counter.gauge != nil:
		counter.gauge.Ask(c.key, now, &q.answer, q)
	default:
		counter.rate.Ask(c.key, now, &q.answer, q)
	}
}

// closeInquiry refunds the credits of a request that was never sent, or that ended in a listed status.
func (p *State) closeInquiry(c *charge, status int) {
	q := c.inquiry
	if q.state.CompareAndSwap(inquiryOpen, inquiryAbandoned) {
		return
	}
	unsent := status == 0 && !p.Forwarded
	if status == 0 {
		status = p.Refusal.Reason.Status()
	}
	if c.state != taken || unsent || slices.Contains(c.limit.RefundOn, status) {
		q.undo()
	}
	p.inquiries = append(p.inquiries, q)
}
