package sqlitestore_test

import (
	"flag"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/sqlitestore"
)

func binary(id string) outbox.Message {
	return outbox.Message{ID: id, Topic: "t", ContentType: "application/avro", Payload: []byte{0, 0xff}}
}

func TestNewChecksTheSchema(t *testing.T) {
	_, err := sqlitestore.New(t.Context(), nil)
	require.ErrorContains(t, err, "nil")
	d := empty(t)
	_, err = sqlitestore.New(t.Context(), d.DB)
	require.ErrorContains(t, err, "Migrate")

	d.migrated().exec("UPDATE patrolsync_schema SET version = 99")
	_, err = sqlitestore.New(t.Context(), d.DB)
	require.ErrorContains(t, err, "version 99")
}

// layout is the schema without its comments and spaces.
func (d database) layout() []string {
	all := d.text("SELECT group_concat(sql, char(10) || ';' ORDER BY name) FROM sqlite_schema WHERE name LIKE 'outbox%'")
	return strings.Split(regexp.MustCompile(`--.*|\s`).ReplaceAllString(all, ""), ";")
}

func TestANewDatabaseEqualsAMigratedOne(t *testing.T) {
	want := open(t).layout()
	for from := range sqlitestore.SchemaVersion {
		require.Equal(t, want, openAt(t, from).migrated().layout(), "by Migrate, from version %d", from)

		script, err := sqlitestore.Script(from)
		require.NoError(t, err)
		d := openAt(t, from)
		d.exec(script)
		require.Equal(t, want, d.layout(), "by the script, from version %d", from)
		require.NoError(t, d.opened().store.Enqueue(t.Context(), binary("a")))
	}
	none, err := sqlitestore.Script(sqlitestore.SchemaVersion)
	require.NoError(t, err)
	require.Empty(t, none, "on older tables it must not record the latest version")
	_, err = sqlitestore.Script(sqlitestore.SchemaVersion + 1)
	require.Error(t, err)
}

// oldState is what an older store left when it was killed. The messages are numbered from 1, and NOW and HOUR are microseconds.
const oldState = `
	INSERT INTO outbox_messages (id, topic, payload, partition_key, status, gate, attempt_count, expiry_count, due_at, claimed_by, lease_token) VALUES
		('claimed', 't', '1', CAST(x'ff' AS TEXT), 'pending', 'ready', 1, 0, NULL, 'old', 'token'),
		('claimed too', 't', '1', NULL, 'pending', 'ready', 0, 0, NULL, 'old', 'token'),
		('after claimed', 't', '1', CAST(x'ff' AS TEXT), 'pending', 'parked', 0, 0, NULL, NULL, NULL),
		('acked', 't', '1', 'a', 'acked', 'ready', 2, 0, NULL, 'old', NULL),
		('dead', 't', '1', 'd', 'dlq', 'ready', 3, 0, NULL, 'old', NULL),
		('after dead', 't', '1', 'd', 'pending', 'blocked', 0, 0, NULL, NULL, NULL),
		('held', 't', '1', NULL, 'held', 'ready', 0, 0, NULL, 'old', NULL),
		('due', 't', '1', 'a', 'pending', 'ready', 0, 0, NULL, NULL, NULL),
		('retrying', 't', '1', 'r', 'pending', 'timed', 4, 0, NOW + 2 * HOUR, 'old', NULL),
		('after retrying', 't', '1', 'r', 'pending', 'blocked', 0, 0, NULL, NULL, NULL);
	UPDATE outbox_messages SET dlq_reason = 'permanent', last_error = 'hopeless', last_error_code = 'e1' WHERE id = 'dead';
	UPDATE outbox_messages SET status = 'claimed', gate = iif(seq = 1, 'lead', gate) WHERE lease_token = 'token';
	UPDATE outbox_messages SET hold_reason = 'login' WHERE id = 'held';
	INSERT INTO outbox_leases (token, topic, expires_at, alone, max_attempts, seqs) VALUES ('token', 't', NOW + HOUR, 0, 3, '[1,2]');
	INSERT INTO outbox_messages (id, topic, payload, partition_key, available_at, linger_micros) VALUES
		('delayed', 't', '1', NULL, datetime('now', '+3 hours'), 0),
		('lingering', 't', '1', 'l', datetime('now'), 4 * HOUR),
		('both', 't', '1', 'b', datetime('now', '+2 hours'), 3 * HOUR);
	INSERT INTO outbox_messages (id, topic, payload, status, expiry_count) VALUES ('suspect', 'u', '1', 'pending', 2);
	INSERT INTO outbox_messages (id, topic, payload) VALUES ('untouched', 'v', '1');`

