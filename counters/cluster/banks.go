package cluster

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"seawall/counters"
	"seawall/counters/cluster/internal/ledger"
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

// fileBank keeps balances in the state folder.
type fileBank struct {
	ledger  *ledger.Ledger
	log     *slog.Logger
	owed    []operation // refunds that could not be written
	failing bool
}

func openFileBank(dir string, log *slog.Logger) (*fileBank, error) {
	if dir == "" {
		return nil, errors.New("credits need Redis or a state folder")
	}
	l, err := ledger.Open(filepath.Join(dir, "credits"), log)
	return &fileBank{ledger: l, log: log}, err
}

func (b *fileBank) close() { b.ledger.Close() }

func (b *fileBank) apply(batch []operation) {
	if len(batch)+len(b.owed) == 0 {
		return
	}
	err := b.ledger.Update(func() {
		for _, ops := range [][]operation{b.owed, batch} {
			for i := range ops {
				b.applyOne(&ops[i])
			}
		}
	})
	if err != nil && !b.failing {
		b.log.Warn("credits cannot be recorded; requests that cost some are turned away", "cause", err.Error())
	}
	b.failing = err != nil
	if !b.failing {
		b.owed = nil
	}
	for i := range batch {
		batch[i].err = err
		if err != nil && batch[i].verb == refund && len(b.owed) < maxOwed {
			b.owed = append(b.owed, batch[i])
		}
	}
}

func (b *fileBank) applyOne(op *operation) {
	id := ledger.Account(counters.TextKey([]byte(op.name)).Join(op.key).Bytes())
	balance, stored := b.ledger.Balance(id)
	if !stored {
		balance = op.initial
	}
	op.balance, op.holds = balance, true
	switch {
	case op.verb == refund || op.verb == add:
		op.balance = min(max(0, balance+op.amount), maxCredits)
	case op.verb != debit:
	case balance < op.amount || !stored && b.ledger.Accounts() >= maxAccounts:
		op.holds = false
	default:
		op.balance -= op.amount
	}
	if op.balance != balance {
		b.ledger.Set(id, op.balance)
	}
}

// redisBank keeps balances in Redis. While that is down it decides by the last that it saw, and owes Redis the rest.
type redisBank struct {
	sync  *Sync
	log   *slog.Logger
	known map[account]int64
	owed  []debt
	lost  int
}

type debt struct {
	operation
	firstSent time.Time // zero if Redis cannot have seen it
}

func newRedisBank(s *Sync, log *slog.Logger) *redisBank {
	return &redisBank{sync: s, log: log, known: make(map[account]int64)}
}

func (b *redisBank) close() {
	b.lost += len(b.owed)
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
	b.repay()
	var sent time.Time
	if c := b.sync.usable(); c != nil && len(batch) > 0 {
		sent = time.Now()
		b.send(c, batch)
	}
	for i := range batch {
		if op := &batch[i]; sent.IsZero() || op.err != nil {
			b.fallBack(op, sent)
		}
	}
}

func (b *redisBank) send(c *client, batch []operation) {
	calls := make([]*call, len(batch))
	for i, op := range batch {
		group := groupOf(op.key)
		calls[i] = &call{
			keys: []string{
				b.sync.keys.grouped(group, "credits:"+op.name),
				b.sync.keys.grouped(group, fmt.Sprintf("mark:%x%016x", b.sync.nodeID, op.id)),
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
	if len(b.owed) < maxOwed {
		b.owed = append(b.owed, debt{op, sent})
	} else {
		b.lost++
	}
}

// repay sends what is owed, in order, before anything new.
func (b *redisBank) repay() {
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
		b.send(c, batch)
		if slices.ContainsFunc(batch, func(op operation) bool { return op.err != nil }) {
			return
		}
		b.lost += len(due) - len(batch)
		b.owed = b.owed[len(due):]
		b.reportLost()
	}
}
