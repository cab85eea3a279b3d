package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/backend"
)

// ErrNotTransaction means that [Store.EnqueueTx] was given a pool, a connection
// or anything else that would not roll the messages back with the caller's work.
var ErrNotTransaction = errors.New("EnqueueTx needs a bun.Tx, a *sql.Tx or a pgx.Tx")

// Enqueue implements [outbox.Enqueuer], in a transaction of its own.
func (s *Store) Enqueue(ctx context.Context, messages ...outbox.Message) error {
	return s.enqueue(ctx, nil, messages)
}

// EnqueueTx is [Store.Enqueue] in the caller's transaction: a [bun.Tx], a
// [*sql.Tx] or a [pgx.Tx] on the store's database. Neither an invalid message
// nor a repeated id aborts it.
func (s *Store) EnqueueTx(ctx context.Context, tx any, messages ...outbox.Message) error {
	bare := bareTx(tx)
	if bare == nil {
		return fmt.Errorf("%w, and got %T", ErrNotTransaction, tx)
	}
	return s.enqueue(ctx, bare, messages)
}

// bareTx returns a *sql.Tx, a pgx.Tx or nil.
func bareTx(tx any) any {
	switch tx := tx.(type) {
	case bun.Tx:
		return bareTx(tx.Tx)
	case *bun.Tx:
		if tx != nil {
			return bareTx(tx.Tx)
		}
	case *sql.Tx:
		if tx != nil {
			return tx
		}
	case pgx.Tx:
		return tx
	}
	return nil
}

func (s *Store) enqueue(ctx context.Context, tx any, messages []outbox.Message) error {
	fresh := !slices.ContainsFunc(messages, func(m outbox.Message) bool { return m.ID != "" })
	messages, err := backend.Prepare(messages, backend.NewID)
	if err != nil || len(messages) == 0 {
		return err
	}
	repeated, err := s.engine.insert(ctx, tx, messages, fresh)
	if err != nil {
		return fmt.Errorf("enqueue: %w", err)
	}
	// On SQLite the claim that this starts waits for the caller's write lock. On
	// Postgres it would come too early, and the commit notifies instead.
	if _, waits := s.engine.(*sqlite); waits || tx == nil {
		for _, topic := range topicsOf(messages) {
			s.watchers.Signal(topic)
		}
	}
	return backend.Duplicates(repeated)
}

func topicsOf(messages []outbox.Message) []string {
	topics := make([]string, len(messages))
	for i, m := range messages {
		topics[i] = m.Topic
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

func headersJSON(headers map[string]string) string {
	if len(headers) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(headers) //nolint:errchkjson // A map of strings always encodes.
	return string(encoded)
}

func nullable(s string) any {
	if s == "" {
		return nil
	}
	return s
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000000Z")
}

// micros rounds up, so that no delay ends early.
func micros(d time.Duration) int64 {
	if d%time.Microsecond > 0 {
		return d.Microseconds() + 1
	}
	return d.Microseconds()
}
