package sqlitestore_test

import (
	"context"
	"database/sql"
	"log/slog"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func TestHandlersThatHoldTheOneConnectionKeepTheirLeases(t *testing.T) {
	for _, c := range []struct{ concurrency, batchSize int }{{1, 1}, {4, 1}, {4, 100}} {
		synctest.Test(t, func(t *testing.T) {
			d := open(t)
			for i := range 12 {
				require.NoError(t, d.store.Enqueue(t.Context(), outbox.Message{ID: strconv.Itoa(i), Topic: "t", Payload: []byte(`1`)}))
			}
			var starts atomic.Int64
			worker, err := outbox.NewWorker(d.store, outbox.Config{
				Topic: "t", Concurrency: c.concurrency, BatchSize: c.batchSize, Logger: slog.New(slog.DiscardHandler),
				Handler: outbox.Each(func(ctx context.Context, _ outbox.Delivery) error {
					starts.Add(1)
					time.Sleep(time.Second) // So that the other handlers have their batches too.
					tx, err := d.BeginTx(ctx, nil)
					if err != nil {
						return err
					}
					time.Sleep(45 * time.Second)
					return tx.Commit()
				}),
			})
			require.NoError(t, err)
			ctx, stop := context.WithTimeout(t.Context(), 12*time.Minute)
			defer stop()
			require.NoError(t, worker.Run(ctx))

			page, err := d.store.List(t.Context(), "t", outbox.Query{Status: outbox.StatusAcked})
			require.NoError(t, err)
			require.Equal(t, []int{12, 12}, []int{int(starts.Load()), len(page.Entries)})
			notes, err := filepath.Glob(d.path + "-lease-*")
			require.NoError(t, err)
			require.Empty(t, notes)
		})
	}
}

func TestAnotherProcessHonoursARenewalThatCouldNotWrite(t *testing.T) {
	d := open(t)
	db, err := sql.Open("sqlite", "file:"+d.path+"?_pragma=busy_timeout(30000)")
	require.NoError(t, err)
	defer db.Close()
	other := database{DB: db, t: t}.opened()
	claim := func(by database, ttl time.Duration) outbox.Lease {
		claim, err := by.store.Claim(t.Context(), outbox.ClaimRequest{Topic: "t", Limit: 1, TTL: ttl, MaxAttempts: 1})
		require.NoError(t, err)
		return claim.Lease
	}
	require.NoError(t, d.store.Enqueue(t.Context(), outbox.Message{Topic: "t", Payload: []byte(`1`)}))
	lease := claim(d, time.Microsecond)

	conn, err := d.Conn(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, d.store.Renew(t.Context(), lease, time.Hour))
	require.Empty(t, claim(other, time.Hour).Entries)

	other.skew.Add(int64(time.Hour))
	require.Len(t, claim(other, time.Hour).Entries, 1, "a note ends as a lease does")
}
