package outboxtest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

// Enqueued returns every message of the topic, in any status, oldest first.
func Enqueued(tb testing.TB, store outbox.Admin, topic string) []outbox.Entry {
	tb.Helper()
	return listAll(tb, store, topic, outbox.Query{Limit: outbox.MaxPageSize})
}

func listAll(tb testing.TB, store outbox.Admin, topic string, query outbox.Query) (entries []outbox.Entry) {
	tb.Helper()
	for {
		page, err := store.List(tb.Context(), topic, query)
		require.NoError(tb, err)
		entries = append(entries, page.Entries...)
		if query.Cursor = page.Next; page.Next == "" {
			return entries
		}
	}
}

// Drain delivers what is due now with a new worker, as [outbox.Worker.Drain] does.
func Drain(tb testing.TB, store outbox.Store, cfg outbox.Config) {
	tb.Helper()
	worker, err := outbox.NewWorker(store, cfg)
	require.NoError(tb, err)
	require.NoError(tb, worker.Drain(tb.Context()))
}
