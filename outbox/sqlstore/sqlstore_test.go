package sqlstore_test

import (
	"context"
	"database/sql"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type database struct {
	*sql.DB
	t     testing.TB
	url   string
	store *sqlstore.Store
}

func open(tb testing.TB, url string) database {
	tb.Helper()
	db := testenv.Open(tb, url)
	require.NoError(tb, sqlstore.Migrate(tb.Context(), db))
	store, err := sqlstore.New(tb.Context(), db)
	require.NoError(tb, err)
	return database{DB: db, t: tb, url: url, store: store}
}

// eachKind gives test a way to make any number of databases of each kind.
func eachKind(t *testing.T, test func(t *testing.T, newURL func(testing.TB) string)) {
	t.Helper()
	for name, newURL := range map[string]func(testing.TB) string{"sqlite": testenv.SQLiteURL, "postgres": testenv.PostgresURL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newURL)
		})
	}
}

func (d database) postgres() bool { return strings.HasPrefix(d.url, "postgres") }

func (d database) exec(query string, args ...any) {
	d.t.Helper()
	_, err := d.ExecContext(d.t.Context(), query, args...)
	require.NoError(d.t, err)
}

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

func ids(entries []outbox.Entry) (ids []string) {
	for _, e := range entries {
		ids = append(ids, e.ID)
	}
	return ids
}

func withSetting(t *testing.T, rawURL, name, value string) string {
	t.Helper()
	u, err := url.Parse(rawURL)
	require.NoError(t, err)
	query := u.Query()
	query.Set(name, value)
	u.RawQuery = query.Encode()
	return u.String()
}

func TestTheOptionalAbilitiesAndMiddlewarePassThrough(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		ctx, d := t.Context(), open(t, url)
		d.store.Use(func(next outbox.Enqueuer) outbox.Enqueuer {
			return outbox.EnqueuerFunc(func(ctx context.Context, messages ...outbox.Message) error {
				messages[0].Key = "k"
				return next.Enqueue(ctx, messages...)
			})
		})
		require.NoError(t, d.store.Enqueue(ctx, message("a")))
		topics, err := d.store.Topics(ctx)
		require.NoError(t, err)
		require.Equal(t, []string{"t"}, topics)
		require.NoError(t, d.store.PauseKey(ctx, "t", "k", time.Hour))
		require.Empty(t, d.claim(request()).Entries)
		retried, err := d.store.Edit(ctx, "t", outbox.ActionRetry, "a")
		require.NoError(t, err)
		require.Equal(t, 1, retried)
		require.Equal(t, []string{"a"}, ids(d.claim(request()).Entries))
		_, err = d.store.VacuumHorizon(ctx)
		require.Equal(t, d.postgres(), err == nil, err)
	})
}

func TestLocker(t *testing.T) {
	eachKind(t, func(t *testing.T, newURL func(testing.TB) string) {
		outboxtest.TestLocker(t, func(t *testing.T) (outbox.Locker, func(time.Duration)) {
			d := open(t, newURL(t))
			locker, err := sqlstore.NewLocker(t.Context(), d.DB)
			require.NoError(t, err)
			return locker, func(by time.Duration) {
				d.exec("UPDATE patrolsync_values SET expires_at = expires_at - $1", by.Microseconds())
			}
		})
	})
}

func TestSchemaAsPlainSQL(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		bare := database{DB: testenv.Open(t, url), t: t, url: url}
		_, err := sqlstore.New(t.Context(), bare.DB)
		require.ErrorContains(t, err, "Migrate")

		if bare.postgres() {
			bare.exec(sqlstore.PostgresSchema())
		} else {
			bare.exec(sqlstore.SQLiteSchema())
		}
		bare.exec("INSERT INTO outbox_messages (id, topic, payload) VALUES ('a', 't', '1')")
		require.Equal(t, []string{"a"}, ids(open(t, url).claim(request()).Entries))
	})
}

func TestPostgresWithSerializableDefault(t *testing.T) {
	d := open(t, withSetting(t, testenv.PostgresURL(t), "default_transaction_isolation", "serializable"))
	m := message("a")
	m.Key = "k"
	require.NoError(t, d.store.Enqueue(t.Context(), m))
	lease := d.claim(request())
	require.NoError(t, d.store.Finish(t.Context(), lease, []outbox.Outcome{{Status: outbox.StatusDead}}))
	discarded, err := d.store.Discard(t.Context(), "t", "a")
	require.NoError(t, err)
	require.Equal(t, 1, discarded)
}

// PgBouncer in transaction mode needs a client that prepares nothing.
func TestPostgresWithoutPreparedStatements(t *testing.T) {
	for _, mode := range []string{"exec", "simple_protocol"} {
		d := open(t, withSetting(t, testenv.PostgresURL(t), "default_query_exec_mode", mode))
		require.NoError(t, d.store.Enqueue(t.Context(), message("a")))
		require.NoError(t, d.store.Enqueue(t.Context(), message("b"), message("c")))
		lease := d.claim(request())
		require.NoError(t, d.store.Renew(t.Context(), lease, time.Hour))
		require.NoError(t, d.store.Finish(t.Context(), lease,
			[]outbox.Outcome{{Status: outbox.StatusAcked}, {Status: outbox.StatusPending}, {Status: outbox.StatusHeld}}))
		require.Equal(t, []string{"b"}, ids(d.claim(request()).Entries), mode)
	}
}
