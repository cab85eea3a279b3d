package outboxtest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
)

// recorder keeps the failures of a test that is meant to fail.
type recorder struct {
	testing.TB
	failures, lines []string
}

func (r *recorder) Logf(format string, args ...any) {
	r.lines = append(r.lines, fmt.Sprintf(format, args...))
}

func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func TestDrainFailsItsTestOnAPanic(t *testing.T) {
	for _, handler := range []outbox.Handler{
		outbox.HandlerFunc(func(context.Context, []outbox.Delivery) error { panic("oh") }),
		outbox.Each(func(context.Context, outbox.Delivery) error { panic("oh") }),
	} {
		store, test, batches := memstore.New(memstore.Config{}), &recorder{TB: t}, 0
		require.NoError(t, store.Enqueue(t.Context(), outbox.Message{ID: "a", Topic: "t", Payload: []byte(`1`)}))
		outboxtest.Drain(test, store, outbox.Config{Topic: "t", Handler: handler, AfterBatch: func(context.Context, outbox.Report) { batches++ }})
		require.Equal(t, []string{"message a: the handler panicked: oh"}, test.failures)
		require.Equal(t, 1, batches)
	}
}

func TestDrainSaysWhatIsLeft(t *testing.T) {
	store, test := memstore.New(memstore.Config{}), &recorder{TB: t}
	for _, id := range []string{"works", "fails once", "fails"} {
		require.NoError(t, store.Enqueue(t.Context(), outbox.Message{ID: id, Topic: "t", Payload: []byte(`1`)}))
	}
	left := outboxtest.Drain(test, store, outbox.Config{
		Topic: "t", Backoff: func(attempt int) time.Duration { return time.Duration(attempt-1) * time.Hour },
		Handler: outbox.Each(func(_ context.Context, d outbox.Delivery) error {
			if d.ID == "fails" || d.ID == "fails once" && d.Attempt == 1 {
				return errors.New("it is down")
			}
			return nil
		}),
	})
	require.Equal(t, map[string]outbox.Outcome{"fails": {Status: outbox.StatusPending, Spent: true, Delay: time.Hour, Error: "it is down"}}, left)
	require.Equal(t, []string{"message fails is left pending: it is down"}, test.lines)
}
