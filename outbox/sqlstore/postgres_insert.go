package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/outbox"
)

// One statement inserts up to this many messages, or about this many bytes.
const (
	insertRows  = 5000
	insertBytes = 8 << 20
)

const (
	insertOne = insertInto + `VALUES ($1, $2, $3, $4, $5, $6, $7, $8,
		coalesce($9, statement_timestamp()), coalesce($10, statement_timestamp()), $11)`
	insertMany = insertInto + `SELECT id, topic, payload, key, type, tenant, headers, priority,
		coalesce(occurred, statement_timestamp()), coalesce(available, statement_timestamp()), linger
		FROM unnest($1::text[], $2::text[], $3::json[], $4::text[], $5::text[], $6::text[], $7::json[], $8::integer[],
			$9::timestamptz[], $10::timestamptz[], $11::bigint[])
		AS m (id, topic, payload, key, type, tenant, headers, priority, occurred, available, linger)`
	announce = `pg_current_xact_id()::text, (SELECT count(pg_notify('` + channel + `', t)) FROM unnest($12::text[]) AS t)`
)

// insertQuery returns a statement that gives the ids that it stored, unless
// they are fresh, and its transaction's id. Fresh ids skip the costly ON CONFLICT.
func insertQuery(many, fresh bool) string {
	insert := insertOne
	if many {
		insert = insertMany
	}
	if fresh {
		return "WITH stored AS (" + insert + ") SELECT NULL::text, " + announce
	}
	return "WITH stored AS (" + insert + " ON CONFLICT (id) DO NOTHING RETURNING id) " +
		"SELECT (SELECT coalesce(json_agg(id), '[]')::text FROM stored), " + announce
}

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
	for len(messages) > 0 {
		part := messages[:firstPart(messages)]
		messages = messages[len(part):]
		var stored sql.NullString
		row := p.queryRow(ctx, tx, insertQuery(len(part) > 1, fresh), append(insertArgs(part), arrayOf(loud)))
		if err := row.Scan(&stored, &xid, new(int)); err != nil {
			return nil, err
		}
		if stored.Valid {
			if repeated, err = appendLeftOut(repeated, part, stored.String); err != nil {
				return nil, err
			}
		}
	}
	p.notifier.later(quiet, xid) //nolint:contextcheck // It outlives the call, until the caller commits.
	return repeated, nil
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
	for size := 0; n < min(len(messages), insertRows) && size < insertBytes; n++ {
		size += len(messages[n].Payload)
	}
	return n
}

func insertArgs(messages []outbox.Message) []any {
	if len(messages) == 1 {
		return insertValues(messages[0])
	}
	var columns [insertColumns]array
	for _, m := range messages {
		for i, value := range insertValues(m) {
			columns[i].add(value)
		}
	}
	args := make([]any, len(columns))
	for i := range columns {
		args[i] = columns[i].literal()
	}
	return args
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

// array builds the text of a Postgres array, which every driver can send.
type array struct{ text []byte }

func arrayOf(values []string) string {
	var a array
	for _, value := range values {
		a.add(value)
	}
	return a.literal()
}

// add appends a string, an int64 or nil.
func (a *array) add(value any) {
	if len(a.text) > 0 {
		a.text = append(a.text, ',')
	}
	switch value := value.(type) {
	case string:
		a.text = append(a.text, '"')
		for i := strings.IndexAny(value, `"\`); i >= 0; i = strings.IndexAny(value, `"\`) {
			a.text = append(append(a.text, value[:i]...), '\\', value[i])
			value = value[i+1:]
		}
		a.text = append(append(a.text, value...), '"')
	case int64:
		a.text = strconv.AppendInt(a.text, value, 10)
	default:
		a.text = append(a.text, "NULL"...)
	}
}

func (a *array) literal() string { return "{" + string(a.text) + "}" }
