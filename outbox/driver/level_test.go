package driver_test

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/memstore"
)

// countingLog counts the urgent messages that are read, and the rows that are written.
type countingLog struct {
	driver.Log
	scouted, rows int
}

type countingTx struct {
	driver.Tx
	log *countingLog
}

func (l *countingLog) Transact(ctx context.Context, topic, name string, access driver.Access, f func(context.Context, driver.Tx) error) error {
	return l.Log.Transact(ctx, topic, name, access, func(ctx context.Context, tx driver.Tx) error { return f(ctx, countingTx{tx, l}) })
}

func (t countingTx) Read(ctx context.Context, c *driver.Cursor, req driver.ReadRequest) (driver.Page, error) {
	page, err := t.Tx.Read(ctx, c, req)
	t.log.scouted += len(page.Urgent)
	return page, err
}

func (t countingTx) Save(ctx context.Context, c *driver.Cursor, changes driver.Changes) error {
	t.log.rows += len(changes.Rows)
	return t.Tx.Save(ctx, c, changes)
}

func TestABacklogOfOnePriorityKeepsItsOrderAndNeedsFewRows(t *testing.T) {
	const messages = 500
	for _, c := range []struct {
		name string
		// Every 70th message has the priority other, and the rest have 2.
		other, mostRows int
	}{{"alone", 2, 40}, {"with higher ones", 3, 60}, {"with lower ones", 1, 2 * messages}, {"with usual ones", 0, 2 * messages}} {
		t.Run(c.name, func(t *testing.T) {
			memory, all := memstore.New(memstore.Config{}), make([]outbox.Message, messages)
			for i := range all {
				if all[i] = (outbox.Message{ID: strconv.Itoa(i), Topic: "t", Payload: []byte("1"), Priority: 2}); i%70 == 69 {
					all[i].Priority = c.other
				}
			}
			require.NoError(t, memory.Enqueue(t.Context(), all...))
			slices.SortStableFunc(all, func(a, b outbox.Message) int { return cmp.Compare(b.Priority, a.Priority) })

			log := &countingLog{Log: memory.Log()}
			store := driver.New(log)
			for len(all) > 0 {
				claim, err := store.Claim(t.Context(), outbox.ClaimRequest{Topic: "t", Limit: 10, TTL: time.Hour, MaxAttempts: 1})
				require.NoError(t, err)
				require.NotEmpty(t, claim.Lease.Entries)
				for _, e := range claim.Lease.Entries {
					require.Equal(t, all[0].ID, e.ID)
					all = all[1:]
				}
				require.NoError(t, store.Finish(t.Context(), claim.Lease, slices.Repeat(outcomes[:1], len(claim.Lease.Entries))))
			}
			require.LessOrEqual(t, log.rows, c.mostRows)
			require.LessOrEqual(t, log.scouted, 2*messages)
		})
	}
}
