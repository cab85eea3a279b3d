package event_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/event"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

func TestEnvelope(t *testing.T) {
	at := time.Date(2026, 3, 1, 13, 0, 0, 0, time.FixedZone("", 3600))
	m, err := orderCreated.Message("42", Order{Cents: 5}, event.WithID("e1"), event.WithTime(at), event.WithActor("7", "buyer"),
		event.WithTenant("acme"), event.WithHeaders(map[string]string{"traceparent": "00-1"}))
	require.NoError(t, err)
	require.Equal(t, outbox.Message{
		ID: "e1", Topic: "publish", Key: "vendor_order/42", Type: "order_created", Tenant: "acme", OccurredAt: at.UTC(),
		Headers: map[string]string{"traceparent": "00-1"},
		Payload: []byte(`{"version":1,"eventId":"e1","occurredAt":"2026-03-01T12:00:00Z","actor":{"id":"7","role":"buyer"},"data":{"cents":5}}`),
	}, m)

	m, err = orderCreated.Message("42", Order{Cents: 5})
	require.NoError(t, err)
	require.NotContains(t, string(m.Payload), "actor")
	e, err := orderCreated.Decode(m.Payload)
	require.NoError(t, err)
	require.Equal(t, event.Envelope[Order]{Version: 1, EventID: m.ID, OccurredAt: m.OccurredAt, Data: Order{Cents: 5}}, e)

	_, err = orderCreatedV2.Decode(m.Payload)
	require.ErrorIs(t, err, event.ErrUndeclared)
	for _, payload := range []string{``, `[]`, `{}`, `{"version":1}`, `{"version":1,"eventId":"e","data":"text"}`} {
		_, err = orderCreated.Decode([]byte(payload))
		require.ErrorIs(t, err, event.ErrMalformed, payload)
	}
}

func TestBadEventsAreRefused(t *testing.T) {
	ctx, store := t.Context(), memstore.New(memstore.Config{})
	require.ErrorContains(t, orderCreated.Enqueue(ctx, store, "", Order{}), "aggregate id")
	require.ErrorContains(t, orderCreated.Enqueue(ctx, store, "1", Order{Note: strings.Repeat("x", 1<<20)}), "over the limit of 1 MiB")
	require.ErrorIs(t, event.Type[Order]{}.Enqueue(ctx, store, "1", Order{}), event.ErrUndeclared)
	require.Empty(t, outboxtest.Enqueued(t, store, "publish"))

	require.Panics(t, func() { event.Declare[Order](orders, "order_created", 1) })
	require.Panics(t, func() { event.Declare[Order](orders, "it's", 1) })
	require.Panics(t, func() { event.Declare[Order](orders, "order_paid", 0) })
	require.Panics(t, func() { catalog.Aggregate("a/b") })
}

func TestGoAndPostgresRefuseTheSameEvents(t *testing.T) {
	ctx, db := t.Context(), testenv.Open(t, testenv.PostgresURL(t))
	require.NoError(t, sqlstore.Migrate(ctx, db))
	store, err := sqlstore.New(ctx, db)
	require.NoError(t, err)
	require.NoError(t, store.Enqueue(ctx, outbox.Message{Topic: "publish", Type: "retired", Payload: []byte(`{}`)}))
	for _, script := range []string{event.NewCatalog("publish").PostgresConstraint(), catalog.PostgresConstraint()} {
		_, err = db.ExecContext(ctx, script)
		require.NoError(t, err)
	}

	guarded := catalog.Guard(memstore.New(memstore.Config{}))
	for _, c := range []struct {
		topic, key, kind, payload string
		ok                        bool
	}{
		{"publish", "vendor_order/1", "order_created", `{"version": 2}`, true},
		{"publish", "vendor_order/a/b", "order_expired", `{"data": "\u0000 \\u0000", "version": 1}`, true},
		{"other", "", "anything", `1`, true},
		{"publish", "vendor_order/1", "order_creatd", `{"version": 1}`, false},
		{"publish", "vendor_order/1", "order_created", `{"version": 3}`, false},
		{"publish", "vendor_order/1", "order_created", `{"version": "1"}`, false},
		{"publish", "vendor_order/1", "order_created", `[]`, false},
		{"publish", "vendor_order/1", "", `{"version": 1}`, false},
		{"publish", "store/1", "order_created", `{"version": 1}`, false},
		{"publish", "vendor_order/", "order_created", `{"version": 1}`, false},
		{"publish", "", "order_created", `{"version": 1}`, false},
	} {
		goErr := guarded.Enqueue(ctx, outbox.Message{Topic: c.topic, Key: c.key, Type: c.kind, Payload: []byte(c.payload)})
		_, sqlErr := db.ExecContext(ctx, `INSERT INTO outbox_messages (topic, partition_key, event_type, payload)
			VALUES ($1, nullif($2, ''), nullif($3, ''), $4)`, c.topic, c.key, c.kind, c.payload)
		if c.ok {
			require.NoError(t, errors.Join(goErr, sqlErr), c)
		} else {
			require.ErrorIs(t, goErr, outbox.ErrInvalidMessage, c)
			require.ErrorContains(t, sqlErr, "undeclared event type", c)
		}
	}

	delivered := 0
	outboxtest.Drain(t, store, outbox.Config{Topic: "publish", Handler: outbox.HandlerFunc(func(_ context.Context, batch []outbox.Delivery) error {
		delivered += len(batch)
		return nil
	})})
	require.Equal(t, 3, delivered, "an event from before the constraint is delivered too")
}

