package outboxtest_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
)

// recorder keeps the failures of a test that is meant to fail.
type recorder struct {
	testing.TB
	failures []string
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
