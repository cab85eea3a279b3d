package pgstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// database is a store on a pgx pool, and a pool of database/sql for the test's own statements.
type database struct {
	*sql.DB
	t     testing.TB
	url   string
	pool  *pgxpool.Pool
	store *pgstore.Store
	// skew is how far advance has moved the clock.
	skew *time.Duration
}

// connect does not migrate, and makes no store.
func connect(tb testing.TB, url string) database {
	tb.Helper()
	return database{DB: testenv.Open(tb, url), t: tb, url: url, pool: newPool(tb, url), skew: new(time.Duration)}
}

func newPool(tb testing.TB, url string) *pgxpool.Pool {
	tb.Helper()
	pool, err := pgxpool.New(tb.Context(), url)
	require.NoError(tb, err)
	tb.Cleanup(pool.Close)
	return pool
}

func open(tb testing.TB, url string) database {
	tb.Helper()
	d := connect(tb, url)
	require.NoError(tb, pgstore.Migrate(tb.Context(), d.pool, pgstore.Config{}))
	return d.restart()
}

// restart returns d with a new store.
func (d database) restart() database {
	d.t.Helper()
	var err error
	d.store, err = pgstore.New(d.t.Context(), d.pool, pgstore.Config{})
	require.NoError(d.t, err)
	d.store.SetSkew(*d.skew)
	return d
}

func (d database) exec(query string, args ...any) {
	d.t.Helper()
	_, err := d.ExecContext(d.t.Context(), query, args...)
	require.NoError(d.t, err)
}

func (d database) count(query string, args ...any) (n int) {
	d.t.Helper()
	require.NoError(d.t, d.QueryRowContext(d.t.Context(), query, args...).Scan(&n))
	return n
}

// advance moves the clock of the store, and of the table's defaults, which to the store is time passing.
func (d database) advance(by time.Duration) {
	d.t.Helper()
	*d.skew += by
	d.store.SetSkew(*d.skew)
	d.exec(strings.ReplaceAll("ALTER TABLE outbox_messages ALTER created_at X, ALTER occurred_at X, ALTER available_at X; ALTER TABLE outbox_cursors ALTER saved_at X",
		"X", fmt.Sprintf("SET DEFAULT statement_timestamp() + interval '%f seconds'", d.skew.Seconds())))
}

func message(id string) outbox.Message {
	return outbox.Message{ID: id, Topic: "t", Payload: []byte(`{}`)}
}

func keyed(id, key string) outbox.Message {
	m := message(id)
	m.Key = key
	return m
}

func request() outbox.ClaimRequest {
	return outbox.ClaimRequest{Topic: "t", Limit: 10, TTL: time.Hour, MaxAttempts: 3, Idle: true}
}

func ordered() outbox.ClaimRequest {
	req := request()
	req.Ordered = true
	return req
}

func (d database) enqueue(messages ...outbox.Message) {
	d.t.Helper()
	require.NoError(d.t, d.store.Enqueue(d.t.Context(), messages...))
}

// insertMany inserts n messages, whose values may use their number n.
func (d database) insertMany(n int, columns, values string) {
	d.t.Helper()
	d.exec(manyRows(n, columns, values))
}

func manyRows(n int, columns, values string) string {
	return fmt.Sprintf("INSERT INTO outbox_messages (topic, payload, %s) SELECT 't', '1', %s FROM generate_series(1, %d) AS n", columns, values, n)
}

// lines returns the one column of a query.
func (d database) lines(query string, args ...any) []string {
	d.t.Helper()
	rows, err := d.QueryContext(d.t.Context(), query, args...)
	require.NoError(d.t, err)
	defer rows.Close()
	var all []string
	for rows.Next() {
		all = append(all, "")
		require.NoError(d.t, rows.Scan(&all[len(all)-1]))
	}
	require.NoError(d.t, rows.Err())
	return all
}

// begin runs a statement in a transaction that it leaves open.
func (d database) begin(statement string) *sql.Tx {
	d.t.Helper()
	tx, err := d.BeginTx(context.Background(), nil)
	require.NoError(d.t, err)
	d.t.Cleanup(func() { _ = tx.Rollback() })
	_, err = tx.ExecContext(d.t.Context(), statement)
	require.NoError(d.t, err)
	return tx
}

// insertion is the plain SQL for a message.
func insertion(id, key string) string {
	return fmt.Sprintf("INSERT INTO outbox_messages (id, topic, payload, partition_key) VALUES ('%s', 't', '1', '%s');", id, key)
}

// inBulk is an ordered request for large batches.
func inBulk() outbox.ClaimRequest {
	req := ordered()
	req.Limit = 2000
	return req
}

func (d database) claim(req outbox.ClaimRequest) outbox.Lease {
	d.t.Helper()
	claim, err := d.store.Claim(d.t.Context(), req)
	require.NoError(d.t, err)
	return claim.Lease
}

// finish gives every message of the lease one outcome.
func (d database) finish(lease outbox.Lease, outcome outbox.Outcome) {
	d.t.Helper()
	outcomes := make([]outbox.Outcome, len(lease.Entries))
	for i := range outcomes {
		outcomes[i] = outcome
	}
	require.NoError(d.t, d.store.Finish(d.t.Context(), lease, outcomes))
}

var (
	ack  = outbox.Outcome{Status: outbox.StatusAcked}
	dead = outbox.Outcome{Status: outbox.StatusDead}
)

// drain acks whatever is due, and returns the ids.
func (d database) drain(req outbox.ClaimRequest) (all []string) {
	d.t.Helper()
	for {
		lease := d.claim(req)
		if len(lease.Entries) == 0 {
			return all
		}
		d.finish(lease, ack)
		all = append(all, ids(lease.Entries)...)
	}
}

func ids(entries []outbox.Entry) (ids []string) {
	for _, e := range entries {
		ids = append(ids, e.ID)
	}
	return ids
}

func withSetting(tb testing.TB, rawURL, name, value string) string {
	tb.Helper()
	u, err := url.Parse(rawURL)
	require.NoError(tb, err)
	query := u.Query()
	if query.Set(name, value); value == "" {
		query.Del(name)
	}
	u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return u.String()
}

const patience = 30 * time.Second

func TestStore(t *testing.T) {
	t.Parallel()
	outboxtest.TestStore(t, newStore)
}

func newStore(t *testing.T) (outboxtest.Store, func(time.Duration)) {
	t.Helper()
	d := open(t, testenv.PostgresURL(t))
	return d.store, d.advance
}

func TestExample(t *testing.T) {
	require.Equal(t, `{"id": 42}`+"\n", testenv.PostgresExample(t, Example)) //nolint:testifylint // Byte for byte.
}

// holdSnapshot keeps vacuum back until the test ends, as pg_dump does.
func (d database) holdSnapshot() *sql.Tx {
	d.t.Helper()
	tx, err := d.BeginTx(context.Background(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	require.NoError(d.t, err)
	d.t.Cleanup(func() { _ = tx.Rollback() })
	_, err = tx.ExecContext(d.t.Context(), "SELECT count(*) FROM outbox_messages")
	require.NoError(d.t, err)
	return tx
}
