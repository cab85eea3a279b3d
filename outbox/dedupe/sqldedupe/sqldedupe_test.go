package sqldedupe_test

import (
	"context"
	"database/sql"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/sqldedupe"
)

func open(t *testing.T, url string) (*sql.DB, *sqldedupe.Store) {
	db := testenv.Open(t, url)
	_, err := sqldedupe.New(t.Context(), db)
	require.ErrorIs(t, err, sqldb.ErrOlderSchema)
	require.NoError(t, sqldedupe.Migrate(t.Context(), db))
	store, err := sqldedupe.New(t.Context(), db)
	require.NoError(t, err)
	return db, store
}

func count(t *testing.T, db *sql.DB, table string) (n int) {
	require.NoError(t, db.QueryRowContext(t.Context(), "SELECT count(*) FROM "+table).Scan(&n))
	return n
}

func TestTheMarkCommitsWithItsEffect(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		ctx := t.Context()
		db, store := open(t, url)
		_, err := db.ExecContext(ctx, "CREATE TABLE effects (n integer)")
		require.NoError(t, err)
		deliver := func(result error) error {
			_, err := store.OnceTx(ctx, "c", "e", func(tx *sql.Tx) error {
				_, err := tx.ExecContext(ctx, "INSERT INTO effects VALUES (1)")
				assert.NoError(t, err)
				return result
			})
			return err
		}
		require.ErrorIs(t, deliver(assert.AnError), assert.AnError)
		require.Zero(t, count(t, db, "effects"))

		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() { assert.NoError(t, deliver(nil)) })
		}
		wg.Wait()
		require.Equal(t, 1, count(t, db, "effects"))

		// Both ways see each other's marks and reservations.
		d := dedupe.New(store, dedupe.Config{})
		already, err := d.CheckAndMarkProcessed(ctx, "c", "e", 0)
		require.NoError(t, err)
		require.True(t, already)
		_, err = d.Once(ctx, "c", "e2", func(ctx context.Context) error {
			_, err := store.OnceTx(ctx, "c", "e2", func(*sql.Tx) error { return nil })
			return err
		})
		require.ErrorIs(t, err, dedupe.ErrInProgress)
	})
}

func TestExpiredMarksAreReplacedAndSwept(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		ctx := t.Context()
		db, store := open(t, url)
		_, err := db.ExecContext(ctx, "INSERT INTO patrolsync_values (name, value, expires_at) VALUES ('evt:processed:c:e', '1', 1), ('evt:processed:c:old', '1', 1)")
		require.NoError(t, err)
		wrapped, err := sqldb.Wrap(ctx, db)
		require.NoError(t, err)
		tx, err := wrapped.BeginTx(ctx, nil)
		require.NoError(t, err)
		already, err := store.MarkTx(ctx, tx, "c", "e", time.Hour)
		require.NoError(t, tx.Commit())
		require.NoError(t, err)
		require.False(t, already)
		require.Equal(t, 1, count(t, db, "patrolsync_values"))

		_, err = store.MarkTx(ctx, db, "c", "e", 0)
		require.ErrorContains(t, err, "got *sql.DB")
	})
}

func TestPgxTransaction(t *testing.T) {
	ctx, url := t.Context(), testenv.PostgresURL(t)
	_, store := open(t, url)
	conn, err := pgx.Connect(ctx, url)
	require.NoError(t, err)
	defer conn.Close(ctx)
	for _, want := range []bool{false, true} {
		require.NoError(t, pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			already, err := store.MarkTx(ctx, tx, "c", "e", 0)
			require.Equal(t, want, already)
			return err
		}))
	}
}
