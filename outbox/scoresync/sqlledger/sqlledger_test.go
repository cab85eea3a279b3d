package sqlledger_test

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sqlledger"
)

func exec(t *testing.T, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), statement)
	require.NoError(t, err)
}

// ownOutbox is a store of an outside author's: a table of message ids.
func ownOutbox(ctx context.Context, tx *sql.Tx, messages ...outbox.Message) error {
	for _, m := range messages {
		if m.ID == "" {
			return errors.New("the message has no id")
		}
		if _, err := tx.ExecContext(ctx, "INSERT INTO own_outbox (id) VALUES ($1)", m.ID); err != nil {
			return err
		}
	}
	return nil
}

func TestAnyStoreEnqueuesInTheLedgersTransaction(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		db := testenv.Open(t, url)
		require.NoError(t, sqlledger.Migrate(t.Context(), db))
		exec(t, db, "CREATE TABLE own_outbox (id text)")
		_, err := sqlledger.NewFromConfig(t.Context(), sqlledger.Config{DB: db})
		require.ErrorContains(t, err, "Enqueue")
		ledger, err := sqlledger.NewFromConfig(t.Context(), sqlledger.Config{DB: db, Enqueue: ownOutbox})
		require.NoError(t, err)

		for want, messages := range [][]outbox.Message{{{ID: "m"}, {}}, {{ID: "m"}}} {
			_, err = ledger.Accept(t.Context(), scoresync.Batch{ID: "b"}, []scoresync.Award{{ID: "a", BatchID: "b"}}, messages)
			require.Equal(t, want == 0, err != nil)
			awards, err := ledger.Count(t.Context(), scoresync.Filter{})
			require.NoError(t, err)
			var enqueued int
			require.NoError(t, db.QueryRowContext(t.Context(), "SELECT count(*) FROM own_outbox").Scan(&enqueued))
			require.Equal(t, []int{want, want}, []int{awards, enqueued})
		}
	})
}

func TestTheFirstReleasesRowsOpenFromBeforeAndAfterTheUpgrade(t *testing.T) {
	released := fstest.MapFS{}
	for _, name := range []string{"migrations/0001_ledger.postgres.sql", "migrations/0001_ledger.sqlite.sql"} {
		script, err := os.ReadFile(name)
		require.NoError(t, err)
		released[name] = &fstest.MapFile{Data: script}
	}
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		db := testenv.Open(t, url)
		insert := func(id string) {
			exec(t, db, `INSERT INTO score_batches VALUES ('`+id+`', 1, '`+id+`', '', 7000000)`)
			exec(t, db, `INSERT INTO score_patrols (section_id, patrol_id, version, last_total) VALUES (1, `+id+`, 1, 100)`)
			exec(t, db, `INSERT INTO score_awards (id, batch_id, section_id, patrol_id, patrol_name, points, note, user_id, user_name,
				created_at, status, reason, write_id, resolved_action, resolved_write_id, resolved_user_id, resolved_user_name,
				revision, message_id, message_dead)
				VALUES ('`+id+`', '`+id+`', 1, `+id+`, '', 5, '', 1, '', 7000000, 'pending', '', '', '', '', 0, '', 0, '', FALSE)`)
		}
		require.NoError(t, sqldb.Schema{Name: "ledger", Files: released}.Migrate(t.Context(), db))
		insert("1")
		require.NoError(t, sqlledger.Migrate(t.Context(), db))
		insert("2")

		ledger, err := sqlledger.NewFromConfig(t.Context(), sqlledger.Config{DB: db, Enqueue: ownOutbox})
		require.NoError(t, err)
		awards, err := ledger.Awards(t.Context(), scoresync.Filter{})
		require.NoError(t, err)
		require.Len(t, awards, 2)
		for _, a := range awards {
			require.Equal(t, time.Unix(7, 0).UTC(), a.MadeAt)
			require.Zero(t, a.Undo)
			require.False(t, a.CanUndo())
		}
		state, err := ledger.Section(t.Context(), 1)
		require.NoError(t, err)
		require.Equal(t, map[int64]int64{1: 5, 2: 5}, state.Owed)
		require.Equal(t, scoresync.PatrolState{SectionID: 1, PatrolID: 2, Version: 1, LastTotal: 100}, state.Patrols[2])
		require.Zero(t, state.RestoredAt)
	})
}
