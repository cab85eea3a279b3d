package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

func TestWaitingWritesShareACommitButNotAFailure(t *testing.T) {
	for _, fault := range []error{nil, errors.New("it broke")} {
		synctest.Test(t, func(t *testing.T) {
			ctx, db := t.Context(), testenv.Open(t, testenv.SQLiteURL(t))
			require.NoError(t, Migrate(ctx, db))
			s, err := New(ctx, db)
			require.NoError(t, err)

			proceed, txs, results := make(chan struct{}), map[*sql.Tx]bool{}, map[string]chan error{}
			for _, topic := range []string{"first", "second", "last"} {
				result := make(chan error, 1)
				results[topic] = result
				go func() {
					result <- s.write(ctx, topic, func(w *writeTx) error {
						<-proceed
						txs[w.tx] = true
						if _, err := w.tx.ExecContext(ctx, "INSERT INTO outbox_topics (topic) VALUES (?)", w.topic); err != nil || topic != "last" {
							return err
						}
						return fault
					})
				}()
				synctest.Wait()
			}
			cancelled, cancel := context.WithCancel(ctx)
			cancel()
			require.ErrorIs(t, s.write(cancelled, "never", nil), context.Canceled)

			close(proceed)
			require.NoError(t, <-results["first"])
			require.NoError(t, <-results["second"])
			require.ErrorIs(t, <-results["last"], fault)
			var stored string
			require.NoError(t, db.QueryRowContext(ctx, "SELECT group_concat(topic ORDER BY topic) FROM outbox_topics").Scan(&stored))
			if fault == nil {
				require.Len(t, txs, 1)
				require.Equal(t, "first,last,second", stored)
			} else {
				require.Equal(t, "first,second", stored)
			}
		})
	}
}
