package outboxtest

import (
	"context"
	"slices"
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

// Drain delivers what is due now with a new worker, as [outbox.Worker.Drain]
// does. It fails the test if the handler panics, which a worker would only retry.
func Drain(tb testing.TB, store outbox.Store, cfg outbox.Config) {
	tb.Helper()
	after := cfg.AfterBatch
	cfg.AfterBatch = func(ctx context.Context, report outbox.Report) {
		if i := slices.IndexFunc(report.Outcomes, func(o outbox.Outcome) bool { return o.Code == outbox.CodePanic }); i >= 0 {
			tb.Errorf("message %s: %s", report.Batch[i].ID, report.Outcomes[i].Error)
		}
		if after != nil {
			after(ctx, report)
		}
	}
	worker, err := outbox.NewWorker(store, cfg)
	require.NoError(tb, err)
	require.NoError(tb, worker.Drain(tb.Context()))
}
