package sqlitestore_test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/outbox/sqlitestore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type database struct {
	*sql.DB
	t     testing.TB
	path  string
	store *sqlitestore.Store
	// skew is how far advance has moved the clock.
	skew *atomic.Int64
}

// empty opens a new file. It is never flushed, which no test here could notice.
func empty(tb testing.TB) database {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "outbox.db")
	db, err := sql.Open("sqlite", "file:"+path+"?_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)")
	require.NoError(tb, err)
	db.SetMaxOpenConns(1)
	tb.Cleanup(func() { require.NoError(tb, db.Close()) })
	return database{DB: db, t: tb, path: path}
}

func (d database) opened() database {
	d.t.Helper()
	var err error
	d.store, err = sqlitestore.New(d.t.Context(), d.DB)
	require.NoError(d.t, err)
	skew := new(atomic.Int64)
	d.skew = skew
	d.store.SetClock(func() time.Time { return time.Now().Add(time.Duration(skew.Load())) })
	return d
}

func (d database) migrated() database {
	d.t.Helper()
	require.NoError(d.t, sqlitestore.Migrate(d.t.Context(), d.DB))
	return d.opened()
}

func open(tb testing.TB) database { return empty(tb).migrated() }

// openAt opens a database that is at an older version, or is empty for 0.
func openAt(tb testing.TB, version int) database {
	tb.Helper()
	d := empty(tb)
	steps, err := filepath.Glob("migrations/*.sql")
	require.NoError(tb, err)
	for _, step := range steps[:version] {
		script, err := os.ReadFile(step)
		require.NoError(tb, err)
		d.exec(string(script))
	}
	if version > 0 {
		d.exec("CREATE TABLE patrolsync_schema (component text PRIMARY KEY, version integer NOT NULL)")
		d.exec("INSERT INTO patrolsync_schema VALUES ('outbox', ?)", version)
	}
	return d
}

func (d database) exec(query string, args ...any) {
	d.t.Helper()
	_, err := d.ExecContext(d.t.Context(), query, args...)
	require.NoError(d.t, err)
}

func (d database) advance(by time.Duration) { d.skew.Add(int64(by)) }

func message(id string) outbox.Message {
	return outbox.Message{ID: id, Topic: "t", Payload: []byte(`{}`)}
}

func request() outbox.ClaimRequest {
	return outbox.ClaimRequest{Topic: "t", Limit: 10, TTL: time.Hour, MaxAttempts: 3, Idle: true}
}

func (d database) claim(req outbox.ClaimRequest) outbox.Lease {
	d.t.Helper()
	claim, err := d.store.Claim(d.t.Context(), req)
	require.NoError(d.t, err)
	return claim.Lease
}

func (d database) finish(lease outbox.Lease, status outbox.Status) {
	d.t.Helper()
	require.NotEmpty(d.t, lease.Entries)
	require.NoError(d.t, d.store.Finish(d.t.Context(), lease, slices.Repeat([]outbox.Outcome{{Status: status}}, len(lease.Entries))))
}

// text returns the one value of a query.
func (d database) text(query string) (value string) {
	d.t.Helper()
	require.NoError(d.t, d.QueryRowContext(d.t.Context(), query).Scan(&value))
	return value
}

// repeat inserts n rows. The values may use the row's number, i.
func (d database) repeat(n int, columns, values string) {
	d.t.Helper()
	d.exec(fmt.Sprintf(`WITH RECURSIVE numbers (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM numbers WHERE i < %d)
		INSERT INTO outbox_messages (topic, payload, %s) SELECT 't', '"%0100d"', %s FROM numbers`, n, columns, 0, values))
}

func ids(entries []outbox.Entry) (ids []string) {
	for _, e := range entries {
		ids = append(ids, e.ID)
	}
	return ids
}

func TestStore(t *testing.T) {
	t.Parallel()
	outboxtest.TestStore(t, func(t *testing.T) (outboxtest.Store, func(time.Duration)) {
		d := open(t)
		return d.store, d.advance
	})
}
