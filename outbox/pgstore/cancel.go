package pgstore

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/outbox/driver"
)

var errNilCancelTx = errors.New("cancel: the transaction is nil")

// CancelTx deletes messages by id in the caller's transaction, for every subscription. Once that commits no
// worker claims them, and their ids are free again. A worker that has claimed one already may finish that attempt.
//
// It returns how many it found, whether or not they had been delivered. An unknown id is no error.
func (s *Store) CancelTx(ctx context.Context, tx pgx.Tx, ids ...string) (int, error) {
	if tx == nil {
		return 0, errNilCancelTx
	}
	return s.cancel(ctx, pgxSession{tx}, ids)
}

// CancelSQLTx is [Store.CancelTx] for database/sql.
func (s *Store) CancelSQLTx(ctx context.Context, tx *sql.Tx, ids ...string) (int, error) {
	if tx == nil {
		return 0, errNilCancelTx
	}
	return s.cancel(ctx, sqlSession{tx}, ids)
}

// cancel wakes the workers after the commit, since a message that it deletes may have kept back its key.
func (s *Store) cancel(ctx context.Context, tx session, ids []string) (int, error) {
	return driver.Cancel(ids, func(ids []string) (removed int, err error) {
		p := params{recode: s.db.recode}
		text := "WITH removed AS (DELETE FROM " + s.table + " WHERE id = ANY (" + p.add(arrayOf(ids), "text[]") + `) RETURNING topic)
			SELECT convert_to(topic, 'UTF8'), count(*), pg_current_xact_id()::text FROM removed GROUP BY topic`
		err = s.db.queryIn(ctx, tx, text, p.args, func(r row) error {
			var (
				topic []byte
				count int
				xid   string
			)
			err := r.Scan(&topic, &count, &xid)
			removed += count
			s.notifier.follow([]string{string(topic)}, xid) //nolint:contextcheck // It outlives the call, until the caller commits.
			return err
		})
		return removed, err
	})
}

func (t *tx) Reserve(ctx context.Context, seqs []int64) (reserved []int64, err error) {
	err = t.query(ctx, nil, `
		SELECT seq FROM unnest(@seqs::bigint[]) n, LATERAL (SELECT seq FROM outbox_messages WHERE topic = @topic AND seq = n FOR UPDATE SKIP LOCKED) m`,
		pgx.NamedArgs{"seqs": numbers(seqs)}, appendTo(&reserved))
	return reserved, err
}
