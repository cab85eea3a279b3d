package outboxotel_test

import (
	"context"
	"fmt"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxotel"
)

func Example() {
	provider, store := sdktrace.NewTracerProvider(), memstore.New(memstore.Config{})
	tracer := outboxotel.Tracer{Provider: provider}
	store.Use(tracer.Enqueue)

	ctx, request := provider.Tracer("shop").Start(context.Background(), "POST /orders")
	check(store.Enqueue(ctx, outbox.Message{Topic: "orders", Payload: []byte(`{}`)}))
	request.End()

	worker, err := outbox.NewWorker(store, outbox.Config{
		Topic:      "orders",
		Middleware: []outbox.Middleware{tracer.Handle},
		Handler: outbox.Each(func(ctx context.Context, _ outbox.Delivery) error {
			fmt.Println("in the request's trace:", trace.SpanContextFromContext(ctx).TraceID() == request.SpanContext().TraceID())
			return nil
		}),
	})
	check(err)
	check(worker.Drain(context.Background()))
	// Output: in the request's trace: true
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
