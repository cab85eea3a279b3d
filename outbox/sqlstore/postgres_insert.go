package sqlstore

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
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
	// separator joins payloads, which saves escaping them. No JSON holds it bare.
	separator = "\x1e"

	insertOne = insertInto + `, admitted) VALUES ($1, $2, $3, $4, $5, $6, $7, $8,
		coalesce($9, statement_timestamp()), coalesce($10::timestamptz, statement_timestamp()), $11::bigint, $10 IS NULL AND $11 = 0)`
	announceOne = ` RETURNING pg_current_xact_id()::text, CASE WHEN $12 THEN pg_notify('` + channel + `', topic)::text END`

	// The arrays are unnested in step, and one that has ended gives NULL.
	insertMany = insertInto + `, admitted) SELECT id, topic, payload::json, key, type, tenant, headers, coalesce(priority, 0),
		coalesce(occurred, statement_timestamp()), coalesce(available, statement_timestamp()), coalesce(linger, 0),
		available IS NULL AND linger IS NULL
		FROM (SELECT unnest($1::text[]), unnest($2::text[]), unnest(string_to_array($3::text COLLATE "C", E'\x1e')),
			unnest($4::text[]), unnest($5::text[]), unnest($6::text[]), unnest($7::json[]), unnest($8::integer[]),
			unnest($9::timestamptz[]), unnest($10::timestamptz[]), unnest($11::bigint[]))
		AS m (id, topic, payload, key, type, tenant, headers, priority, occurred, available, linger)`
	announceMany = `pg_current_xact_id()::text, (SELECT count(pg_notify('` + channel + `', t)) FROM unnest($12::text[]) AS t)`

	// Fresh ids skip this, since it is costly.
	skipRepeats = " ON CONFLICT (id) DO NOTHING"
)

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
		xid, repeated, err = p.insertOne(ctx, tx, messages[0], fresh, len(loud) > 0)
	} else {
		xid, repeated, err = p.insertMany(ctx, tx, messages, fresh, loud)
	}
	if err == nil && xid != "" {
		p.notifier.later(quiet, xid) //nolint:contextcheck // It outlives the call, until the caller commits.
	}
	return repeated, err
}

// insertOne returns its transaction's id, if it stored the message.
func (p *postgres) insertOne(ctx context.Context, tx any, m outbox.Message, fresh, loud bool) (xid string, repeated []string, err error) {
	query := insertOne + skipRepeats + announceOne
	if fresh {
		query = insertOne + announceOne
	}
	err = p.queryRow(ctx, tx, query, append(insertValues(m), loud)).Scan(&xid, new(sql.NullString))
	if errors.Is(err, sql.ErrNoRows) { // pgx.ErrNoRows is one too.
		return "", []string{m.ID}, nil
	}
	return xid, nil, err
}

func (p *postgres) insertMany(ctx context.Context, tx any, messages []outbox.Message, fresh bool, loud []string) (xid string, repeated []string, err error) {
	query := "WITH stored AS (" + insertMany + skipRepeats + " RETURNING id) " +
		"SELECT (SELECT coalesce(json_agg(id), '[]')::text FROM stored), " + announceMany
	if fresh {
		query = "WITH stored AS (" + insertMany + ") SELECT NULL::text, " + announceMany
	}
	for len(messages) > 0 && err == nil {
		part := messages[:firstPart(messages)]
		messages = messages[len(part):]
		var stored sql.NullString
		err = p.queryRow(ctx, tx, query, append(insertArrays(part), arrayOf(loud))).Scan(&stored, &xid, new(int))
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
	for size := 0; n < min(len(messages), insertRows) && size < insertBytes; n++ {
		size += len(messages[n].Payload)
	}
	return n
}

// insertArrays returns the messages as the parameters of insertMany.
func insertArrays(messages []outbox.Message) []any {
	var (
		id, topic, key, kind, tenant, headers, priority, occurred, available, linger array

		payloads strings.Builder
	)
	size := 0
	for i := range messages {
		size += len(messages[i].Payload) + len(separator)
	}
	payloads.Grow(size)
	for i, m := range messages {
		if i > 0 {
			payloads.WriteString(separator)
		}
		payloads.Write(m.Payload)
		id.add(m.ID)
		topic.add(m.Topic)
		key.add(m.Key)
		kind.add(m.Type)
		tenant.add(m.Tenant)
		headers.add(headersJSON(m.Headers))
		priority.addInt(int64(m.Priority))
		occurred.add(timestamp(m.OccurredAt))
		available.add(timestamp(m.AvailableAt))
		linger.addInt(micros(m.Linger))
	}
	return []any{
		id.literal(), topic.literal(), payloads.String(), key.literal(), kind.literal(), tenant.literal(), headers.literal(),
		priority.literal(), occurred.literal(), available.literal(), linger.literal(),
	}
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

// array builds the text of a Postgres array, which every driver can send. An
// empty string or a zero is NULL, and NULLs at the end are left out.
type array struct {
	text  []byte
	nulls int // those not yet written
}

func arrayOf(values []string) string {
	var a array
	for _, value := range values {
		a.add(value)
	}
	return a.literal()
}

func (a *array) add(value string) {
	if value == "" {
		a.nulls++
		return
	}
	for ; a.nulls > 0; a.nulls-- {
		a.text = append(a.text, "NULL,"...)
	}
	a.text = append(a.text, '"')
	for i := strings.IndexAny(value, `"\`); i >= 0; i = strings.IndexAny(value, `"\`) {
		a.text = append(append(a.text, value[:i]...), '\\', value[i])
		value = value[i+1:]
	}
	a.text = append(append(a.text, value...), '"', ',')
}

func (a *array) addInt(value int64) {
	if value == 0 {
		a.nulls++
		return
	}
	a.add(strconv.FormatInt(value, 10))
}

func (a *array) literal() string { return "{" + string(bytes.TrimSuffix(a.text, []byte(","))) + "}" }
