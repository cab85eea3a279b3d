package sqlledger_test

import (
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sqlledger"
)

// history is a ledger whose work can be counted. Its nth award is made at second n.
type history struct {
	*sqlledger.Ledger
	t        *testing.T
	db       *sql.DB
	postgres bool
	awards   int
}

func newHistory(t *testing.T, url string) *history {
	h := &history{t: t, db: testenv.Open(t, url), postgres: !strings.HasPrefix(url, "sqlite:")}
	require.NoError(t, sqlledger.Migrate(t.Context(), h.db))
	h.db.SetMaxOpenConns(1)
	var err error
	h.Ledger, err = sqlledger.NewFromConfig(t.Context(), sqlledger.Config{DB: h.db, Enqueue: ownOutbox})
	require.NoError(t, err)
	if h.postgres {
		exec(t, h.db, "ALTER TABLE score_awards SET (autovacuum_enabled = off); ALTER TABLE score_batches SET (autovacuum_enabled = off)")
	}
	return h
}

// add stores n awards, in batches of a size.
func (h *history) add(n, size int, sectionID int64, status scoresync.Status) {
	numbers := fmt.Sprintf("WITH RECURSIVE numbers(n) AS (SELECT CAST(%d AS bigint) UNION ALL SELECT n + 1 FROM numbers WHERE n < %d) ", h.awards+1, h.awards+n)
	batch := fmt.Sprintf("n - (n - %d) %% %d", h.awards+1, size)
	exec(h.t, h.db, numbers+"INSERT INTO score_batches SELECT 'b' || n, 1, 'k' || n, '', n * 1000000 FROM numbers WHERE n = "+batch)
	exec(h.t, h.db, numbers+fmt.Sprintf(`INSERT INTO score_awards (id, batch_id, section_id, status, created_at, made_at, patrol_id, patrol_name, points, note,
		user_id, user_name, reason, write_id, resolved_action, resolved_write_id, resolved_user_id, resolved_user_name, revision, message_id, message_dead, total_after, applied_at)
		SELECT 'a' || n, 'b' || (%s), %d, '%s', n * 1000000, n * 1000000, 1, '', 1, '', 1, '', '', '', '', '', 0, '', 0, '', FALSE, n,
			CASE WHEN '%[3]s' = 'applied' THEN n * 1000000 END FROM numbers ORDER BY n`,
		batch, sectionID, status))
	h.awards += n
}

// work counts what do makes the database visit: pages on SQLite, and rows and index entries on Postgres.
func (h *history) work(do func()) int {
	before := h.visited()
	do()
	return h.visited() - before
}

func (h *history) visited() (n int) {
	if h.postgres {
		exec(h.t, h.db, "SELECT pg_stat_force_next_flush()")
		require.NoError(h.t, h.db.QueryRowContext(h.t.Context(), `SELECT sum(pg_stat_get_tuples_returned(oid)) FROM pg_class
			WHERE relnamespace = current_schema()::regnamespace AND relname ~ '^score_(awards|batches)'`).Scan(&n))
		return n
	}
	conn, err := h.db.Conn(h.t.Context())
	require.NoError(h.t, err)
	defer conn.Close()
	require.NoError(h.t, conn.Raw(func(raw any) error {
		hits, _, hitsErr := raw.(sqlite.DBStatus).Status(sqlite.DBStatusCacheHit, false)
		misses, _, err := raw.(sqlite.DBStatus).Status(sqlite.DBStatusCacheMiss, false)
		n = hits + misses
		return errors.Join(hitsErr, err)
	}))
	return n
}

// analyse does what Postgres's autovacuum would. SQLite runs with no statistics.
func (h *history) analyse() {
	if h.postgres {
		exec(h.t, h.db, "VACUUM ANALYZE score_awards, score_batches")
	}
}

