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
		d.exec("INSERT INTO outbox_messages (id, topic, payload, partition_key) VALUES ('a', 't', '1', 'k'), ('b', 't', '1', 'k')")
		req := request()
		req.Ordered, req.Limit = true, 1
		require.NoError(t, d.store.Finish(t.Context(), d.claim(req), []outbox.Outcome{{Status: outbox.StatusDead}}))
		require.Empty(t, d.claim(req).Entries)
		d.exec("DELETE FROM outbox_messages WHERE id IN (SELECT id FROM outbox_deliveries WHERE status = 'dlq')")
		require.Equal(t, []string{"b"}, ids(d.claim(req).Entries))
	})
}

func TestAKeyStaysInOneHandWhenItsClaimedMessageIsDeleted(t *testing.T) {
	const insert = "INSERT INTO outbox_messages (id, topic, payload, partition_key) VALUES ($1, 't', '1', 'k')"
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		d := open(t, url)
		d.exec(insert, "a")
		lease := d.claim(request())
		d.exec(insert, "b")
		d.exec("DELETE FROM outbox_messages WHERE id = 'a'")
		require.Empty(t, d.claim(request()).Entries)
		require.NoError(t, d.store.Finish(t.Context(), lease, []outbox.Outcome{{Status: outbox.StatusPending}}))
		require.Equal(t, []string{"b"}, ids(d.claim(request()).Entries))
	})
}
