package outboxotel_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/event"
	"github.com/patrolsync/patrolsync/outbox/forward"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxotel"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/outbox/publish"
)

type rig struct {
	outboxotel.Tracer
	t     *testing.T
	store *memstore.Store
	spans *tracetest.SpanRecorder
}

func newRig(t *testing.T) rig {
	now := time.Now()
	r := rig{t: t, store: memstore.New(memstore.Config{Now: func() time.Time { return now }}), spans: tracetest.NewSpanRecorder()}
	r.Provider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	r.store.Use(r.Enqueue)
	return r
}

func (r rig) drain(handler outbox.Handler) {
	outboxtest.Drain(r.t, r.store, outbox.Config{Topic: "orders", Handler: handler, Middleware: []outbox.Middleware{r.Handle}})
}

func attributesOf(span sdktrace.ReadOnlySpan) string {
	set := attribute.NewSet(span.Attributes()...)
	return set.Encoded(attribute.DefaultEncoder())
}

func TestEachMessageContinuesItsOwnTrace(t *testing.T) {
	placed := event.Declare[int](event.NewCatalog("orders").Aggregate("order"), "placed", 1)
	// Each returns a handler that ends in a call of reached for every message.
	for name, route := range map[string]func(r rig, reached func(context.Context) error) outbox.Handler{
		"router": func(_ rig, reached func(context.Context) error) outbox.Handler {
			var router event.Router
			event.On(&router, placed, func(ctx context.Context, _ event.Envelope[int]) error { return reached(ctx) })
			return &router
		},
		"broker": func(r rig, reached func(context.Context) error) outbox.Handler {
			publisher, err := publish.New(publish.BrokerFunc(func(_ context.Context, batch publish.Batch) error {
				for _, m := range batch.Messages {
					assert.NoError(r.t, r.Consume(context.Background(), "kafka", batch.Destination, m.Attributes, reached)) //nolint:contextcheck // As in another process.
				}
				return nil
			}), publish.Config{Destination: "shop"})
			require.NoError(r.t, err)
			return publisher
		},
		"forwarder": func(r rig, reached func(context.Context) error) outbox.Handler {
			receiver, err := forward.NewReceiver(forward.ReceiverConfig{AllowAnyone: true, Idempotent: true, Apply: func(ctx context.Context, e forward.Event) error {
				return r.Consume(ctx, "outbox", "cloud", e.Headers, reached)
			}})
			require.NoError(r.t, err)
			cloud := httptest.NewServer(receiver)
			r.t.Cleanup(cloud.Close)
			sender, err := forward.NewSender(forward.Config{URL: cloud.URL})
			require.NoError(r.t, err)
			return sender
		},
	} {
		for _, n := range []int{1, 3} {
			t.Run(fmt.Sprint(name, n), func(t *testing.T) {
				r := newRig(t)
				var producers, parents []trace.SpanID
				for i := range n {
					require.NoError(t, placed.Enqueue(t.Context(), r.store, fmt.Sprint(i), i))
					producers = append(producers, r.spans.Ended()[i].SpanContext().SpanID())
				}
				r.drain(route(r, func(ctx context.Context) error {
					parents = append(parents, trace.SpanFromContext(ctx).(sdktrace.ReadOnlySpan).Parent().SpanID())
					return nil
				}))
				require.Equal(t, producers, parents)
				require.Len(t, r.spans.Ended()[len(r.spans.Ended())-1].Links(), n, "the batch links to every producer")
			})
		}
	}
}

func TestSpansFollowTheConventions(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.store.Enqueue(t.Context(), outbox.Message{ID: "e1", Topic: "orders", Type: "paid", Payload: []byte("1")}))
	r.drain(outbox.Each(func(context.Context, outbox.Delivery) error { return nil }))
	var got []string
	for _, span := range r.spans.Ended() {
		got = append(got, fmt.Sprint(span.SpanKind(), " ", span.Name(), ": ", strings.ReplaceAll(attributesOf(span), "messaging.", "")))
	}
	require.Equal(t, []string{
		"producer enqueue orders: destination.name=orders,message.id=e1,operation.name=enqueue,operation.type=send,outbox.message.type=paid,system=outbox",
		"consumer process orders: destination.name=orders,message.id=e1,operation.name=process,operation.type=process," +
			"outbox.message.attempt=1,outbox.message.type=paid,system=outbox",
	}, got)
}