func TestAPageCostsTheSameHoweverLongTheHistory(t *testing.T) {
	const few, long, limit = 6, 4000, 3
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		// Section 1 has a little trouble at the start of a long history. Then only section 2 is used.
		h := newHistory(t, url)
		h.add(few, 1, 1, scoresync.StatusFailed)
		h.add(long, 1, 1, scoresync.StatusApplied)
		h.add(long, 1, 2, scoresync.StatusApplied)
		h.analyse()
		const last = few + long
		at := func(second int64) time.Time { return time.Unix(second, 0) }
		applied, trouble := []scoresync.Status{scoresync.StatusApplied}, []scoresync.Status{scoresync.StatusConflict, scoresync.StatusFailed}

		for name, tc := range map[string]struct {
			filter scoresync.Filter
			want   []int64
		}{
			"first":              {scoresync.Filter{}, []int64{last, last - 1, last - 2}},
			"deep":               {scoresync.Filter{BeforeSeq: 10}, []int64{9, 8, 7}},
			"seen in OSM":        {scoresync.Filter{SeenInOSM: true}, nil},
			"a common status":    {scoresync.Filter{Statuses: applied}, []int64{last, last - 1, last - 2}},
			"rare statuses":      {scoresync.Filter{Statuses: trouble}, []int64{6, 5, 4}},
			"mixed statuses":     {scoresync.Filter{Statuses: append(trouble, applied[0], applied[0])}, []int64{last, last - 1, last - 2}},
			"across statuses":    {scoresync.Filter{Statuses: append(trouble, applied...), BeforeSeq: 9}, []int64{8, 7, 6}},
			"a long period":      {scoresync.Filter{From: at(1), To: at(last + 1)}, []int64{last, last - 1, last - 2}},
			"deep in a period":   {scoresync.Filter{From: at(1), BeforeSeq: 2000}, []int64{1999, 1998, 1997}},
			"a short period":     {scoresync.Filter{From: at(last - 1)}, []int64{last, last - 1}},
			"an old period":      {scoresync.Filter{From: at(10), To: at(20)}, []int64{19, 18, 17}},
			"a period's end":     {scoresync.Filter{From: at(3000), To: at(3010), BeforeSeq: 3002}, []int64{3001, 3000}},
			"a status in period": {scoresync.Filter{From: at(5), To: at(9), Statuses: applied}, []int64{8, 7}},
		} {
			tc.filter.SectionIDs, tc.filter.Limit = []int64{1}, limit
			var got []int64
			work := h.work(func() {
				awards, err := h.Awards(t.Context(), tc.filter)
				require.NoError(t, err)
				for _, a := range awards {
					got = append(got, a.Seq)
				}
			})
			assert.Equal(t, tc.want, got, name)
			assert.Less(t, work, 30, name)
		}

		// These are the other reads of a submission, an undo, a poll, an answer and the worker.
		owed := []scoresync.Status{scoresync.StatusPending, scoresync.StatusAuthRevoked}
		for _, filter := range []scoresync.Filter{
			{IDs: []string{"a9"}}, {BatchID: "b9"}, {Statuses: owed}, {UndoWaiting: true}, {UserID: 1, Statuses: owed, Limit: 100},
			{SectionIDs: []int64{1}, UndoWaiting: true}, {SectionIDs: []int64{1}, Statuses: owed}, {SectionIDs: []int64{1, 2}, Statuses: trouble},
			{SectionIDs: []int64{1}, PatrolID: 1, Statuses: trouble}, {SectionIDs: []int64{1}, From: at(last - 1)}, {Limit: limit, BeforeSeq: 10},
			{SectionIDs: []int64{1}, PatrolID: 1, AppliedSince: at(last - 1)},
			{SectionIDs: []int64{1}, PatrolID: 1, AppliedAround: at(2000)}, {SectionIDs: []int64{1}, OnItsWayAt: at(5)}, {SectionIDs: []int64{1}, PatrolID: 1, OnItsWayAt: at(5)},
			{SectionIDs: []int64{1}, OnItsWayAt: at(last + 86400)}, {SectionIDs: []int64{1}, HelperID: "h", From: at(last - 1), Limit: limit},
		} {
			assert.Less(t, h.work(func() {
				_, err := h.Awards(t.Context(), filter)
				require.NoError(t, err)
			}), 30, "%+v", filter)
		}
		assert.Less(t, h.work(func() {
			_, err := h.Section(t.Context(), 1)
			require.NoError(t, err)
		}), 30)
	})
}

func TestPruningCostsNoMoreForEachAwardOfALongerHistory(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		h := newHistory(t, url)
		if h.postgres {
			// Tables this small are cheaper to read whole. A query that no index serves would still read them so.
			exec(t, h.db, "SET enable_seqscan = off")
		}
		var perAward []float64
		for _, n := range []int{500, 3000} {
			// The oldest awards cannot be pruned, and must not be looked at again for each chunk.
			h.add(n, 1, 1, scoresync.StatusFailed)
			h.add(n, 1, 1, scoresync.StatusApplied)
			h.add(n, 100, 1, scoresync.StatusApplied)
			h.analyse()
			perAward = append(perAward, float64(h.work(func() {
				pruned, err := h.Prune(t.Context(), time.Now())
				require.NoError(t, err)
				require.Equal(t, n+n/100, pruned)
			}))/float64(n))
		}
		assert.Less(t, perAward[1], 1.5*perAward[0])
	})
}
