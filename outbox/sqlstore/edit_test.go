package sqlstore_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

func TestDeletingADeadHeadByHandFreesItsKey(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		d := open(t, url)
		d.exec(`INSERT INTO outbox_messages (id, topic, payload, partition_key, status)
			VALUES ('a', 't', '1', 'k', 'dlq'), ('b', 't', '1', 'k', 'pending')`)
		req := request()
		req.Ordered = true
		require.Empty(t, d.claim(req).Entries)
		d.exec("DELETE FROM outbox_messages WHERE status = 'dlq'")
		require.Equal(t, []string{"b"}, ids(d.claim(req).Entries))
	})
}

func TestAStatusChangedByHandTakesEffect(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		d := open(t, url)
		d.exec(`INSERT INTO outbox_messages (id, topic, payload, partition_key, status)
			VALUES ('a', 't', '1', NULL, 'dlq'), ('b', 't', '1', 'k', 'held'), ('c', 't', '1', NULL, 'pending'), ('d', 't', '1', 'l', 'pending')`)
		d.exec("UPDATE outbox_messages SET status = CASE status WHEN 'pending' THEN 'dlq' ELSE 'pending' END")
		require.Equal(t, []string{"a", "b"}, ids(d.claim(request()).Entries))
		redriven, err := d.store.RedriveAll(t.Context(), "t")
		require.NoError(t, err)
		require.Equal(t, 2, redriven)
	})
}

func TestADelayOutlastsAHoldByHand(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		d := open(t, url)
		d.exec("INSERT INTO outbox_messages (topic, payload, available_at) VALUES ('t', '1', '2999-01-01')")
		d.exec("UPDATE outbox_messages SET status = 'held'")
		d.exec("UPDATE outbox_messages SET status = 'pending'")
		require.Empty(t, d.claim(request()).Entries)
	})
}

func TestAKeyStaysInOneHandWhenItsMessagesAreEdited(t *testing.T) {
	const insert = "INSERT INTO outbox_messages (id, topic, payload, partition_key, status) VALUES ($1, 't', '1', 'k', $2)"
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		d := open(t, url)
		d.exec(insert, "a", "pending")
		d.exec(insert, "b", "pending")
		d.exec(insert, "c", "dlq")
		require.Equal(t, []string{"a", "b"}, ids(d.claim(request()).Entries))
		d.exec("UPDATE outbox_messages SET status = 'dlq' WHERE id = 'a'")
		d.exec("UPDATE outbox_messages SET status = 'pending', gate = 'ready' WHERE id = 'c'")
		require.Empty(t, d.claim(request()).Entries)
	})
}

func TestUnclaimingByHandFencesTheWholeBatch(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		d := open(t, url)
		d.exec(`INSERT INTO outbox_messages (id, topic, payload, partition_key)
			VALUES ('a', 't', '1', 'k'), ('b', 't', '1', 'k'), ('c', 't', '1', NULL)`)
		lease, acked := d.claim(request()), outbox.Outcome{Status: outbox.StatusAcked}
		d.exec("UPDATE outbox_messages SET status = 'pending' WHERE status = 'claimed'")
		require.NoError(t, d.store.Finish(t.Context(), lease, []outbox.Outcome{acked, acked, acked}))
		require.Equal(t, []string{"a", "b", "c"}, ids(d.claim(request()).Entries))
	})
}
