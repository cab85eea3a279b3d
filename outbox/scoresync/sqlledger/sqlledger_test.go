package sqlledger_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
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

// migrateTo takes the ledger to the version of a release.
func migrateTo(t *testing.T, db *sql.DB, version int) {
	released := fstest.MapFS{}
	names, err := filepath.Glob(fmt.Sprintf("migrations/000[1-%d]_*", version))
	require.NoError(t, err)
	for _, name := range names {
		script, err := os.ReadFile(name)
		require.NoError(t, err)
		released[filepath.ToSlash(name)] = &fstest.MapFile{Data: script}
	}
	require.NoError(t, sqldb.Schema{Name: "ledger", Files: released}.Migrate(t.Context(), db))
}

func TestTheRowsOfEachReleaseOpenOnceMigrated(t *testing.T) {
	const insertAward = `INSERT INTO score_awards (id, batch_id, section_id, patrol_id, patrol_name, points, note, user_id, user_name,
		created_at, status, reason, write_id, resolved_action, resolved_write_id, resolved_user_id, resolved_user_name,
		revision, message_id, message_dead, total_seen)
		VALUES ('%s', 'b', 1, 2, '', 5, '', 1, '', 7000000, 'pending', '', '', '', '', 0, '', 0, '', FALSE, 9)`
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		db := testenv.Open(t, url)
		migrateTo(t, db, 1)
		exec(t, db, `INSERT INTO score_batches VALUES ('b', 1, 'k', '', 7000000)`)
		exec(t, db, `INSERT INTO score_patrols (section_id, patrol_id, version, last_total) VALUES (1, 2, 1, 100)`)
		exec(t, db, fmt.Sprintf(insertAward, "award"))
		migrateTo(t, db, 2)
		exec(t, db, fmt.Sprintf(insertAward, "edit"))
		exec(t, db, `UPDATE score_awards SET seen_in_osm = TRUE, section_id = -1, status = 'applied', made_at = 6000000 WHERE id = 'edit'`)

		cfg := sqlledger.Config{DB: db, Enqueue: ownOutbox}
		_, err := sqlledger.NewFromConfig(t.Context(), cfg)
		require.ErrorIs(t, err, sqldb.ErrOlderSchema)
		require.NoError(t, sqlledger.Migrate(t.Context(), db))
		_, err = db.ExecContext(t.Context(), fmt.Sprintf(insertAward, "late"))
		require.ErrorContains(t, err, "total_seen", "a process that was left running stores nothing")

		ledger, err := sqlledger.NewFromConfig(t.Context(), cfg)
		require.NoError(t, err)
		for seenInOSM, madeAt := range map[bool]int64{false: 7, true: 6} {
			awards, err := ledger.Awards(t.Context(), scoresync.Filter{SectionIDs: []int64{1}, SeenInOSM: seenInOSM, From: time.Unix(5, 0)})
			require.NoError(t, err)
			require.Len(t, awards, 1)
			require.Equal(t, time.Unix(madeAt, 0).UTC(), awards[0].MadeAt)
			require.EqualValues(t, 9, *awards[0].Seen)
			require.False(t, awards[0].CanUndo())
		}
		state, err := ledger.Section(t.Context(), 1)
		require.NoError(t, err)
		require.Equal(t, map[int64]int64{2: 5}, state.Owed)
		require.Equal(t, scoresync.PatrolState{SectionID: 1, PatrolID: 2, Version: 1, LastTotal: 100}, state.Patrols[2])
	})
}

func TestAChangeThatWasMeantForALostPostgresIsStale(t *testing.T) {
	db := testenv.Open(t, testenv.PostgresURL(t))
	require.NoError(t, sqlledger.Migrate(t.Context(), db))
	ledger, err := sqlledger.NewFromConfig(t.Context(), sqlledger.Config{DB: db, Enqueue: ownOutbox})
	require.NoError(t, err)
	start := func(version int64, database string) error {
		return ledger.Commit(t.Context(), scoresync.Change{Database: database, Start: &scoresync.Start{Version: version}})
	}
	before, err := ledger.Section(t.Context(), 1)
	require.NoError(t, err)
	require.NoError(t, start(1, before.Database))
	require.ErrorIs(t, start(1, before.Database), scoresync.ErrStale)

	exec(t, db, "TRUNCATE score_patrols")
	require.ErrorIs(t, start(2, before.Database), scoresync.ErrStale)
	after, err := ledger.Section(t.Context(), 1)
	require.NoError(t, err)
	require.EqualValues(t, 1, after.Start.Version)
	require.NoError(t, start(2, after.Database))
}
