package sqlitestore_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

// These are for profiles, and leave out the flush. `make bench` gives the figures.
func BenchmarkDrain(b *testing.B) {
	for name, cfg := range map[string]outbox.Config{"no keys": {}, "ordered": {Ordered: true}, "per key": {PerKey: true}, "each": {}} {
		b.Run(name, func(b *testing.B) {
			d, messages := open(b), make([]outbox.Message, b.N)
			for i := range messages {
				messages[i] = outbox.Message{Topic: "t", Payload: []byte(`{"data": "` + strings.Repeat("x", 188) + `"}`)}
				if cfg.Ordered || cfg.PerKey {
					messages[i].Key = fmt.Sprint(i % (b.N/10 + 1))
				}
			}
			require.NoError(b, d.store.Enqueue(b.Context(), messages...))
			ctx, stop := context.WithCancel(b.Context())
			defer stop()
			var delivered atomic.Int64
			cfg.Topic, cfg.Handler = "t", outbox.HandlerFunc(func(_ context.Context, batch []outbox.Delivery) error {
				if delivered.Add(int64(len(batch))) == int64(b.N) {
					stop()
				}
				return nil
			})
			if whole := cfg.Handler; name == "each" {
				cfg.Handler = outbox.Each(func(ctx context.Context, d outbox.Delivery) error { return whole.Handle(ctx, []outbox.Delivery{d}) })
			}
			worker, err := outbox.NewWorker(d.store, cfg)
			require.NoError(b, err)
			b.ResetTimer()
			require.NoError(b, worker.Run(ctx))
		})
	}
}
