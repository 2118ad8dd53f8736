package cluster

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"seawall/counters"
)

//go:embed credits.lua
var creditsSource string

const (
	// Redis remembers an operation for markLife. One that may have reached it is given up before that,
	// since sending it again could then apply it twice.
	markLife  = 15 * time.Minute
	retryLife = 10 * time.Minute
	// Past this many operations owed to a bank that is down, further ones are lost, with an event.
	maxOwed = 1 << 16
	// Past this many balances remembered for an outage, an arbitrary one is forgotten.
	maxKnown = 1 << 16
)

// redisBank keeps balances in Redis. While that is down it decides by the last that it saw, and owes Redis the rest.
type redisBank struct {
	sync  *Sync
	log   *slog.Logger
	known map[account]int64
	owed  []debt
	lost  int
	file  *debtFile // nil without a state folder
}

type debt struct {
	operation
	firstSent time.Time // zero if Redis cannot have seen it
}

func newRedisBank(o CreditsOptions) *redisBank {
	return &redisBank{sync: o.Sync, log: o.Log, known: make(map[account]int64), file: newDebtFile(o)}
}

func (b *redisBank) close() {
	if b.file.close(b.owed) {
		b.log.Info("debits or refunds of credits wait in the state folder until Redis is back", "operations", len(b.owed))
	} else {
		b.lost += len(b.owed)
	}
	b.reportLost()
}

func (b *redisBank) reportLost() {
	if b.lost > 0 {
		b.log.Warn("debits or refunds of credits never reached Redis", "operations", b.lost)
		b.lost = 0
	}
}

var errRedisDown = errors.New("balances are in Redis, which is down")

func (b *redisBank) apply(batch []operation) {
	b.inherit()
	b.repay()
	var sent time.Time
	if c := b.sync.usable(); c != nil && len(batch) > 0 {
		sent = time.Now()
		b.send(c, batch)
	}
	before := len(b.owed)
	for i := range batch {
		if op := &batch[i]; sent.IsZero() || op.err != nil {
			b.fallBack(op, sent)
		}
	}
	b.file.save(b.owed[before:], b.owed)
}

// inherit takes over what ended processes owe, and the balances that they last knew.
func (b *redisBank) inherit() {
	debts := b.file.claim()
	if len(debts) == 0 {
		return
	}
	last := make(map[account]int64)
	for _, d := range debts {
		last[d.account] = d.balance
	}
	for a, balance := range last {
		if own, ok := b.known[a]; !ok || balance < own {
			b.rememberBalance(a, balance)
		}
	}
	b.owed = append(b.owed, debts...)
	b.file.save(debts, b.owed)
}

func (b *redisBank) send(c *client, batch []operation) {
	calls := make([]*call, len(batch))
	for i, op := range batch {
		group := groupOf(op.key)
		calls[i] = &call{
			keys: []string{
				b.sync.keys.grouped(group, "credits:"+op.name),
				b.sync.keys.grouped(group, fmt.Sprintf("mark:%x%016x", cmp.Or(op.node, b.sync.nodeID), op.id)),
			},
			args: []any{string(op.verb), hexKey(op.key), op.amount, op.initial, maxAccounts / keyGroups, int64(maxCredits), markLife.Milliseconds()},
		}
	}
	b.sync.check(c, c.run(creditsScript, calls...))
	for i, call := range calls {
		op := &batch[i]
		reply, err := call.strings(2)
		op.err = cmp.Or(call.err, err)
		if op.err != nil {
			continue
		}
		op.holds = reply[0] == "1"
		op.balance, op.err = strconv.ParseInt(reply[1], 10, 64)
		b.rememberBalance(op.account, op.balance)
	}
}

func (b *redisBank) rememberBalance(a account, balance int64) {
	if _, ok := b.known[a]; !ok && len(b.known) >= maxKnown {
		for other := range b.known {
			delete(b.known, other)
			break
		}
	}
	b.known[a] = balance
}

// fallBack settles an operation that Redis did not answer, though it may have applied it if it was sent.
func (b *redisBank) fallBack(op *operation, sent time.Time) {
	balance, ok := b.known[op.account]
	if !ok {
		balance = op.initial
	}
	op.err = nil
	switch {
	case op.verb == refund || op.verb == cancel:
		op.balance = balance + op.amount
		b.rememberBalance(op.account, op.balance)
		b.owe(op.followUp(op.verb), sent)
		return
	case op.verb != debit || op.onError == counters.FailClosed:
		op.err = errRedisDown
	case balance >= op.amount || op.onError == counters.FailOpen:
		op.holds, op.deferred, op.balance = true, true, max(0, balance-op.amount)
		b.rememberBalance(op.account, op.balance)
		b.owe(op.followUp(debit), sent)
		return
	default:
		op.balance = balance
	}
	// The caller is told that the operation failed, so undo it in case Redis applied it.
	if undo := op.followUp(cancel); !sent.IsZero() && op.verb != read {
		if op.verb == add {
			undo.amount = -op.amount
		}
		b.owe(undo, sent)
	}
}

func (b *redisBank) owe(op operation, sent time.Time) {
	balance, ok := b.known[op.account]
	if !ok {
		balance = op.initial
	}
	op.node, op.balance = b.sync.nodeID, balance
	if len(b.owed) < maxOwed {
		b.owed = append(b.owed, debt{op, sent})
	} else {
		b.lost++
	}
}

// repay sends what is owed, in order, before anything new.
func (b *redisBank) repay() {
	owed := len(b.owed)
	defer func() {
		if len(b.owed) < owed {
			b.file.rewrite(b.owed)
		}
	}()
	for c := b.sync.usable(); c != nil && len(b.owed) > 0; c = b.sync.usable() {
		due := b.owed[:min(len(b.owed), operationsPerBatch)]
		var batch []operation
		for i := range due {
			if due[i].firstSent.IsZero() {
				due[i].firstSent = time.Now()
			}
			if time.Since(due[i].firstSent) < retryLife {
				batch = append(batch, due[i].operation)
			}
		}
		b.file.save(due, b.owed) // or a restart could send them again after Redis has forgotten them
		b.send(c, batch)
		if slices.ContainsFunc(batch, func(op operation) bool { return op.err != nil }) {
			return
		}
		b.lost += len(due) - len(batch)
		b.owed = b.owed[len(due):]
		b.reportLost()
	}
}
