package pgstore_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/pglisten"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

// eachPool runs test with a store on each kind of pool, as a program would open it with no help from us.
// fill leaves the pool with 8 idle connections, each of which has just run the statement.
func eachPool(t *testing.T, newURL func(*testing.T) string, test func(t *testing.T, d database, fill func(statement string))) {
	t.Helper()
	t.Run("pgxpool", func(t *testing.T) {
		t.Parallel()
		d := open(t, newURL(t))
		d.pool = newPool(t, withSetting(t, d.url, "pool_max_conns", "16"))
		test(t, d.restart(), func(statement string) {
			for range 8 {
				conn, err := d.pool.Acquire(t.Context())
				require.NoError(t, err)
				defer conn.Release()
				_, err = conn.Exec(t.Context(), statement)
				require.NoError(t, err)
			}
		})
	})
	t.Run("database/sql", func(t *testing.T) {
		t.Parallel()
		d := open(t, newURL(t))
		db, err := sql.Open("pgx", d.url)
		require.NoError(t, err)
		t.Cleanup(func() { _ = db.Close() })
		db.SetMaxIdleConns(16)
		d.store, err = pgstore.New(t.Context(), db, pgstore.Config{})
		require.NoError(t, err)
		test(t, d, func(statement string) {
			for range 8 {
				conn, err := db.Conn(t.Context())
				require.NoError(t, err)
				defer conn.Close()
				_, err = conn.ExecContext(t.Context(), statement)
				require.NoError(t, err)
			}
		})
	})
}

func inSchema(t *testing.T) string { t.Helper(); return testenv.PostgresURL(t) }

// failedClaims counts the claims that fail before one gets a message.
func (d database) failedClaims() (failed int) {
	d.t.Helper()
	for ; failed < 10; failed++ {
		ctx, cancel := context.WithTimeout(d.t.Context(), 5*time.Second)
		claim, err := d.store.Claim(ctx, request())
		if cancel(); err == nil {
			require.Len(d.t, claim.Lease.Entries, 1)
			break
		}
	}
	return failed
}

func TestReadOnlyConnectionsCostOneClaim(t *testing.T) {
	t.Parallel()
	eachPool(t, inSchema, func(t *testing.T, d database, fill func(string)) {
		d.enqueue(message("a"))
		fill("SET default_transaction_read_only = on")
		require.Equal(t, 1, d.failedClaims())
	})
}

func TestSilentConnectionsCostOneClaim(t *testing.T) {
	t.Parallel()
	var proxies [2]*testenv.Proxy
	index := func(t *testing.T) int { return strings.Count(t.Name(), "/") - 1 }
	eachPool(t, func(t *testing.T) string {
		proxies[index(t)] = testenv.NewProxy(t, testenv.PostgresURL(t))
		return proxies[index(t)].URL
	}, func(t *testing.T, d database, fill func(string)) {
		d.enqueue(message("a"))
		_, done := d.watch(t, rand.Text())
		fill("SELECT 1")
		proxies[index(t)].Silence()
		require.LessOrEqual(t, d.failedClaims(), 1)
		require.Error(t, receive(t, done), "the listener has a deadline too")
	})
}

func TestAFrozenWorkerDoesNotKeepTheSubscriptionsLock(t *testing.T) {
	t.Parallel()
	d := open(t, withSetting(t, testenv.PostgresURL(t), "default_transaction_isolation", "repeatable read"))
	proxy := testenv.NewProxy(t, withSetting(t, d.url, "default_query_exec_mode", "exec"))
	frozen, sent := connect(t, proxy.URL).restart(), make(chan struct{})
	d.enqueue(keyed("a", "k"))
	proxy.FreezeAfter(func(written []byte) bool {
		last := bytes.Contains(written, []byte("outbox_check"))
		if last {
			close(sent)
		}
		return last
	})
	go frozen.store.Claim(t.Context(), ordered()) //nolint:errcheck // It fails when the test ends.
	receive(t, sent)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.Eventually(t, func() bool {
		return d.count(`SELECT count(*) FROM pg_locks JOIN pg_locks cursors USING (pid)
			WHERE pg_locks.locktype = 'advisory' AND cursors.relation = 'outbox_cursors'::regclass`) > 0
	}, patience, 10*time.Millisecond)
	claim, err := d.store.Claim(ctx, ordered())
	require.NoError(t, err)
	require.Equal(t, []string{"a"}, ids(claim.Lease.Entries))
}

