package outboxtest

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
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

// Drain delivers what is due now with a new worker, as [outbox.Worker.Drain] does. It fails the test if the handler
// panics, which a worker would only retry. Since a test may mean its handler to fail, it only logs each other message
// that the handler got and did not deliver, and returns their outcomes by id. To require that all went well:
//
//	require.Empty(t, outboxtest.Drain(t, store, cfg))
func Drain(tb testing.TB, store outbox.Store, cfg outbox.Config) (left map[string]outbox.Outcome) {
	tb.Helper()
	left, after := map[string]outbox.Outcome{}, cfg.AfterBatch
	cfg.AfterBatch = func(ctx context.Context, report outbox.Report) {
		if i := slices.IndexFunc(report.Outcomes, func(o outbox.Outcome) bool { return o.Code == outbox.CodePanic }); i >= 0 {
			tb.Errorf("message %s: %s", report.Batch[i].ID, report.Outcomes[i].Error)
		}
		for i, o := range report.Outcomes {
			if left[report.Batch[i].ID] = o; o.Status == outbox.StatusAcked {
				delete(left, report.Batch[i].ID)
			}
		}
		if after != nil {
			after(ctx, report)
		}
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(tb.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	}
	worker, err := outbox.NewWorker(store, cfg)
	require.NoError(tb, err)
	require.NoError(tb, worker.Drain(tb.Context()))

	const shown = 10
	for _, id := range slices.Sorted(maps.Keys(left))[:min(len(left), shown)] {
		tb.Logf("message %s is left %s: %s", id, left[id].Status, cmp.Or(left[id].Error, "it was not tried"))
	}
	if len(left) > shown {
		tb.Logf("%d more messages are left", len(left)-shown)
	}
	return left
}
