package pgstore_test

import (
	"crypto/rand"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

// A load is one way to use an outbox.
type load struct {
	keys            int
	ordered, perKey bool
	// troubled delays every tenth message, fails every tenth once, and gives every tenth a priority.
	troubled bool
	// cancels also stores as many reminders, and cancels them once a claim has set them aside.
	cancels bool
	// longWriter also keeps a transaction open that has enqueued.
	longWriter bool
}

// round enqueues n messages, and claims until it has acked them all. The store's clock then goes on by a minute or more.
func (l load) round(d database, n int) {
	var messages []outbox.Message
	var reminders []string
	for i := range n {
		m := message("")
		if l.keys > 0 {
			m.Key = strconv.Itoa(i % l.keys)
		}
		switch {
		case l.troubled && i%10 == 0:
			m.Type = "fails once"
		case l.troubled && i%10 == 1:
			m.AvailableAt = time.Now().Add(*d.skew + time.Minute)
		case l.troubled && i%10 == 2:
			m.Priority = 5
		case l.cancels:
			reminder := keyed(rand.Text(), m.Key)
			reminder.AvailableAt = time.Now().Add(*d.skew + time.Hour)
			messages, reminders = append(messages, reminder), append(reminders, reminder.ID)
		}
		messages = append(messages, m)
	}
	d.enqueue(messages...)
	req := outbox.ClaimRequest{Topic: "t", Limit: 100, TTL: time.Hour, MaxAttempts: 3, Ordered: l.ordered, PerKey: l.perKey}
	for acked := 0; acked < n; {
		claim, err := d.store.Claim(d.t.Context(), req)
		require.NoError(d.t, err)
		if len(claim.Lease.Entries) == 0 {
			require.Positive(d.t, claim.NextDue, "%d of %d were delivered", acked, n)
			*d.skew += time.Minute
			d.store.SetSkew(*d.skew)
			continue
		}
		outcomes := make([]outbox.Outcome, len(claim.Lease.Entries))
		for i, e := range claim.Lease.Entries {
			if outcomes[i] = ack; e.Type != "" && e.Attempts == 0 {
				outcomes[i] = outbox.Outcome{Status: outbox.StatusPending, Spent: true, Delay: time.Minute, Error: "failed"}
			} else {
				acked++
			}
		}
		require.NoError(d.t, d.store.Finish(d.t.Context(), claim.Lease, outcomes))
	}
	cancelled, err := d.store.Edit(d.t.Context(), "t", outbox.ActionCancel, reminders...)
	require.NoError(d.t, err)
	require.Len(d.t, reminders, cancelled)
}

func TestPagesForEachMessageStayFlatBehindASnapshot(t *testing.T) {
	t.Parallel()
	const size, rounds, trickled = 1000, 10, 10
	for name, l := range map[string]load{
		"the fast path":    {keys: 500, ordered: true, longWriter: true},
		"retries":          {troubled: true},
		"ordered retries":  {keys: 100, ordered: true, troubled: true},
		"hot keys in turn": {keys: 5, perKey: true},
		"cancels":          {keys: 5, cancels: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := openCounted(t, testenv.PostgresDatabase(t, ""))
			if d.holdSnapshot(); l.longWriter {
				d.begin(insertion("late", ""))
			}
			batched := func() { l.round(d, size) }
			singly := func() {
				for range trickled {
					l.round(d, 1)
				}
			}
			batched() // By now each index has more than one page.
			first := d.pages(batched, singly)
			for range rounds - 3 {
				batched()
			}
			last := d.pages(batched, singly)
			t.Log(first, last)
			require.Positive(t, first[0])
			require.LessOrEqual(t, last[0], first[0]*3/2, "in batches")
			require.LessOrEqual(t, last[1], first[1]*3/2, "singly")
		})
	}
}

// Each claim of a trickle leaves a dead cursor, and here also a dead row, key, lease and note of a deletion.
func TestALongTrickleStaysFlatBehindASnapshot(t *testing.T) {
	t.Parallel()
	d := openCounted(t, testenv.PostgresDatabase(t, ""))
	d.holdSnapshot()
	trickle := func(n int) func() {
		return func() {
			for i := range n {
				d.enqueue(keyed("", "k"))
				d.finish(d.claim(ordered()), outbox.Outcome{Status: outbox.StatusPending})
				d.finish(d.claim(ordered()), ack)
				if i%2 == 0 {
					_, err := d.pool.Exec(t.Context(), "DELETE FROM outbox_messages WHERE topic = 't' AND seq = (SELECT lastval())")
					require.NoError(t, err)
				}
			}
		}
	}
	trickle(150)()
	counts := d.pages(trickle(20), trickle(450), trickle(20))
	t.Log(counts)
	require.LessOrEqual(t, counts[2], counts[0]*3/2, "the slack is for indexes that gain a level")
}
