package pgstore_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

var storedRows = flag.Int("stored-rows", 6000, "how many messages TestManyStoredMessagesMigrate upgrades")

// releasedSchema is the tables and functions of a released version.
func releasedSchema(t *testing.T, version int) string {
	t.Helper()
	script := firstSchema(t)
	if version == 1 {
		return script
	}
	for _, name := range []string{"migrations/0002_keys_and_turns.postgres.sql", "testdata/version2_functions.sql"} {
		step, err := os.ReadFile(name)
		require.NoError(t, err)
		script += string(step)
	}
	return script + "UPDATE patrolsync_schema SET version = 2; INSERT INTO patrolsync_schema VALUES ('outbox_functions', 1);"
}

func eachRelease(t *testing.T, test func(t *testing.T, version int)) {
	t.Helper()
	for version := 1; version <= 2; version++ {
		t.Run(fmt.Sprint("version ", version), func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}

// deliveryState gives a line for each message. An old table has all these columns, and today's has half of them in the view.
func (d database) deliveryState(tables string) []string {
	return d.lines(`SELECT (id, topic, payload, partition_key, event_type, tenant_id, headers, priority, linger_micros, occurred_at, available_at, created_at,
		status, attempt_count, last_error, last_error_code, dlq_reason, claimed_by, acked_at)::text FROM ` + tables + " ORDER BY seq")
}

const todaysTables = "outbox_messages NATURAL JOIN outbox_deliveries"

// The state is made by that release's own functions.
func TestEveryStateOfAReleaseMigrates(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, version int) {
		ctx, old := t.Context(), connect(t, testenv.PostgresURL(t))
		old.exec(releasedSchema(t, version))
		claim := func(token string) int {
			return old.count("SELECT count(id) FROM outbox_claim('t', $1, 'old', 1, 5 * 3600000000, 3, false, true, true, 2, 1000, '')", token)
		}
		handle := func(id, outcome string) {
			old.exec(insertion(id, id))
			require.Equal(t, 1, claim(id))
			if outcome != "" {
				old.exec("SELECT outbox_finish('t', $1, nullif(jsonb_build_object($1::text, $2::text::jsonb), jsonb_build_object($1::text, null)), ARRAY[$1], $2 = 'null', $2 <> 'null')", id, outcome)
			}
		}
		old.insertMany(1, "id, partition_key, available_at", "'delayed', 'delayed', now() + '1 hour'")
		old.insertMany(1, "id, partition_key, linger_micros", "'lingering', 'lingering', 2 * 3600000000")
		old.insertMany(1, "id, partition_key, linger_micros", "'swept', 'swept', 9 * 3600000000")
		old.insertMany(1, "id, available_at, linger_micros", "'both', now() + '1 hour', 2 * 3600000000")
		handle("acked", "null")
		handle("retrying", `{"status": "pending", "spent": true, "delay": 14400000000, "error": "it broke", "code": "e1"}`)
		handle("dead", `{"status": "dlq", "spent": true, "delay": 0, "reason": "permanent", "error": "for good", "code": "e2"}`)
		handle("held", `{"status": "held", "spent": false, "delay": 0, "reason": "signed out"}`)
		handle("claimed", "")
		for _, key := range []string{"delayed", "retrying", "dead", "held", "claimed"} {
			old.exec(insertion("after "+key, key))
		}
		require.Zero(t, claim("none"))
		old.insertMany(1, "id, available_at", "'unread and delayed', now() + '6 hours'")
		old.exec(insertion("fresh", "acked") + insertion("sweeper", "swept") + "INSERT INTO outbox_messages (id, topic, payload) VALUES ('elsewhere', 'u', '1')")
		var paused []string
		if version == 2 {
			old.exec("SELECT outbox_pause('t', 'paused', 7 * 3600000000);" + insertion("paused", "paused"))
			paused = []string{"paused"}
		}
		before := old.deliveryState("outbox_messages")

		d := open(t, old.url)
		require.Equal(t, before, d.deliveryState(todaysTables))
		stats, err := d.store.Stats(ctx, "t")
		require.NoError(t, err)
		require.Equal(t, []int{13 + len(paused), 1, 1, 1}, []int{stats.Pending, stats.Claimed, stats.Held, stats.Dead})
		require.NotZero(t, stats.LastSuccessAt)
		require.NotZero(t, stats.LastErrorAt)

		// Each hour ends one wait.
		d.advance(30 * time.Minute)
		for hour, want := range [][]string{
			{"fresh", "swept", "sweeper"}, {"delayed", "after delayed"}, {"lingering"}, {"both"},
			{"retrying", "after retrying"}, {"claimed", "after claimed"}, {"unread and delayed"}, paused,
		} {
			require.Equal(t, want, d.drain(ordered()), "hour %d", hour)
			d.advance(time.Hour)
		}
		_, err = d.store.Release(ctx, "t", "signed out")
		require.NoError(t, err)
		_, err = d.store.RedriveAll(ctx, "t")
		require.NoError(t, err)
		require.Equal(t, []string{"dead", "after dead", "held", "after held"}, d.drain(ordered()))
		require.Len(t, d.drain(named("new")), len(before)-1)
		require.Equal(t, []string{"pending"}, d.lines("SELECT status FROM outbox_deliveries WHERE topic = 'u'"))
	})
}