func TestADeferralIsNotAFailure(t *testing.T) {
	for want, err := range map[codes.Code]error{codes.Error: assert.AnError, codes.Unset: outbox.Defer(time.Hour, assert.AnError)} {
		r := newRig(t)
		m := outbox.Message{Topic: "orders", Payload: []byte("1")}
		require.NoError(t, r.store.Enqueue(t.Context(), m, m))
		r.drain(outbox.Each(func(context.Context, outbox.Delivery) error { return err }))
		require.Len(t, r.spans.Ended(), 4)
		for _, span := range r.spans.Ended()[1:] {
			require.Equal(t, want, span.Status().Code)
			require.Equal(t, want == codes.Error, strings.Contains(attributesOf(span), "error.type="))
		}
	}
}

func TestTheCallersHeadersAreKept(t *testing.T) {
	const own = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	r, plain := newRig(t), map[string]string{"a": "b"}
	for _, headers := range []map[string]string{plain, {"traceparent": own}, {"a": strings.Repeat("x", outbox.MaxHeadersSize-1)}} {
		require.NoError(t, r.store.Enqueue(t.Context(), outbox.Message{Topic: "orders", Payload: []byte("1"), Headers: headers}))
	}
	require.Len(t, plain, 1, "the caller's map is not written to")
	stored := outboxtest.Enqueued(t, r.store, "orders")
	require.Len(t, stored[0].Headers, 2)
	require.Equal(t, own, stored[1].Headers["traceparent"])
	require.Len(t, stored[2].Headers, 1, "tracing must not make a message too large")
}

func TestSpansNameTheirSubscription(t *testing.T) {
	r := newRig(t)
	m := outbox.Message{Topic: "orders", Payload: []byte("1")}
	require.NoError(t, r.store.Enqueue(t.Context(), m, m))
	outboxtest.Drain(t, r.store, outbox.Config{
		Topic: "orders", Subscription: "mail", Middleware: []outbox.Middleware{r.Handle},
		Handler: outbox.Each(func(context.Context, outbox.Delivery) error { return nil }),
	})
	consumers := r.spans.Ended()[1:]
	require.GreaterOrEqual(t, len(consumers), 2)
	for _, span := range consumers {
		require.Contains(t, attributesOf(span), "messaging.destination.subscription.name=mail")
	}
}

func TestErrorTypeIsTheErrorsCode(t *testing.T) {
	for want, handle := range map[string]func(context.Context) error{
		"http_503": func(context.Context) error { return outbox.Permanent(outbox.WithCode("http_503", assert.AnError)) },
		"_OTHER":   func(context.Context) error { return assert.AnError },
		"panic":    func(context.Context) error { panic("oh") },
		"timeout":  func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		for _, handler := range []outbox.Handler{
			outbox.Each(func(ctx context.Context, _ outbox.Delivery) error { return handle(ctx) }),
			outbox.HandlerFunc(func(ctx context.Context, _ []outbox.Delivery) error { return handle(ctx) }),
		} {
			synctest.Test(t, func(t *testing.T) {
				r, m := newRig(t), outbox.Message{Topic: "orders", Payload: []byte("1")}
				require.NoError(t, r.store.Enqueue(t.Context(), m, m))
				worker, err := outbox.NewWorker(r.store, outbox.Config{
					Topic: "orders", Handler: handler, Middleware: []outbox.Middleware{r.Handle},
					HandlerTimeout: time.Minute, MaxAttempts: 1, Logger: slog.New(slog.DiscardHandler),
				})
				require.NoError(t, err)
				require.NoError(t, worker.Drain(t.Context()))
				require.Greater(t, len(r.spans.Ended()), 1)
				for _, span := range r.spans.Ended()[1:] {
					require.Contains(t, attributesOf(span), "error.type="+want)
				}
			})
		}
	}
}
