package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"seawall/counters"
	"seawall/counters/statedir"
)

const (
	// Past this many accounts, a key that has none is refused until an operator gives it credits.
	maxAccounts = 1 << 20
	maxCredits  = 1_000_000_000_000_000
	// Past this many waiting operations, a debit is answered Unavailable and a refund is lost, with an event.
	maxOperations      = 16384
	operationsPerBatch = 512
	// An account that was found empty is refused for this long without asking again.
	emptyFor    = 500 * time.Millisecond
	emptyGroups = 4096
	// creditsRetryAfter is a guess: only an operator or a refund brings credits back.
	creditsRetryAfter = time.Minute
)

// CreditsOptions says where balances are kept: in Redis if there is a Sync, else in the state folder.
// With both, the folder keeps what Redis has missed.
type CreditsOptions struct {
	Table *counters.Table
	Sync  *Sync
	Dir   string
	Log   *slog.Logger
	// Warnings hears what is wrong with the state folder; nil = only Log does.
	Warnings *statedir.Warnings
}

// CreditSpec describes a limit that is paid for in credits.
type CreditSpec struct {
	Name         string // balances are found by it
	Cost         int64  // of one request
	Initial      int64  // the balance of a key that has none yet
	OnRedisError counters.FailMode
}

// Receipt receives the outcome of a debit. The caller owns it, and leaves it alone until its Waker is woken.
type Receipt struct {
	// Decision is Pass, Refuse or Unavailable. Its Remaining is the balance.
	Decision counters.Decision
	undo     operation
}

type verb string

const (
	debit  verb = "debit"
	refund verb = "refund"
	cancel verb = "cancel" // refunds a debit only if Redis has made it
	add    verb = "add"
	read   verb = "read"
)

type account struct {
	name string
	key  counters.Key
}

// operation is one request to a bank, and then its result.
type operation struct {
	verb verb
	account
	amount, initial int64
	onError         counters.FailMode
	id              uint64
	node            string // whose id it is, if it was put off; a restart may change the node's
	receipt         *Receipt
	waker           counters.Waker
	done            chan<- operation

	holds    bool
	balance  int64
	deferred bool // a debit that was decided without Redis, and will be sent later
	err      error
}

// bank is where balances are kept. Only one goroutine uses it.
type bank interface {
	apply([]operation) // fills in each result; with none, catches up on what is owed
	close()
}

// emptyAccount remembers an account that could not pay.
type emptyAccount struct {
	account
	balance     int64
	until, last counters.Instant
}

// Credits is a durable ledger of balances, which never go below zero.
type Credits struct {
	bank       bank
	now        func() counters.Instant
	log        *slog.Logger
	operations chan operation
	nextID     uint64
	empty      [emptyGroups]atomic.Pointer[emptyAccount]
	lost       atomic.Uint64 // refunds
	fullAt     time.Time     // when the ledger was last reported full

	closed  atomic.Bool
	stop    chan struct{}
	running sync.WaitGroup
	close   func()
}

// OpenCredits opens the ledger. Close it before the Sync.
func OpenCredits(o CreditsOptions) (*Credits, error) {
	o.Log = orDiscard(o.Log)
	o.Warnings = cmp.Or(o.Warnings, statedir.NewWarnings(o.Log))
	c := &Credits{
		now: o.Table.Now, log: o.Log, nextID: rand.Uint64(),
		operations: make(chan operation, maxOperations), stop: make(chan struct{}),
	}
	if o.Sync != nil {
		c.bank, c.now = newRedisBank(o), o.Sync.now
	} else {
		bank, err := openFileBank(o)
		if err != nil {
			return nil, err
		}
		c.bank = bank
	}
	c.close = sync.OnceFunc(func() {
		c.closed.Store(true)
		close(c.stop)
		c.running.Wait()
		c.failWaiting()
	})
	c.running.Go(c.serve)
	return c, nil
}

// Close finishes the operations that are waiting.
func (c *Credits) Close() { c.close() }

// Debit takes the cost of one request from a key's balance, fills r and then wakes w. It neither blocks nor allocates.
func (c *Credits) Debit(spec CreditSpec, k counters.Key, now counters.Instant, r *Receipt, w counters.Waker) {
	op := operation{
		verb: debit, account: account{spec.Name, k}, amount: min(max(spec.Cost, 0), maxCredits),
		initial: spec.initial(), onError: spec.OnRedisError, receipt: r, waker: w,
	}
	if e := c.emptyOf(op.account).Load(); e != nil && e.account == op.account && now < e.until && e.balance < op.amount {
		*r = Receipt{Decision: refusal(e.balance, false)}
		w.Wake()
	} else if !c.submit(op) {
		op.err = errCreditsBusy
		c.finish(&op)
	}
}

// Refund undoes a debit that passed. It does nothing for any other receipt, or a second time, and does not block.
func (c *Credits) Refund(r *Receipt) {
	if r.undo.verb != "" && !c.submit(r.undo) {
		c.lost.Add(1)
	}
	r.undo = operation{}
}

