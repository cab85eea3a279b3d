package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/backend"
)

// postgres is the engine whose logic is the functions in its migration. The pgx
// driver prepares each statement once for each connection.
type postgres struct {
	db       *sql.DB
	notifier *notifier
	// isolated says that the database's default is stricter than READ COMMITTED.
	isolated bool
}

func newPostgres(ctx context.Context, db *sql.DB) (*postgres, error) {
	p := &postgres{db: db, notifier: &notifier{db: db, topics: map[string]*quietTopic{}}}
	err := db.QueryRowContext(ctx, "SELECT current_setting('transaction_isolation') <> 'read committed'").Scan(&p.isolated)
	return p, err
}

var readCommitted = &sql.TxOptions{Isolation: sql.LevelReadCommitted}

// statement runs f, which sends one statement, at READ COMMITTED.
func (p *postgres) statement(ctx context.Context, f func(querier) error) error {
	if !p.isolated {
		return f(p.db)
	}
	return inTx(ctx, p.db, readCommitted, func(tx *sql.Tx) error { return f(tx) })
}

func (p *postgres) scalar(ctx context.Context, target any, query string, args ...any) error {
	return p.statement(ctx, func(q querier) error { return q.QueryRowContext(ctx, query, args...).Scan(target) })
}

func (p *postgres) claim(ctx context.Context, req outbox.ClaimRequest, token string) (claim outbox.Claim, again bool, err error) {
	var (
		place   int
		wait    sql.NullInt64
		entry   outbox.Entry
		entries []outbox.Entry
		targets = append([]any{&place, &claim.Alone, &again, &wait}, contentTargets(&entry)...)
	)
	err = p.statement(ctx, func(q querier) error {
		return eachRow(q.QueryContext(ctx,
			"SELECT * FROM outbox_claim($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
			req.Topic, token, req.Owner, req.Limit, micros(req.TTL), min(req.MaxAttempts, maxInt32),
			req.PerKey, req.Ordered, req.Idle, backend.AloneAfter, chunk, backend.ExpiredAlone,
		))(func(rows *sql.Rows) error {
			entry = outbox.Entry{Message: outbox.Message{Topic: req.Topic}}
			err := rows.Scan(targets...)
			if place > 0 {
				if entries == nil {
					entries = make([]outbox.Entry, 0, min(req.Limit, usualBatch))
				}
				entries = append(entries, make([]outbox.Entry, max(0, place-len(entries)))...)
				entries[place-1] = entry
			}
			return err
		})
	})
	claim.Lease.Entries, claim.NextDue = entries, nextDue(wait)
	return claim, again, err
}

const (
	maxInt32 = 1<<31 - 1
	// usualBatch is how many entries a claim makes room for at first.
	usualBatch = 100
)

func (p *postgres) renew(ctx context.Context, token string, ttl time.Duration) (held bool, err error) {
	err = p.scalar(ctx, &held, `UPDATE outbox_leases SET expires_at = statement_timestamp() + outbox_micros($2)
		WHERE token = $1 RETURNING true`, token, micros(ttl))
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return held, err
}

func (p *postgres) finish(ctx context.Context, lease outbox.Lease, r result) (held bool, err error) {
	var encoded []byte
	if len(r.unacked) > 0 {
		outcomes := make(map[string]unacked, len(r.unacked))
		for _, o := range r.unacked {
			outcomes[o.ID] = o
		}
		if encoded, err = json.Marshal(outcomes); err != nil {
			return false, err
		}
	}
	err = p.scalar(ctx, &held, "SELECT outbox_finish($1, $2, $3, $4, $5, $6)",
		lease.Topic, lease.Token, nullable(string(encoded)), arrayOf(r.keys), r.acked, r.failed)
	return held, err
}

func (p *postgres) expire(ctx context.Context, topic string, age time.Duration) (freed int, err error) {
	err = p.scalar(ctx, &freed, "SELECT outbox_expire($1, $2, $3)", topic, micros(age), backend.ExpiredAlone)
	return freed, err
}

func (p *postgres) exec(ctx context.Context, query string) (changed int, err error) {
	err = p.statement(ctx, func(q querier) error {
		changed, err = affected(q.ExecContext(ctx, query))
		return err
	})
	return changed, err
}

// pinPlans keeps the planner on the indexes when a burst has outrun its statistics.
const pinPlans = `SELECT set_config(name, 'off', true)
	FROM unnest('{enable_seqscan, enable_bitmapscan, enable_sort, jit}'::text[]) AS name`

func (p *postgres) query(ctx context.Context, query string, scan func(*sql.Rows) error) error {
	return inTx(ctx, p.db, readCommitted, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, pinPlans); err != nil {
			return err
		}
		return eachRow(tx.QueryContext(ctx, query))(scan)
	})
}
