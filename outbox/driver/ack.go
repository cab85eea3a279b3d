package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/holding"
)

// Ack is what a handler's transaction adds to its lease, for [Tx.Acked] to return. It needs
// no lock on the subscription. Whoever ends the lease, by a finish or an expiry, acks the messages.
type Ack struct {
	Topic, Subscription string
	// Lease and Token are the lease's ID and Token.
	Lease int64
	Token string
	// Places are the indexes of the messages in the lease's Seqs.
	Places []int64
}

// A Transactor runs f in a new transaction of type T. If f returns nil, it records the ack there and commits.
// It rolls back and returns [ErrFenced] unless the lease is open, has the token, and has none of these acks yet.
type Transactor[T any] func(ctx context.Context, ack Ack, f func(T) error) error

var (
	// ErrFenced is the error of a [Transactor] whose ack was refused.
	ErrFenced = fmt.Errorf("the handler's transaction was rolled back: %w, the message is acked already, or the worker uses another outbox", outbox.ErrLeaseLost)
	// ErrTxEnded is the error of a [Transactor] whose transaction f has ended. Its writes may have committed, so a retry could repeat them.
	ErrTxEnded = outbox.Permanent(errors.New("the handler must not commit or roll back its transaction: it returns nil or an error"))
)

// EachTx is [outbox.Each], with a transaction for each message.
func EachTx[T any](transact Transactor[T], f func(context.Context, T, outbox.Delivery) error) outbox.Handler {
	return outbox.Each(func(ctx context.Context, d outbox.Delivery) error {
		return BatchTx(transact, func(ctx context.Context, tx T, _ []outbox.Delivery) error { return f(ctx, tx, d) }).Handle(ctx, []outbox.Delivery{d})
	})
}

// BatchTx returns a handler that gives f a batch in one transaction. If f names failures in
// [outbox.Results], it rolls back and calls f again without them, so none of their writes is kept.
func BatchTx[T any](transact Transactor[T], f func(context.Context, T, []outbox.Delivery) error) outbox.Handler {
	return outbox.HandlerFunc(func(ctx context.Context, batch []outbox.Delivery) error {
		var failed outbox.Results
		for len(batch) > 0 {
			err := commit(ctx, transact, batch, f)
			results, named := errors.AsType[outbox.Results](err)
			switch {
			case !named && failed == nil:
				return err
			case !named:
				for _, d := range batch {
					failed[d.ID] = err
				}
				return failed
			case failed == nil:
				failed = outbox.Results{}
			}
			rest := without(batch, results, failed)
			if len(rest) == len(batch) { // It is not wrapped, or the worker would ack what has been rolled back.
				for _, d := range batch {
					failed[d.ID] = errors.New("the handler's results name no failed message of its batch: " + err.Error())
				}
				break
			}
			batch = rest
		}
		return failed
	})
}

func commit[T any](ctx context.Context, transact Transactor[T], batch []outbox.Delivery, f func(context.Context, T, []outbox.Delivery) error) error {
	lease, places := holding.From(ctx), make([]int64, len(batch))
	for i := range batch {
		var held bool
		if places[i], held = lease.Place(batch[i].ID); !held {
			return fmt.Errorf("cannot ack %s in a transaction: the handler needs the context and the messages that a worker gives it", batch[i].ID)
		}
	}
	begun := false
	err := transact(ctx, Ack{lease.Topic, lease.Subscription, leaseID(lease.Token), lease.Token, places}, func(tx T) error {
		begun = true
		err := f(ctx, tx, slices.Clone(batch))
		if results, ok := err.(outbox.Results); ok && namesNoFailure(results) { //nolint:errorlint // What wraps it may be a failure.
			return nil
		}
		return err
	})
	if err == nil || begun || errors.Is(err, ErrFenced) || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	// The database is down or busy, which is no fault of these messages.
	return outbox.Defer(time.Second, fmt.Errorf("begin the handler's transaction: %w", err))
}

func namesNoFailure(results outbox.Results) bool {
	for _, err := range results {
		if err != nil {
			return false
		}
	}
	return true
}

// without returns the messages that can still commit. It adds the others to failed: those
// that results names, and under Ordered the later ones of their keys.
func without(batch []outbox.Delivery, results, failed outbox.Results) (rest []outbox.Delivery) {
	stuck := map[string]bool{}
	for _, d := range batch {
		switch {
		case stuck[d.Key]:
			failed[d.ID] = outbox.ErrNotTried
		case results[d.ID] != nil:
			failed[d.ID], stuck[d.Key] = results[d.ID], d.Key != "" && !d.AnyOrder
		default:
			rest = append(rest, d)
		}
	}
	return rest
}

// noteAcked finds the messages that handlers have acked in their transactions, which overrides any other
// outcome. A worker cannot always know of them: it may have died, or missed the reply to a commit.
func (t *change) noteAcked(ctx context.Context, endings []ending) error {
	for _, e := range endings {
		if e.outcomes != nil && !slices.ContainsFunc(e.outcomes, func(o outbox.Outcome) bool { return o.Status != outbox.StatusAcked }) {
			continue
		}
		var leaving []int64
		for i, seq := range e.Seqs {
			if e.part && seq != 0 {
				leaving = append(leaving, int64(i))
			}
		}
		places, err := t.tx.Acked(ctx, &t.Cursor, &e.Lease, leaving)
		if err != nil {
			return err
		}
		if len(places) > 0 {
			e.acked = make(map[int]bool, len(places))
		}
		for _, place := range places {
			if e.Seqs[place] != 0 {
				e.acked[int(place)] = true
			}
		}
	}
	return nil
}