// Balance reads a key's balance. It blocks.
func (c *Credits) Balance(ctx context.Context, spec CreditSpec, k counters.Key) (int64, error) {
	return c.await(ctx, operation{verb: read, account: account{spec.Name, k}, initial: spec.initial()})
}

// Add changes a key's balance, though not to below zero, and returns the new one. It blocks.
func (c *Credits) Add(ctx context.Context, spec CreditSpec, k counters.Key, amount int64) (int64, error) {
	if amount > maxCredits || amount < -maxCredits {
		return 0, fmt.Errorf("%d is more credits than a balance can hold (%d)", amount, int64(maxCredits))
	}
	return c.await(ctx, operation{verb: add, account: account{spec.Name, k}, amount: amount, initial: spec.initial()})
}

func (s CreditSpec) initial() int64 { return min(max(s.Initial, 0), maxCredits) }

var errCreditsBusy = errors.New("the credit ledger is busy or closed")

func refusal(balance int64, first bool) counters.Decision {
	return counters.Decision{Outcome: counters.Refuse, First: first, Remaining: balance, RetryAfter: creditsRetryAfter}
}

func (c *Credits) emptyOf(a account) *atomic.Pointer[emptyAccount] {
	return &c.empty[(a.key.Hash()+xxhash.Sum64String(a.name))%emptyGroups]
}

func (c *Credits) await(ctx context.Context, op operation) (int64, error) {
	done := make(chan operation, 1)
	op.done = done
	if !c.submit(op) {
		return 0, errCreditsBusy
	}
	select {
	case op = <-done:
		return op.balance, op.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (c *Credits) submit(op operation) bool {
	if c.closed.Load() {
		return false
	}
	select {
	case c.operations <- op:
		if c.closed.Load() {
			c.failWaiting() // Close may have emptied the queue already
		}
		return true
	default:
		return false
	}
}

func (c *Credits) failWaiting() {
	for _, op := range c.take(nil, maxOperations) {
		op.err = errCreditsBusy
		c.finish(&op)
	}
}

func (c *Credits) take(batch []operation, most int) []operation {
	for len(batch) < most {
		select {
		case op := <-c.operations:
			batch = append(batch, op)
		default:
			return batch
		}
	}
	return batch
}

func (c *Credits) serve() {
	defer c.bank.close()
	tick := time.Tick(2 * heartbeatInterval)
	for {
		select {
		case op := <-c.operations:
			c.apply(c.take([]operation{op}, operationsPerBatch))
		case <-tick:
			c.apply(nil)
			if lost := c.lost.Swap(0); lost > 0 {
				c.log.Warn("refunds of credits were lost, as too many operations were waiting", "refunds", lost)
			}
		case <-c.stop:
			for len(c.operations) > 0 {
				c.apply(c.take(nil, operationsPerBatch))
			}
			c.apply(nil)
			return
		}
	}
}

func (c *Credits) apply(batch []operation) {
	for i := range batch {
		if op := &batch[i]; op.verb == debit || op.verb == add {
			c.nextID++
			op.id = c.nextID
		}
	}
	c.bank.apply(batch)
	for i := range batch {
		op := &batch[i]
		if op.verb == debit && op.err == nil && !op.holds && op.balance >= op.amount && time.Since(c.fullAt) > time.Minute {
			c.fullAt = time.Now()
			c.log.Warn("the credit ledger is full; a new key is refused until it is given credits", "limit", op.name)
		}
		c.finish(op)
	}
}

func (c *Credits) finish(op *operation) {
	first := op.err == nil && c.remember(op)
	if op.done != nil {
		op.done <- *op
	}
	if op.receipt == nil {
		return
	}
	switch {
	case op.err != nil:
		*op.receipt = Receipt{Decision: counters.Decision{Outcome: counters.Unavailable, NoLedger: !errors.Is(op.err, errRedisDown), RetryAfter: time.Second}}
	case !op.holds:
		*op.receipt = Receipt{Decision: refusal(op.balance, first)}
	case op.deferred:
		*op.receipt = Receipt{counters.Decision{Remaining: op.balance}, op.followUp(cancel)}
	default:
		*op.receipt = Receipt{counters.Decision{Remaining: op.balance}, op.followUp(refund)}
	}
	op.waker.Wake()
}

// followUp is an operation on the same account and with the same id, for which nobody waits.
func (op *operation) followUp(v verb) operation {
	return operation{verb: v, account: op.account, amount: op.amount, initial: op.initial, id: op.id}
}

// remember notes an empty account, so that a flood on it does not reach the bank. It reports the first refusal of a run.
func (c *Credits) remember(op *operation) (first bool) {
	slot := c.emptyOf(op.account)
	old := slot.Load()
	known := old != nil && old.account == op.account
	if op.verb == debit && !op.holds {
		now := c.now()
		slot.Store(&emptyAccount{op.account, op.balance, now.Add(emptyFor), now})
		return !known || now.Sub(old.last) > creditsRetryAfter
	}
	if known && op.balance != old.balance {
		slot.Store(nil)
	}
	return false
}
