package cluster

import (
	"errors"
	"log/slog"
	"path/filepath"
	"slices"

	"seawall/counters"
	"seawall/counters/cluster/internal/ledger"
	"seawall/counters/statedir"
)

// fileBank keeps balances in the state folder. While that fails it decides from memory, as redisBank does in an outage.
type fileBank struct {
	path     string
	ledger   *ledger.Ledger
	log      *slog.Logger
	warnings *statedir.Warnings
	retry    statedir.Retry
	err      error // of the last attempt
}

func openFileBank(o CreditsOptions) (*fileBank, error) {
	if o.Dir == "" {
		return nil, errors.New("credits need Redis or a state folder")
	}
	path := filepath.Join(o.Dir, "credits")
	b := &fileBank{path: path, ledger: ledger.New(path, o.Warnings), log: o.Log, warnings: o.Warnings}
	b.update(func() {})
	if errors.Is(b.err, statedir.ErrVersion) {
		return nil, b.err
	}
	return b, nil
}

func (b *fileBank) update(transaction func()) {
	b.err = b.retry.Try(func() error { return b.ledger.Update(transaction) })
	b.warnings.Note(b.path, "balances of credits are in memory and cannot be saved, so a restart would undo debits", b.err)
}

func (b *fileBank) close() {
	if b.ledger.Unsaved() > 0 {
		b.update(func() {})
	}
	if lost := b.ledger.Unsaved(); lost > 0 {
		b.log.Warn("debits or refunds of credits were never saved", "accounts", lost, "error", b.err)
	}
	b.ledger.Close()
}

func (b *fileBank) apply(batch []operation) {
	if len(batch) == 0 && b.err == nil {
		return
	}
	before := make([]int64, len(batch))
	transaction := func() {
		for i := range batch {
			before[i] = b.applyOne(&batch[i])
		}
	}
	if b.retry.Due() {
		b.update(transaction)
	} else {
		transaction()
	}
	if b.err == nil {
		return
	}
	for i := range slices.Backward(batch) {
		if op := &batch[i]; op.verb == add || op.verb == debit && op.onError == counters.FailClosed {
			b.undo(op, before[i])
		}
	}
}

func (a account) inLedger() ledger.Account {
	return counters.TextKey([]byte(a.name)).Join(a.key).Bytes()
}

func (b *fileBank) applyOne(op *operation) (before int64) {
	id := op.inLedger()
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
		b.ledger.Change(id, balance, op.balance)
	}
	return balance
}

// undo fails an operation that counts only if it is on disk.
func (b *fileBank) undo(op *operation, before int64) {
	op.err = b.err
	if id := op.inLedger(); op.balance != before {
		balance, _ := b.ledger.Balance(id)
		b.ledger.Change(id, balance, max(0, balance+before-op.balance))
	}
}
