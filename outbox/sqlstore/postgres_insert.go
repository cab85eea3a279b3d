package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/outbox"
)

// One statement inserts up to this many messages, or about this many bytes.
const (
	partRows  = 5000
	partBytes = 8 << 20
)

// skipRepeats is costly, so fresh ids go without it.
const skipRepeats = " ON CONFLICT (id) DO NOTHING"

func (p *postgres) insert(ctx context.Context, tx any, messages []outbox.Message, fresh bool) (repeated []string, err error) {
	if tx == nil && firstPart(messages) < len(messages) {
		err = inTx(ctx, p.db, readCommitted, func(tx *sql.Tx) error {
			repeated, err = p.insert(ctx, tx, messages, fresh)
			return err
		})
		return repeated, err
	}

	loud, quiet := p.notifier.admit(topicsOf(messages))
	var xid string
	if len(messages) == 1 {
		xid, repeated, err = p.insertOne(ctx, tx, &messages[0], fresh, len(loud) > 0)
	} else {
		xid, repeated, err = p.insertMany(ctx, tx, messages, fresh, loud)
	}
	if err == nil && xid != "" {
		p.notifier.later(quiet, xid) //nolint:contextcheck // It outlives the call, until the caller commits.
	}
	return repeated, err
}

// insertOne returns its transaction's id, if it stored the message and did not notify.
func (p *postgres) insertOne(ctx context.Context, tx any, m *outbox.Message, fresh, loud bool) (xid string, repeated []string, err error) {
	query, args := insertRow(m)
	if !fresh {
		query += skipRepeats
	}
	if loud {
		query += " RETURNING pg_notify('" + channel + "', topic)::text"
	} else {
		query += " RETURNING pg_current_xact_id()::text"
	}
	err = p.queryRow(ctx, tx, query, args).Scan(&xid)
	if errors.Is(err, sql.ErrNoRows) { // pgx.ErrNoRows is one too.
		return "", []string{m.ID}, nil
	}
	return xid, nil, err
}

func (p *postgres) insertMany(ctx context.Context, tx any, messages []outbox.Message, fresh bool, loud []string) (xid string, repeated []string, err error) {
	for len(messages) > 0 && err == nil {
		part := messages[:firstPart(messages)]
		messages = messages[len(part):]
		query, args := insertRows(part)
		if fresh {
			query = "WITH stored AS (" + query + ") SELECT NULL::text"
		} else {
			query = "WITH stored AS (" + query + skipRepeats + " RETURNING id) SELECT (SELECT coalesce(json_agg(id), '[]')::text FROM stored)"
		}
		args = append(args, arrayOf(loud))
		query += fmt.Sprintf(", pg_current_xact_id()::text, (SELECT count(pg_notify('%s', t)) FROM unnest($%d::text[]) AS t)", channel, len(args))
		var stored sql.NullString
		err = p.queryRow(ctx, tx, query, args).Scan(&stored, &xid, new(int))
		if err == nil && stored.Valid {
			repeated, err = appendLeftOut(repeated, part, stored.String)
		}
	}
	return xid, repeated, err
}

func (p *postgres) queryRow(ctx context.Context, tx any, query string, args []any) pgx.Row {
	switch tx := tx.(type) {
	case pgx.Tx:
		return tx.QueryRow(ctx, query, args...)
	case *sql.Tx:
		return tx.QueryRowContext(ctx, query, args...)
	}
	return p.db.QueryRowContext(ctx, query, args...)
}

// firstPart returns how many of the messages go into one statement.
func firstPart(messages []outbox.Message) int {
	n := 0
	for size := 0; n < min(len(messages), partRows) && size < partBytes; n++ {
		size += len(messages[n].Payload)
	}
	return n
}

func appendLeftOut(repeated []string, messages []outbox.Message, storedJSON string) ([]string, error) {
	var ids []string
	if err := json.Unmarshal([]byte(storedJSON), &ids); err != nil || len(ids) == len(messages) {
		return repeated, err
	}
	stored := make(map[string]bool, len(ids))
	for _, id := range ids {
		stored[id] = true
	}
	for _, m := range messages {
		if !stored[m.ID] {
			repeated = append(repeated, m.ID)
		}
		delete(stored, m.ID)
	}
	return repeated, nil
}
