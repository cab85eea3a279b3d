package sqlitestore_test

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
)

func TestABinaryMessageByPlainSQL(t *testing.T) {
	d := open(t)
	d.exec("INSERT INTO outbox_messages (topic, payload, content_type, binary_payload) VALUES ('t', 'null', 'application/avro', x'00ff')")
	e := d.claim(request()).Entries[0]
	require.Equal(t, "application/avro", e.ContentType)
	require.EqualValues(t, []byte{0, 0xff}, e.Payload)
}

func TestTheTableRefusesBadContent(t *testing.T) {
	d := open(t)
	for values, rule := range map[string]string{
		"-9000000000000000000, NULL, NULL": "linger_micros_must_not_be_negative",
		"0, 'a/b', NULL":                   "binary_payload_must",
		"0, NULL, x'00'":                   "binary_payload_must",
		"0, 'a/b', 'text'":                 "binary_payload_must",
		"0, 'a/b', zeroblob(1048577)":      "binary_payload_must",
		"0, '', x'00'":                     "content_type_must",
		"0, 'a/b' || char(10), x'00'":      "content_type_must",
		"0, 'Application/JSON', x'00'":     "json_must_go_in_payload",

		`0, 'application/json; charset="UTF-8"', x'00'`: "json_must_go_in_payload",
		"0, '" + strings.Repeat("x", 256) + "', x'00'":  "content_type_must",
	} {
		_, err := d.ExecContext(t.Context(),
			"INSERT INTO outbox_messages (topic, payload, linger_micros, content_type, binary_payload) VALUES ('t', 'null', "+values+")")
		require.ErrorContains(t, err, rule)
	}
	require.Empty(t, outboxtest.Enqueued(t, d.store, "t"))
}

func TestEnqueueTxCommitsWithTheCallerAndPassesTheMiddleware(t *testing.T) {
	ctx, d, seen := t.Context(), open(t), 0
	d.store.Use(func(next outbox.Enqueuer) outbox.Enqueuer {
		return outbox.EnqueuerFunc(func(ctx context.Context, messages ...outbox.Message) error {
			seen++
			return next.Enqueue(ctx, messages...)
		})
	})
	for _, id := range []string{"lost", "kept"} {
		tx, err := d.BeginTx(ctx, nil)
		require.NoError(t, err)
		require.NoError(t, d.store.EnqueueTx(ctx, tx, message(id)))
		require.ErrorIs(t, d.store.In(tx).Enqueue(ctx, message(id), binary(id+" too")), outbox.ErrDuplicate)
		if id == "lost" {
			require.NoError(t, tx.Rollback())
		} else {
			require.NoError(t, tx.Commit())
		}
	}
	require.ErrorContains(t, d.store.EnqueueTx(ctx, nil, message("a")), "nil")
	require.Equal(t, []string{"kept", "kept too"}, ids(d.claim(request()).Entries))
	require.Equal(t, 4, seen)
}

func TestDeletingADeadHeadByHandFreesItsKey(t *testing.T) {
	d, req := open(t), request()
	d.exec(`INSERT INTO outbox_messages (id, topic, payload, partition_key) VALUES ('a', 't', '1', 'k'), ('b', 't', '1', 'k')`)
	req.Ordered, req.Limit = true, 1
	d.finish(d.claim(req), outbox.StatusDead)
	require.Empty(t, d.claim(req).Entries)
	d.exec("DELETE FROM outbox_messages WHERE id IN (SELECT id FROM outbox_deliveries WHERE status = 'dlq')")
	require.Equal(t, []string{"b"}, ids(d.claim(req).Entries))
}

func TestKeysThatAreNotUTF8KeepTheirOrder(t *testing.T) {
	d, req := open(t), request()
	d.exec(`INSERT INTO outbox_messages (id, topic, payload, partition_key)
		VALUES ('a1', 't', '1', CAST(x'ff' AS TEXT)), ('a2', 't', '1', CAST(x'ff' AS TEXT)), ('b1', 't', '1', CAST(x'fe' AS TEXT))`)
	req.Ordered, req.Limit = true, 1
	first := d.claim(req)
	require.Equal(t, []string{"b1"}, ids(d.claim(req).Entries), "the key is leased, and the other is not the same")
	d.finish(first, outbox.StatusDead)
	require.Empty(t, d.claim(req).Entries)
	_, err := d.store.Discard(t.Context(), "t", "a1")
	require.NoError(t, err)
	require.Equal(t, []string{"a2"}, ids(d.claim(req).Entries))
}

