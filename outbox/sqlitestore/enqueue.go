package sqlitestore

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
	"github.com/patrolsync/patrolsync/outbox/internal/micros"
)

// Use has every later enqueue, in any transaction, go through the middleware,
// the first outermost.
func (s *Store) Use(middleware ...outbox.EnqueueMiddleware) { s.middleware.Use(middleware...) }

// Enqueue implements [outbox.Enqueuer], in a transaction of its own.
func (s *Store) Enqueue(ctx context.Context, messages ...outbox.Message) error {
	return s.enqueue(ctx, messages, func(ctx context.Context, insert func(*sql.Stmt) error) error {
		return inTx(ctx, s.db, nil, func(tx *sql.Tx) error { return insert(tx.StmtContext(ctx, s.prepared[insertMessage])) })
	})
}

// EnqueueTx is [Store.Enqueue] in the caller's transaction on the store's
// database. Neither an invalid message nor a repeated id aborts it.
func (s *Store) EnqueueTx(ctx context.Context, tx *sql.Tx, messages ...outbox.Message) error {
	if tx == nil {
		return errors.New("enqueue: the transaction is nil")
	}
	return s.enqueue(ctx, messages, func(ctx context.Context, insert func(*sql.Stmt) error) error {
		// Prepared anew, because the transaction may come from another pool on the same file.
		stmt, err := tx.PrepareContext(ctx, string(insertMessage))
		if err != nil {
			return err
		}
		return errors.Join(insert(stmt), stmt.Close()) //nolint:sqlclosecheck // Closed here.
	})
}

// In returns an enqueuer that calls [Store.EnqueueTx] with tx. Code that takes
// an [outbox.Enqueuer] can then be tested with a store in memory.
func (s *Store) In(tx *sql.Tx) outbox.Enqueuer {
	return outbox.EnqueuerFunc(func(ctx context.Context, messages ...outbox.Message) error {
		return s.EnqueueTx(ctx, tx, messages...)
	})
}

// enqueue stores messages with the insert statement that withStmt supplies.
func (s *Store) enqueue(ctx context.Context, messages []outbox.Message, withStmt func(context.Context, func(*sql.Stmt) error) error) error {
	return s.middleware.Enqueue(ctx, messages, func(ctx context.Context, messages ...outbox.Message) error {
		messages, err := driver.Prepare(messages, driver.NewID)
		if err != nil || len(messages) == 0 {
			return err
		}
		var repeated []string
		topics := map[string]bool{}
		err = withStmt(ctx, func(stmt *sql.Stmt) error {
			for _, m := range messages {
				stored, err := affected(stmt.ExecContext(ctx, insertValues(m, s.now())...))
				if err != nil {
					return err
				}
				if topics[m.Topic] = true; stored == 0 {
					repeated = append(repeated, m.ID)
				}
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("enqueue: %w", err)
		}
		// The caller's transaction may still be open, but the claim that this starts waits for its write lock.
		for topic := range topics {
			s.watchers.Signal(topic)
		}
		return driver.Duplicates(repeated)
	})
}

// insertMessage allows for drivers that bind an empty slice as NULL.
const insertMessage statement = `
	INSERT INTO outbox_messages (id, topic, payload, partition_key, event_type, tenant_id, headers,
		priority, occurred_at, available_at, linger_micros, content_type, binary_payload, created_at)
	VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, iif(?12 IS NULL, NULL, coalesce(?13, x'')), ?14)
	ON CONFLICT (id) DO NOTHING`

// insertValues returns m as the parameters of insertMessage.
func insertValues(m outbox.Message, now time.Time) []any {
	var headers []byte
	if len(m.Headers) > 0 {
		headers, _ = json.Marshal(m.Headers) //nolint:errchkjson // A map of strings always encodes.
	}
	payload, binary := []byte(m.Payload), any(nil)
	if m.Binary() {
		payload, binary = []byte("null"), payload
	}
	return []any{
		m.ID, m.Topic, string(payload), nullable(m.Key), nullable(m.Type), nullable(m.Tenant), nullable(string(headers)),
		int64(m.Priority), column.Timestamp(cmp.Or(m.OccurredAt.UTC(), now)), column.Timestamp(cmp.Or(m.AvailableAt.UTC(), now)), micros.Of(m.Linger),
		nullable(m.ContentType), binary, now.UnixMicro(),
	}
}