// Four fifths are acked, and the rest are a backlog. The log gives how long a producer waited.
func TestManyStoredMessagesMigrate(t *testing.T) {
	t.Parallel()
	n, d := *storedRows, connect(t, testenv.PostgresDatabase(t, ""))
	d.DB = stdlib.OpenDBFromPool(d.pool) // This one sets no deadline for a statement.
	defer d.Close()
	d.exec(releasedSchema(t, 2))
	d.exec(`INSERT INTO outbox_messages (id, topic, payload, partition_key, event_type, status, acked_at)
		SELECT n % 100 || ' ' || n / 100 + 1, 't', to_json(repeat('x', 150)), n % 100, 'made',
			CASE WHEN n < $1 * 4 / 5 THEN 'acked' ELSE 'pending' END, CASE WHEN n < $1 * 4 / 5 THEN now() END
		FROM generate_series(0, $1::integer - 1) AS n`, n)
	digest := func(tables string) []string {
		return d.lines("SELECT sum(hashtext((id, seq, payload, partition_key, status, acked_at)::text))::text FROM " + tables + " WHERE topic = 't'")
	}
	before, migrated := digest("outbox_messages"), make(chan error, 1)
	go func() { migrated <- pgstore.Migrate(t.Context(), d.pool, pgstore.Config{}) }()
	var longest time.Duration
	produced := 0
	for ; len(migrated) == 0; produced++ {
		began := time.Now()
		d.exec("INSERT INTO outbox_messages (topic, payload) VALUES ('meanwhile', '1')")
		longest = max(longest, time.Since(began))
		time.Sleep(10 * time.Millisecond)
	}
	require.NoError(t, <-migrated)
	t.Logf("with %d messages, a producer waited %v", n, longest)
	require.Equal(t, before, digest(todaysTables))

	d = d.restart()
	got := d.drain(inBulk())
	require.Len(t, got, n-n*4/5)
	acked := d.lines("SELECT id FROM outbox_messages WHERE topic = 't' ORDER BY seq LIMIT $1", n*4/5)
	requireInOrder(t, append(acked, got...))
	meanwhile := inBulk()
	meanwhile.Topic = "meanwhile"
	require.Len(t, d.drain(meanwhile), produced)
}

