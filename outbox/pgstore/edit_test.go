package pgstore_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

// withTurn returns a database in which the message "a" has come back, and so has a turn.
func withTurn(t *testing.T) database {
	t.Helper()
	d := open(t, testenv.PostgresURL(t))
	d.enqueue(message("a"))
	d.finish(d.claim(ordered()), outbox.Outcome{Status: outbox.StatusPending})
	return d
}

func TestATurnDoesNotPassToANewMessageWithTheSameID(t *testing.T) {
	t.Parallel()
	urgent, elsewhere := message("a"), message("a")
	urgent.Priority, elsewhere.Topic = 1, "other"
	for name, c := range map[string]struct {
		enqueue []outbox.Message
		want    []string
	}{
		"at a higher priority": {[]outbox.Message{urgent}, []string{"a"}},
		"in another topic":     {[]outbox.Message{elsewhere}, nil},
		"with a key":           {[]outbox.Message{keyed("first", "k"), keyed("a", "k")}, []string{"first", "a"}},
	} {
		t.Run(name, func(t *testing.T) {
			d := withTurn(t)
			cancelled, err := d.store.Edit(t.Context(), "t", outbox.ActionCancel, "a")
			require.NoError(t, err)
			require.Equal(t, 1, cancelled)
			d.enqueue(c.enqueue...)
			require.Equal(t, c.want, d.drain(ordered()))
		})
	}
}

func TestATurnDoesNotFollowAMessageThatWasMovedByHand(t *testing.T) {
	t.Parallel()
	for edit, want := range map[string][]string{
		"priority = 1":                        {"a"},
		"topic = 'other'":                     nil,
		"partition_key = 'k', gate = 'keyed'": {"a"},
	} {
		t.Run(edit, func(t *testing.T) {
			d := withTurn(t)
			d.exec("UPDATE outbox_messages SET " + edit)
			require.Equal(t, want, d.drain(ordered()))
		})
	}
}

// Someone deletes a key's messages in psql, and has yet to decide whether to commit.
func TestAnOpenEditOfOneKeyHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(database){
		"pending": func(database) {},
		"blocked": func(d database) { d.exec("UPDATE outbox_messages SET gate = 'blocked' WHERE id = 'a1'") },
		"in an expired lease": func(d database) {
			d.claim(ordered())
			d.advance(2 * time.Hour)
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := open(t, testenv.PostgresURL(t))
			d.enqueue(keyed("a1", "a"), keyed("a2", "a"))
			prepare(d)
			tx, err := d.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			_, err = tx.ExecContext(t.Context(), "DELETE FROM outbox_messages WHERE id = 'a1'")
			require.NoError(t, err)

			for _, id := range []string{"b1", "b2"} {
				d.enqueue(keyed(id, "b"))
				ctx, cancel := context.WithTimeout(t.Context(), patience/3)
				claim, err := d.store.Claim(ctx, ordered())
				cancel()
				require.NoError(t, err)
				require.Equal(t, []string{id}, ids(claim.Lease.Entries))
				d.finish(claim.Lease, ack)
				d.exec("UPDATE outbox_keys SET paused_until = clock_timestamp() WHERE paused_until IS NOT NULL")
			}

			require.NoError(t, tx.Rollback())
			require.Equal(t, []string{"a1", "a2"}, d.drain(ordered()))
		})
	}
}

// A key's floors are numbers from the sequence, which this starts again.
func TestATruncateLeavesNothingOfAKeyBehind(t *testing.T) {
	t.Parallel()
	d, delayed := open(t, testenv.PostgresURL(t)), keyed("delayed", "other")
	d.moveOn(ordered())
	d.enqueue(keyed("in hand", "k"))
	d.claim(ordered())
	d.exec("TRUNCATE outbox_messages RESTART IDENTITY")

	delayed.AvailableAt = time.Now().Add(time.Hour)
	d.enqueue(delayed, keyed("behind it", "other"), keyed("free", "k"))
	require.Equal(t, []string{"free"}, d.drain(ordered()))
}