// exercise uses each kind of statement that the store has.
func (d database) exercise() {
	t, ctx := d.t, d.t.Context()
	t.Helper()
	binary := outbox.Message{ID: "é", Topic: "t", Key: "è", ContentType: "application/avro", Payload: []byte{0, 0xff, '\\'}}
	d.enqueue(binary)
	d.enqueue(keyed("ü", "è"), message("c"))
	require.Equal(t, &outbox.DuplicateError{IDs: []string{"é"}}, d.store.Enqueue(ctx, binary, message("ö")))
	lease := d.claim(ordered())
	require.Equal(t, []string{"é", "ü", "c", "ö"}, ids(lease.Entries))
	require.Equal(t, binary.Payload, lease.Entries[0].Payload)
	require.NoError(t, d.store.Renew(ctx, lease, time.Hour))
	require.NoError(t, d.store.PauseKey(ctx, "t", "other", time.Hour))
	d.finish(lease, outbox.Outcome{Status: outbox.StatusDead, Error: "it broke ☃"})

	page, err := d.store.List(ctx, "t", outbox.Query{Key: "è"})
	require.NoError(t, err)
	require.Equal(t, []string{"é", "ü"}, ids(page.Entries))
	require.Contains(t, page.Entries[0].LastError, "it broke")
	changed := func(n int, err error) int {
		require.NoError(t, err)
		return n
	}
	require.Equal(t, 1, changed(d.store.Discard(ctx, "t", "é")))
	require.Equal(t, 3, changed(d.store.RedriveAll(ctx, "t")))
	require.Zero(t, changed(d.store.Edit(ctx, "t", outbox.ActionRetry, "c")))
	require.Zero(t, changed(d.store.UnclaimStuck(ctx, "t", 0)))
	require.Equal(t, []string{"ü", "c", "ö"}, d.drain(ordered()))
	require.Equal(t, 3, changed(d.store.Cleanup(ctx, "t", outbox.Retention{Acked: time.Microsecond})))
	stats, err := d.store.Stats(ctx, "t")
	require.NoError(t, err)
	require.NotZero(t, stats.LastSuccessAt)
	_, err = d.store.VacuumHorizon(ctx)
	require.NoError(t, err)
}

func TestEverySetupOfTheDatabase(t *testing.T) {
	t.Parallel()
	setting := func(name, value string) func(*testing.T) string {
		return func(t *testing.T) string { return withSetting(t, testenv.PostgresURL(t), name, value) }
	}
	encoded := func(encoding string) func(*testing.T) string {
		return func(t *testing.T) string { return testenv.PostgresDatabase(t, "LOCALE 'C' ENCODING "+encoding) }
	}
	for name, newURL := range map[string]func(*testing.T) string{
		"serializable":    setting("default_transaction_isolation", "serializable"),
		"simple protocol": setting("default_query_exec_mode", "simple_protocol"),
		"LATIN1":          encoded("LATIN1"),
		"SQL_ASCII":       encoded("SQL_ASCII"),
		"PgBouncer":       func(t *testing.T) string { return testenv.PgBouncer(t, testenv.PostgresDatabase(t, ""), "transaction") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachPool(t, newURL, func(_ *testing.T, d database, fill func(string)) {
				fill("SELECT 1")
				d.exercise()
			})
		})
	}
}

func TestTextInLatin1ComesOutAsUTF8(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresDatabase(t, "LOCALE 'C' ENCODING LATIN1"))
	d.exec("INSERT INTO outbox_messages (id, topic, payload) VALUES ('caf' || chr(233), 't', to_json(chr(232)))")
	require.NoError(t, pgx.BeginFunc(t.Context(), d.pool, func(tx pgx.Tx) error { return d.store.EnqueueTx(t.Context(), tx, message("cafè")) }))
	require.Equal(t, 1, d.count("SELECT count(*) FROM outbox_messages WHERE id = 'caf' || chr(232)"))
	lease := d.claim(request())
	require.Equal(t, []string{"café", "cafè"}, ids(lease.Entries))
	require.Equal(t, `"è"`, string(lease.Entries[0].Payload))
}

