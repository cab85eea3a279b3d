package sqlstore

import (
	"context"

	"github.com/patrolsync/patrolsync/outbox"
)

// In returns an enqueuer that calls [Store.EnqueueTx] with tx. Code that takes
// an [outbox.Enqueuer] can then be tested with a store in memory.
func (s *Store) In(tx any) outbox.Enqueuer { return txEnqueuer{store: s, tx: tx} }

type txEnqueuer struct {
	store *Store
	tx    any
}

func (e txEnqueuer) Enqueue(ctx context.Context, messages ...outbox.Message) error {
	return e.store.EnqueueTx(ctx, e.tx, messages...)
}