func TestASequenceBehindTheSubscriptionsIsRefusedWithItsMend(t *testing.T) {
	ctx, d := t.Context(), open(t)
	require.NoError(t, d.store.Enqueue(ctx, message("a"), message("b")))
	d.finish(d.claim(request()), outbox.StatusAcked)
	d.exec("DELETE FROM outbox_messages WHERE id = 'b'; DELETE FROM sqlite_sequence")

	err := d.store.Enqueue(ctx, message("c"))
	require.ErrorContains(t, err, "sequence is behind")
	d.exec(regexp.MustCompile(`Run: (.* FROM outbox_subscriptions)`).FindStringSubmatch(err.Error())[1])
	require.NoError(t, d.store.Enqueue(ctx, message("c")))
	require.Equal(t, []string{"c"}, ids(d.claim(request()).Entries))
}

func TestReplacingADeadHeadFreesItsKeyAndARefusedRepeatDoesNot(t *testing.T) {
	const head = " INTO outbox_messages (id, topic, payload, partition_key) VALUES ('a', 't', '1', 'k')"
	for _, recursive := range []string{"OFF", "ON"} {
		d, req := open(t), request()
		d.exec("INSERT" + head + ", ('b', 't', '1', 'k')")
		req.Ordered, req.Limit = true, 1
		d.finish(d.claim(req), outbox.StatusDead)

		d.exec("INSERT OR IGNORE" + head)
		require.ErrorIs(t, d.store.Enqueue(t.Context(), message("a")), outbox.ErrDuplicate)
		require.Empty(t, d.claim(req).Entries)
		require.Equal(t, "dlq", d.text("SELECT status FROM outbox_deliveries WHERE id = 'a'"))

		d.exec("INSERT OR IGNORE" + head)
		d.exec("PRAGMA recursive_triggers = " + recursive + "; INSERT OR REPLACE" + head)
		req.Limit = 2
		require.Equal(t, []string{"b", "a"}, ids(d.claim(req).Entries))
	}
}

func TestAMessageCanBeDeletedAfterARefusedRepeat(t *testing.T) {
	d := open(t)
	require.NoError(t, d.store.Enqueue(t.Context(), message("a")))
	d.finish(d.claim(request()), outbox.StatusDead)
	require.ErrorIs(t, d.store.Enqueue(t.Context(), message("a")), outbox.ErrDuplicate)
	d.exec("DELETE FROM outbox_messages")
	require.Empty(t, d.claim(request()).Entries)
	require.Equal(t, "0", d.text("SELECT count(*) FROM outbox_waiting"))
}

func TestACancelledMessageLeavesNothingOfItsKey(t *testing.T) {
	for name, cancel := range map[string]func(database){
		"deleted": func(d database) { d.exec("DELETE FROM outbox_messages") },
		"cancelled": func(d database) {
			_, err := d.store.Edit(t.Context(), "t", outbox.ActionCancel, "delayed", "lingering")
			require.NoError(t, err)
		},
	} {
		for _, ordered := range []bool{false, true} {
			d, req := open(t), request()
			req.Ordered = ordered
			d.exec(`INSERT INTO outbox_messages (id, topic, payload, partition_key, available_at, linger_micros)
				VALUES ('delayed', 't', '1', 'a', '9000-01-01', 0), ('lingering', 't', '1', 'b', '2000-01-01', 3600000000)`)
			require.Empty(t, d.claim(req).Entries)
			require.NotEqual(t, "0", d.text("SELECT count(*) FROM outbox_keys"))
			cancel(d)
			require.Empty(t, d.claim(req).Entries)
			require.Equal(t, "0", d.text("SELECT count(*) FROM outbox_keys"), "%s, ordered: %v", name, ordered)
		}
	}
}
