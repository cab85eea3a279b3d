package sqlstore_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

func eachDatabase(b *testing.B, run func(*testing.B, database)) {
	b.Helper()
	b.Run("sqlite", func(b *testing.B) { run(b, open(b, testenv.SQLiteURL(b))) })
	b.Run("postgres", func(b *testing.B) { run(b, open(b, testenv.PostgresURL(b))) })
}

func backlog(n, keys int) []outbox.Message {
	messages, payload := make([]outbox.Message, n), []byte(`{"data": "`+strings.Repeat("x", 188)+`"}`)
	for i := range messages {
		messages[i] = outbox.Message{Topic: "t", Payload: payload}
		if keys > 0 {
			messages[i].Key = fmt.Sprint(i % keys)
		}
	}
	return messages
}

func BenchmarkEnqueue(b *testing.B) {
	eachDatabase(b, func(b *testing.B, d database) {
		for message := backlog(1, 0); b.Loop(); {
			require.NoError(b, d.store.Enqueue(b.Context(), message...))
		}
	})
}

func BenchmarkBulkEnqueue(b *testing.B) {
	eachDatabase(b, func(b *testing.B, d database) {
		messages := backlog(b.N, 0)
		b.ResetTimer()
		require.NoError(b, d.store.Enqueue(b.Context(), messages...))
	})
}

func BenchmarkDrain(b *testing.B)        { benchmarkDrain(b, false) }
func BenchmarkDrainOrdered(b *testing.B) { benchmarkDrain(b, true) }

// benchmarkDrain gives each key ten messages if they are ordered, and else uses no keys.
func benchmarkDrain(b *testing.B, ordered bool) {
	b.Helper()
	eachDatabase(b, func(b *testing.B, d database) {
		keys := 0
		if ordered {
			keys = b.N/10 + 1
		}
		require.NoError(b, d.store.Enqueue(b.Context(), backlog(b.N, keys)...))
		ctx, stop := context.WithCancel(b.Context())
		defer stop()
		var delivered atomic.Int64
		worker, err := outbox.NewWorker(d.store, outbox.Config{
			Topic: "t", Ordered: ordered,
			Handler: outbox.HandlerFunc(func(_ context.Context, batch []outbox.Delivery) error {
				if delivered.Add(int64(len(batch))) == int64(b.N) {
					stop()
				}
				return nil
			}),
		})
		require.NoError(b, err)
		b.ResetTimer()
		require.NoError(b, worker.Run(ctx))
	})
}