func TestListing(t *testing.T) {
	ctx, store := t.Context(), memstore.New(memstore.Config{})
	require.NoError(t, errors.Join(
		orderCreated.Enqueue(ctx, store, "1", Order{}, event.WithID("a")),
		orderCreatedV2.Enqueue(ctx, store, "2", OrderV2{}, event.WithID("b")),
		orderExpired.Enqueue(ctx, store, "1", struct{}{}, event.WithID("c"))))
	ids := func(page outbox.Page, err error) (ids string) {
		require.NoError(t, err)
		for _, e := range page.Entries {
			ids += e.ID
		}
		return ids
	}
	require.Equal(t, "ab", ids(orderCreated.List(ctx, store, outbox.Query{})))
	require.Equal(t, "ac", ids(orders.List(ctx, store, "1", outbox.Query{})))
}

func TestRouter(t *testing.T) {
	ctx, store := t.Context(), memstore.New(memstore.Config{})
	require.NoError(t, errors.Join(
		orderCreatedV2.Enqueue(ctx, store, "1", OrderV2{Amount: "1.50"}),
		orderExpired.Enqueue(ctx, store, "2", struct{}{}),
		orderCreated.Enqueue(ctx, store, "2", Order{Cents: 2}),
		orderCreated.Enqueue(ctx, store, "3", Order{Cents: 3}),
		store.Enqueue(ctx, outbox.Message{Topic: "publish", Type: "order_created", Payload: []byte(`{}`)})))

	var (
		router event.Router
		seen   []any
	)
	event.On(&router, orderCreated, func(_ context.Context, e event.Envelope[Order]) error { seen = append(seen, e.Data); return nil })
	event.On(&router, orderCreatedV2, func(_ context.Context, e event.Envelope[OrderV2]) error { seen = append(seen, e.Data); return nil })
	require.Panics(t, func() { event.On(&router, orderCreated, nil) })
	outboxtest.Drain(t, store, outbox.Config{Topic: "publish", Handler: &router, Ordered: true, Backoff: func(int) time.Duration { return time.Hour }})

	require.Equal(t, []any{OrderV2{Amount: "1.50"}, Order{Cents: 3}}, seen, "order 2 waits behind its failed event")
	entries := outboxtest.Enqueued(t, store, "publish")
	require.Contains(t, entries[1].LastError, `no function handles "order_expired" version 1`)
	require.Equal(t, outbox.StatusPending, entries[1].Status)
	require.Equal(t, outbox.StatusDead, entries[4].Status)
}

func TestOneEventToSeveralTopics(t *testing.T) {
	ctx, store := t.Context(), memstore.New(memstore.Config{})
	created := orderCreated.To("billing", "mail")
	options := []event.Option{event.WithID("e1"), event.WithTenant("acme"), event.WithHeaders(map[string]string{"h": "1"})}
	require.NoError(t, created.Enqueue(ctx, store, "42", Order{Cents: 5}, options...))
	require.ErrorIs(t, created.Enqueue(ctx, store, "42", Order{Cents: 5}, options...), outbox.ErrDuplicate)

	var (
		router event.Router
		seen   [][]any
	)
	event.On(&router, orderCreated, func(ctx context.Context, e event.Envelope[Order]) error {
		d, _ := outbox.DeliveryFrom(ctx)
		seen = append(seen, []any{e.EventID, d.EventID(), d.Topic, d.Key, d.Tenant, d.Headers["h"], d.Attempt})
		if d.Topic == "mail" && d.Attempt == 1 {
			return errors.New("the mail server is down")
		}
		return nil
	})
	for _, topic := range []string{"publish", "billing", "mail"} {
		outboxtest.Drain(t, store, outbox.Config{Topic: topic, Handler: &router, Backoff: func(int) time.Duration { return 0 }})
	}
	require.Equal(t, [][]any{
		{"e1", "e1", "billing", "vendor_order/42", "acme", "1", 1},
		{"e1", "e1", "mail", "vendor_order/42", "acme", "1", 1},
		{"e1", "e1", "mail", "vendor_order/42", "acme", "1", 2},
	}, seen)

	require.Panics(t, func() { orderCreated.To() })
	require.Panics(t, func() { orderCreated.To("mail", "mail") })
}

// A handler that wraps a router, as in a transaction, may take any error for a failure of the batch.
func TestOnlyARouterThatIsTheHandlerItselfGivesSlowBatchesBack(t *testing.T) {
	var router event.Router
	event.On(&router, orderCreated, func(context.Context, event.Envelope[Order]) error {
		time.Sleep(time.Second)
		return nil
	})
	wrapped := outbox.HandlerFunc(func(ctx context.Context, batch []outbox.Delivery) error {
		if err := router.Handle(ctx, batch); err != nil {
			return errors.New("rolled back")
		}
		return nil
	})
	for want, handler := range map[int]outbox.Handler{3: &router, 1: wrapped} {
		synctest.Test(t, func(t *testing.T) {
			store, batches := memstore.New(memstore.Config{}), 0
			for range 3 {
				require.NoError(t, orderCreated.Enqueue(t.Context(), store, "1", Order{}))
			}
			outboxtest.Drain(t, store, outbox.Config{
				Topic: "publish", Handler: handler, MaxAttempts: 1, AfterBatch: func(context.Context, outbox.Report) { batches++ },
			})
			require.Equal(t, want, batches)
			for _, e := range outboxtest.Enqueued(t, store, "publish") {
				require.Equal(t, outbox.StatusAcked, e.Status)
			}
		})
	}
}