func TestWakingBehindPgBouncer(t *testing.T) {
	t.Parallel()
	direct := open(t, testenv.PostgresDatabase(t, ""))
	woken, _ := connect(t, testenv.PgBouncer(t, direct.url, "session")).restart().watch(t, "t")
	direct.enqueue(message("a"))
	receive(t, woken)

	d := connect(t, testenv.PgBouncer(t, direct.url, "transaction")).restart()
	require.ErrorIs(t, d.store.Watch(t.Context(), "t", func() {}), pglisten.ErrPooler)
	// It says so once, and then still wakes for this process's own messages.
	woken, _ = d.watch(t, "t")
	d.enqueue(message("b"))
	receive(t, woken)
}

func TestARepeatedIDAtRepeatableRead(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	repeat := func(meanwhile func()) error {
		return pgx.BeginTxFunc(t.Context(), d.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
			_, err := tx.Exec(t.Context(), "SELECT FROM outbox_messages")
			require.NoError(t, err)
			meanwhile()
			return d.store.EnqueueTx(t.Context(), tx, message("a"))
		})
	}
	require.ErrorContains(t, repeat(func() { d.enqueue(message("a")) }), "40001", "the limit that EnqueueTx documents")
	require.ErrorIs(t, repeat(func() { d.drain(request()) }), outbox.ErrDuplicate)
}

// newRoles makes n roles. Their database must be made after them, so that it is dropped first.
func newRoles(t *testing.T, n int) (names []string, as func(databaseURL, name string) string) {
	t.Helper()
	admin, password := testenv.Open(t, testenv.PostgresURL(t)), rand.Text()
	for range n {
		name := "role_" + strings.ToLower(rand.Text())
		_, err := admin.ExecContext(t.Context(), fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", name, password))
		require.NoError(t, err)
		t.Cleanup(func() {
			_, err := admin.ExecContext(context.Background(), "DROP ROLE "+name)
			require.NoError(t, err)
		})
		names = append(names, name)
	}
	return names, func(databaseURL, name string) string {
		u, err := url.Parse(databaseURL)
		require.NoError(t, err)
		u.User = url.UserPassword(name, password)
		return u.String()
	}
}

// The grants are those of docs/outbox/databases.md. Given on the first version, they must survive the upgrade.
func TestOneRoleMigratesOneWorksAndOneProduces(t *testing.T) {
	t.Parallel()
	for _, upgrade := range []bool{false, true} {
		t.Run(fmt.Sprint("upgrade ", upgrade), func(t *testing.T) {
			t.Parallel()
			roles, as := newRoles(t, 3)
			ctx, cfg, admin := t.Context(), pgstore.Config{Schema: "outbox"}, connect(t, testenv.PostgresDatabase(t, ""))
			admin.exec("CREATE SCHEMA outbox AUTHORIZATION " + roles[0])
			owner, worker, producer := connect(t, as(admin.url, roles[0])), connect(t, as(admin.url, roles[1])), connect(t, as(admin.url, roles[2]))
			if upgrade {
				owner.exec("SET LOCAL search_path = outbox;" + firstSchema(t))
			} else {
				require.NoError(t, pgstore.Migrate(ctx, owner.pool, cfg))
			}
			owner.exec(fmt.Sprintf(`GRANT USAGE ON SCHEMA outbox TO %[1]s, %[2]s;
				GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA outbox TO %[1]s;
				GRANT INSERT, SELECT (id) ON outbox.outbox_messages TO %[2]s`, roles[1], roles[2]))
			require.NoError(t, pgstore.Migrate(ctx, owner.pool, cfg))
			require.NoError(t, pgstore.Migrate(ctx, worker.pool, cfg), "it only reads")

			var err error
			worker.store, err = pgstore.New(ctx, worker.pool, cfg)
			require.NoError(t, err)
			worker.exercise()
			producer.store, err = pgstore.New(ctx, producer.pool, cfg)
			require.NoError(t, err)
			producer.enqueue(message("x"))
			producer.enqueue(message("y"), keyed("z", "k"))
			producer.exec("INSERT INTO outbox.outbox_messages (id, topic, payload) VALUES ('sql', 't', '1')")
			producer.exec("SELECT outbox.outbox_enqueue(topic => 't', payload => '1', id => 'function')")
			require.Equal(t, []string{"x", "y", "z", "sql", "function"}, worker.drain(request()))
		})
	}
}

func TestVacuumReportsAHeldSnapshot(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresDatabase(t, ""))
	d.holdSnapshot()
	for range 5 {
		d.enqueue(message(""))
	}
	vacuum, err := d.store.VacuumHorizon(t.Context())
	require.NoError(t, err)
	require.GreaterOrEqual(t, vacuum.Transactions, int64(5))
	require.Positive(t, vacuum.Age)
}