func TestAnUpgradeKeepsEveryState(t *testing.T) {
	times := strings.NewReplacer("NOW", "unixepoch() * 1000000", "HOUR", "3600000000")
	for version := 1; version < 3; version++ {
		// The cursor then stands after the last message, or before it.
		for _, last := range []string{"acked", "pending"} {
			t.Run(fmt.Sprintf("version %d, the last %s", version, last), func(t *testing.T) {
				ctx, d, req := t.Context(), openAt(t, version), request()
				d.exec(times.Replace(oldState))
				d.exec("INSERT INTO outbox_messages (id, topic, payload, partition_key, status) VALUES ('last', 't', '1', 'p', ?)", last)
				if version == 2 {
					d.exec(times.Replace("INSERT INTO outbox_pauses VALUES ('t', 'paused', NOW + 6 * HOUR)"))
				}
				before := d.text("SELECT group_concat(concat_ws(' ', id, status, attempt_count, last_error, last_error_code, dlq_reason, claimed_by) ORDER BY id) FROM outbox_messages")
				_, err := sqlitestore.New(ctx, d.DB)
				require.ErrorContains(t, err, "call Migrate")

				d = d.migrated()
				require.Equal(t, before, d.text(
					"SELECT group_concat(concat_ws(' ', id, status, attempt_count, last_error, last_error_code, dlq_reason, claimed_by) ORDER BY id) FROM outbox_deliveries"))
				_, err = d.ExecContext(ctx, "UPDATE outbox_messages SET status = 'claimed'")
				require.ErrorContains(t, err, "no such column", "a worker that was left running fails")
				d.exec("DELETE FROM outbox_messages WHERE id = 'last'")

				req.Ordered = true
				next := func(want ...string) {
					t.Helper()
					lease := d.claim(req)
					require.Equal(t, want, ids(lease.Entries))
					d.finish(lease, outbox.StatusAcked)
					require.Empty(t, d.claim(req).Entries)
				}
				next("due")
				if version == 2 {
					d.exec("INSERT INTO outbox_messages (id, topic, payload, partition_key) VALUES ('paused', 't', '1', 'paused')")
				}
				d.advance(time.Minute)
				for _, want := range [][]string{
					{"claimed", "after claimed", "claimed too"}, {"retrying", "after retrying"}, {"delayed"}, {"lingering"}, {"both"}, {"paused"},
				}[:4+version] {
					d.advance(time.Hour)
					next(want...)
				}
				_, err = d.store.Release(ctx, "t", "login")
				require.NoError(t, err)
				_, err = d.store.RedriveAll(ctx, "t")
				require.NoError(t, err)
				next("dead", "after dead", "held")

				req.Topic = "v"
				next("untouched")
				req.Topic = "u"
				suspect, err := d.store.Claim(ctx, req)
				require.NoError(t, err)
				require.True(t, suspect.Alone)
			})
		}
	}
}

func TestAnUpgradeKeepsAProgramsIndexAndRefusesOneOnTheStatus(t *testing.T) {
	d := openAt(t, 2)
	d.exec("CREATE INDEX by_tenant ON outbox_messages (tenant_id); CREATE INDEX by_status ON outbox_messages (status)")
	before := d.layout()
	require.ErrorContains(t, sqlitestore.Migrate(t.Context(), d.DB), "by_status")
	require.Equal(t, before, d.layout())
	d.exec("DROP INDEX by_status")
	d.migrated().exec("DROP INDEX by_tenant")
}

var upgradeRows = flag.Int("upgrade.rows", 2000, "the size of the table in TestUpgradingALargeTable")

func TestUpgradingALargeTable(t *testing.T) {
	d, req, n := openAt(t, 2), request(), *upgradeRows
	// Nine in ten are acked. The first of the rest is dead, and keeps back its key.
	d.repeat(n, "id, partition_key, status", fmt.Sprintf("i, 'k' || (i %% 100), CASE WHEN i <= %d THEN 'acked' WHEN i = %[1]d + 1 THEN 'dlq' ELSE 'pending' END", n/10*9))
	began := time.Now()
	d = d.migrated()
	t.Logf("%d messages took %v", n, time.Since(began))
	require.Equal(t, fmt.Sprintf("acked %d,dlq 1,pending %d", n/10*9, n/10-1),
		d.text("SELECT group_concat(n ORDER BY n) FROM (SELECT status || ' ' || count(*) AS n FROM outbox_deliveries GROUP BY status)"))

	req.Ordered, req.Limit = true, 1000
	delivered, latest := 0, map[string]string{}
	for lease := d.claim(req); len(lease.Entries) > 0; lease = d.claim(req) {
		for _, e := range lease.Entries {
			id := fmt.Sprintf("%12s", e.ID)
			require.Less(t, latest[e.Key], id)
			delivered, latest[e.Key] = delivered+1, id
		}
		d.finish(lease, outbox.StatusAcked)
	}
	require.Equal(t, n/10-n/1000, delivered)
}
