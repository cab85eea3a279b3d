package outbox_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func TestEachSubscriptionGetsEveryMessage(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.run(outbox.Config{}, returns(nil))
		r.run(outbox.Config{Subscription: "audit"}, returns(outbox.Permanent(errors.New("no"))))
		r.run(outbox.Config{Subscription: "audit"}, returns(outbox.Permanent(errors.New("no"))))
		r.add("1")
		r.after(time.Minute, "0s 1", "0s 1")
		r.state("1", outbox.StatusAcked, 0)
		stats, err := r.Subscription("audit").Stats(t.Context(), "t")
		require.NoError(t, err)
		require.Equal(t, 1, stats.Dead)
	})
}

func TestSinceAndTypes(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		add := func(id, kind string) {
			require.NoError(t, r.Enqueue(t.Context(), outbox.Message{ID: id, Topic: "t", Type: kind, Payload: []byte(`1`)}))
		}
		add("early", "paid")
		time.Sleep(time.Second)
		add("other", "viewed")
		add("wanted", "paid")
		r.run(outbox.Config{Since: time.Now(), Types: []string{"paid"}}, returns(nil))
		r.after(0, "1s wanted")
		require.ErrorContains(t, r.worker(outbox.Config{Types: []string{"viewed"}}, returns(nil)).Drain(t.Context()), "paid")
	})
}

func TestTheLongestRetentionHoldsFromTheStart(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.before("Claim", func(context.Context) error { // So each worker's first cleanup comes before its subscription exists.
			time.Sleep(time.Millisecond)
			return nil
		})
		r.run(outbox.Config{Retention: outbox.Retention{Acked: time.Minute}}, returns(nil))
		r.run(outbox.Config{Subscription: "audit", Retention: outbox.Retention{Acked: 2 * time.Hour}}, returns(nil))
		r.add("1")
		time.Sleep(time.Hour)
		r.state("1", outbox.StatusAcked, 0)
		time.Sleep(2 * time.Hour)
		r.state("1", "", 0)
	})
}

func TestARunningWorkerDoesNotBringBackARemovedSubscription(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("1")
		r.run(outbox.Config{Subscription: "old", PollInterval: time.Second, Retention: outbox.Retention{Acked: time.Hour}}, returns(nil))
		require.NoError(t, r.Unsubscribe(t.Context(), "t", "old"))
		r.add("2")
		r.after(time.Hour, "0s 1")
		left, err := r.Subscriptions(t.Context(), "t")
		require.NoError(t, err)
		require.Empty(t, left)
	})
}

func TestAWorkerWithNoRetentionKeepsMessagesForAll(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.run(outbox.Config{Retention: outbox.Retention{Acked: time.Minute}}, returns(nil))
		r.run(outbox.Config{Subscription: "audit"}, returns(nil))
		r.add("1")
		time.Sleep(time.Hour)
		r.state("1", outbox.StatusAcked, 0)
		require.NoError(t, r.Unsubscribe(t.Context(), "t", "audit"))
		time.Sleep(time.Minute)
		r.state("1", "", 0)
	})
}