// A migration tool may run the step and the application's own inserts in one transaction, which its stored snapshots cannot see.
func TestTheMigratingTransactionsOwnRowsComeOnce(t *testing.T) {
	t.Parallel()
	d := connect(t, testenv.PostgresURL(t))
	d.exec(releasedSchema(t, 2))
	steps, err := pgstore.Script(2)
	require.NoError(t, err)
	d.exec(insertion("before", "k") + manyRows(1, "id, status", "'acked', 'acked'") + ";" + steps + ";" + insertion("after", "k"))
	d = d.restart()
	d.requirePending(2)
	require.Equal(t, []string{"before", "after"}, d.drain(ordered()))
	d.moveOn(ordered())
	d.requirePending(0)
}

// catalog describes all that is in the current schema, but for the order of columns and the names that Postgres 18 gives to NOT NULL.
func (d database) catalog() []string {
	return d.lines(`
		WITH relations AS (SELECT * FROM pg_class WHERE relnamespace = current_schema()::regnamespace)
		SELECT replace(line, current_schema() || '.', '') FROM (
			SELECT (relname, relkind, reloptions, relreplident, relowner::regrole, coalesce(relacl, acldefault('r', relowner)),
				pg_get_indexdef(oid), pg_get_viewdef(oid))::text FROM relations
			UNION ALL SELECT (relname, attname, atttypid::regtype, attnotnull, attidentity, attstorage, attcollation, attacl, pg_get_expr(adbin, adrelid))::text
			FROM relations r JOIN pg_attribute ON attrelid = r.oid LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE attnum > 0 AND NOT attisdropped
			UNION ALL SELECT (relname, conname, pg_get_constraintdef(c.oid))::text FROM relations r JOIN pg_constraint c ON conrelid = r.oid AND contype <> 'n'
			UNION ALL SELECT pg_get_triggerdef(t.oid) FROM relations r JOIN pg_trigger t ON tgrelid = r.oid
			UNION ALL SELECT (proowner::regrole, coalesce(proacl, acldefault('f', proowner)), pg_get_functiondef(oid))::text
			FROM pg_proc WHERE pronamespace = current_schema()::regnamespace
			UNION ALL SELECT (component, version)::text FROM patrolsync_schema
		) AS described (line) ORDER BY 1`)
}

func TestANewDatabaseEqualsAMigratedOne(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, version int) {
		d := open(t, testenv.PostgresURL(t))
		want, schema := d.catalog(), d.lines("SELECT current_schema()")[0]
		d.exec("DROP SCHEMA " + schema + " CASCADE; CREATE SCHEMA " + schema)
		d.exec(releasedSchema(t, version))
		require.Equal(t, strings.Join(want, "\n"), strings.Join(open(t, d.url).catalog(), "\n"))
	})
}

// The grants are those of docs/outbox/databases.md, and it is not the owner who migrates.
func TestOwnersAndGrantsSurviveAnUpgrade(t *testing.T) {
	t.Parallel()
	eachRelease(t, func(t *testing.T, version int) {
		roles, as := newRoles(t, 3)
		admin := connect(t, testenv.PostgresDatabase(t, ""))
		admin.exec("GRANT CREATE ON SCHEMA public TO " + roles[0])
		connect(t, as(admin.url, roles[0])).exec(releasedSchema(t, version) + fmt.Sprintf(
			"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO %s; GRANT SELECT ON outbox_messages TO %s", roles[1], roles[2]))
		open(t, admin.url)
		require.Equal(t, roles[:1], admin.lines(`SELECT relowner::regrole::text FROM pg_class WHERE relnamespace = 'public'::regnamespace
			UNION SELECT proowner::regrole::text FROM pg_proc WHERE pronamespace = 'public'::regnamespace`))

		worker := connect(t, as(admin.url, roles[1])).restart()
		worker.exercise()
		require.NoError(t, worker.store.Subscribe(t.Context(), outbox.Subscription{Topic: "t", Name: "second"}))
		worker.enqueue(message("a"))
		require.Equal(t, []string{"pending", "pending"}, connect(t, as(admin.url, roles[2])).lines("SELECT status FROM outbox_deliveries"))
	})
}
