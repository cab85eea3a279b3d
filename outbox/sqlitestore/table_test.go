package sqlitestore_test

import (
	"context"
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
	d.exec(`INSERT INTO outbox_messages (id, topic, payload, partition_key, status) VALUES ('a', 't', '1', 'k', 'dlq'), ('b', 't', '1', 'k', 'pending')`)
	req.Ordered = true
	require.Empty(t, d.claim(req).Entries)
	d.exec("DELETE FROM outbox_messages WHERE status = 'dlq'")
	require.Equal(t, []string{"b"}, ids(d.claim(req).Entries))
}
