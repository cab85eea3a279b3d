package sqlitestore_test

import (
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

func TestTheScriptsDoWhatMigrateDoes(t *testing.T) {
	tables := func(d database) (all string) {
		require.NoError(t, d.QueryRowContext(t.Context(), "SELECT group_concat(sql ORDER BY name) FROM sqlite_schema WHERE name LIKE 'outbox%'").Scan(&all))
		return all
	}
	for from, d := range []database{empty(t), openFirst(t)} {
		script, err := sqlitestore.Script(from)
		require.NoError(t, err)
		d.exec(script)
		require.Equal(t, tables(open(t)), tables(d))
		require.NoError(t, d.migrated().store.Enqueue(t.Context(), binary("a")))
	}
	none, err := sqlitestore.Script(sqlitestore.SchemaVersion)
	require.NoError(t, err)
	require.Empty(t, none, "on older tables it must not record the latest version")
	_, err = sqlitestore.Script(sqlitestore.SchemaVersion + 1)
	require.Error(t, err)
}

func TestAnOlderSchemaIsRefusedAndItsLeasesOutlastTheUpgrade(t *testing.T) {
	ctx, d := t.Context(), openFirst(t)
	_, err := sqlitestore.New(ctx, d.DB)
	require.ErrorContains(t, err, "call Migrate")

	const addLease = "INSERT INTO outbox_leases (token, topic, expires_at, alone, max_attempts, seqs) VALUES (?, 't', (unixepoch() + 3600) * 1000000, 0, 3, '[1]')"
	d.exec("INSERT INTO outbox_messages (id, topic, payload) VALUES ('a', 't', '1'); UPDATE outbox_messages SET status = 'claimed', lease_token = 'old'")
	d.exec(addLease, "old")
	d = d.migrated()
	_, err = d.ExecContext(ctx, addLease, "late")
	require.ErrorContains(t, err, "NOT NULL", "a worker that was left running fails")
	require.Empty(t, d.claim(request()).Entries)
	d.advance(2 * time.Hour)
	require.Len(t, d.claim(request()).Entries, 1)
}
