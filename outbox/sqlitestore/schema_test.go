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

func TestNewAbilitiesOnTheFirstSchemaNameTheStep(t *testing.T) {
	ctx, d := t.Context(), openFirst(t)
	for _, err := range []error{d.store.Enqueue(ctx, message("a"), binary("b")), d.store.PauseKey(ctx, "t", "k", time.Hour)} {
		require.ErrorIs(t, err, outbox.ErrUnsupported)
		require.ErrorContains(t, err, "call Migrate")
	}

	delayed := message("delayed")
	delayed.Key, delayed.Linger = "k", time.Hour
	require.NoError(t, d.store.Enqueue(ctx, delayed))
	retried, err := d.store.Edit(ctx, "t", outbox.ActionRetry, "delayed")
	require.NoError(t, err)
	require.Equal(t, 1, retried, "the operator's actions need no migration")
}
