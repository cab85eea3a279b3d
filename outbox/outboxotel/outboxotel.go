// Package outboxotel carries an OpenTelemetry trace from the code that enqueues a
// message to the code that handles it, by the conventions for messaging.
//
// The trace context is stored in the message's headers. The publisher passes those
// on as attributes, and the forwarder as an event's headers, so a consumer in any
// language can continue the trace. In Go, [Tracer.Consume] does so.
package outboxotel

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/onbehalf"
)

const (
	scope  = "github.com/patrolsync/patrolsync/outbox/outboxotel"
	system = "outbox"
)

// The attributes for which the conventions have no name.
const (
	typeKey     = attribute.Key("messaging.outbox.message.type")
	attemptKey  = attribute.Key("messaging.outbox.message.attempt")
	deferredKey = attribute.Key("messaging.outbox.deferred")
)

// Tracer makes the spans. Its zero value uses OpenTelemetry's global settings.
type Tracer struct {
	// Provider is the source of spans. The default is the global one.
	Provider trace.TracerProvider
	// Propagator writes and reads the headers. The default is the global one, or
	// W3C Trace Context if the program has set none.
	Propagator propagation.TextMapPropagator
}

// Enqueue is an [outbox.EnqueueMiddleware], for a store's Use method. It makes a
// producer span, "enqueue <topic>", and stores its context in each message that
// does not have one already.
func (t Tracer) Enqueue(next outbox.Enqueuer) outbox.Enqueuer {
	return outbox.EnqueuerFunc(func(ctx context.Context, messages ...outbox.Message) error {
		if len(messages) == 0 {
			return next.Enqueue(ctx)
		}
		topic, attributes := messages[0].Topic, describe(messages[0])
		if len(messages) > 1 {
			attributes = []attribute.KeyValue{semconv.MessagingBatchMessageCount(len(messages))}
		}
		if slices.ContainsFunc(messages, func(m outbox.Message) bool { return m.Topic != topic }) {
			topic = ""
		}
		ctx, span := t.start(ctx, system, "enqueue", topic, trace.WithSpanKind(trace.SpanKindProducer),
			trace.WithAttributes(append(attributes, semconv.MessagingOperationTypeSend)...))
		defer span.End()

		carrier := propagation.MapCarrier{}
		t.propagator().Inject(ctx, carrier)
		messages = slices.Clone(messages)
		for i, m := range messages {
			if own := t.origin(m.Headers); own.SpanContext.IsValid() {
				span.AddLink(own)
			} else {
				messages[i].Headers = withHeaders(m.Headers, carrier)
			}
		}
		err := next.Enqueue(ctx, messages...)
		if !errors.Is(err, outbox.ErrDuplicate) {
			record(ctx, span, err)
		}
		return err
	})
}

// withHeaders returns headers with more added, unless that would make the message invalid.
func withHeaders(headers, more map[string]string) map[string]string {
	all, size := maps.Clone(more), 0
	maps.Copy(all, headers)
	for name, value := range all {
		size += len(name) + len(value)
	}
	if len(more) == 0 || size > outbox.MaxHeadersSize {
		return headers
	}
	return all
}

// Handle is an [outbox.Middleware]. It makes a consumer span, "process <topic>",
// for each batch, with a link to the producer of each message.
//
// Where a message is handled by itself, its span is also a child of its producer's,
// so that one trace shows both. That holds for a batch of one, and for each message
// in a handler built on [outbox.Each], such as an event.Router.
//
// Spans have messaging.system set to "outbox", and those of a named subscription have
// messaging.destination.subscription.name. A failure sets the span's status, and error.type
// to the [outbox.ErrorCode] or "_OTHER". A deferral sets only messaging.outbox.deferred.
func (t Tracer) Handle(next outbox.Handler) outbox.Handler {
	traceEach := outbox.AroundEach(func(next outbox.MessageFunc) outbox.MessageFunc {
		return func(ctx context.Context, d outbox.Delivery) error {
			return t.processOne(ctx, d, func(ctx context.Context) error { return next(ctx, d) })
		}
	})(next)
	return traced{HandlerFunc: func(ctx context.Context, batch []outbox.Delivery) error {
		if len(batch) == 1 {
			return t.processOne(ctx, batch[0], func(ctx context.Context) error { return next.Handle(ctx, batch) })
		}
		var (
			topic, subscription string
			links               []trace.Link
		)
		for _, d := range batch {
			if link := t.origin(d.Headers); link.SpanContext.IsValid() {
				link.Attributes = []attribute.KeyValue{semconv.MessagingMessageID(d.ID)}
				links = append(links, link)
			}
			topic, subscription = d.Topic, d.Subscription
		}
		return t.process(ctx, system, topic, func(ctx context.Context) error { return traceEach.Handle(ctx, batch) },
			inSubscription(subscription), trace.WithLinks(links...), trace.WithAttributes(semconv.MessagingBatchMessageCount(len(batch))))
	}}
}

type traced struct {
	outbox.HandlerFunc
	onbehalf.Transparent
}

func (t Tracer) processOne(ctx context.Context, d outbox.Delivery, handle func(context.Context) error) error {
	ctx, links := t.continueFrom(ctx, d.Headers)
	return t.process(ctx, system, d.Topic, handle, links, inSubscription(d.Subscription),
		trace.WithAttributes(append(describe(d.Message), attemptKey.Int(d.Attempt))...))
}

func inSubscription(name string) trace.SpanStartOption {
	if name == "" {
		return trace.WithAttributes()
	}
	return trace.WithAttributes(semconv.MessagingDestinationSubscriptionName(name))
}

// Consume calls handle in a consumer span that continues the trace of a message
// which has left the outbox. Headers are a broker's attributes, or those of a
// forward.Event. The messaging system, such as "kafka", and the destination
// describe how the message came.
func (t Tracer) Consume(ctx context.Context, messagingSystem, destination string, headers map[string]string, handle func(context.Context) error) error {
	ctx, links := t.continueFrom(ctx, headers)
	return t.process(ctx, messagingSystem, destination, handle, links)
}

// continueFrom makes the producer's span the current one. It returns links to
// that span and to the one that it replaces, as the conventions ask.
func (t Tracer) continueFrom(ctx context.Context, headers map[string]string) (context.Context, trace.SpanStartOption) {
	var links []trace.Link
	if producer := t.origin(headers); producer.SpanContext.IsValid() {
		links = append(links, producer)
		if ambient := trace.LinkFromContext(ctx); ambient.SpanContext.IsValid() {
			links = append(links, ambient)
		}
	}
	return t.propagator().Extract(ctx, propagation.MapCarrier(headers)), trace.WithLinks(links...)
}

func (t Tracer) process(ctx context.Context, messagingSystem, destination string, handle func(context.Context) error, options ...trace.SpanStartOption) error {
	ctx, span := t.start(ctx, messagingSystem, "process", destination,
		append(options, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(semconv.MessagingOperationTypeProcess))...)
	defer span.End()
	err := outbox.WithCode(outbox.CodePanic, errors.New("the handler panicked"))
	defer func() { record(ctx, span, err) }()
	err = handle(ctx)
	return err
}

func (t Tracer) start(ctx context.Context, messagingSystem, operation, destination string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	attributes := []attribute.KeyValue{semconv.MessagingSystemKey.String(messagingSystem), semconv.MessagingOperationName(operation)}
	if destination != "" {
		attributes = append(attributes, semconv.MessagingDestinationName(destination))
	}
	provider := t.Provider
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	return provider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)).
		Start(ctx, strings.TrimSpace(operation+" "+destination), append(options, trace.WithAttributes(attributes...))...)
}

func (t Tracer) propagator() propagation.TextMapPropagator {
	if t.Propagator != nil {
		return t.Propagator
	}
	if global := otel.GetTextMapPropagator(); len(global.Fields()) > 0 {
		return global
	}
	return propagation.TraceContext{}
}

// origin returns a link to the span whose context the headers hold, which is invalid if they hold none.
func (t Tracer) origin(headers map[string]string) trace.Link {
	return trace.LinkFromContext(t.propagator().Extract(context.Background(), propagation.MapCarrier(headers)))
}

func describe(m outbox.Message) (attributes []attribute.KeyValue) {
	if m.ID != "" {
		attributes = append(attributes, semconv.MessagingMessageID(m.ID))
	}
	if m.Type != "" {
		attributes = append(attributes, typeKey.String(m.Type))
	}
	return attributes
}

// record marks a span as failed if some message failed. A deferral is not a failure.
func record(ctx context.Context, span trace.Span, err error) {
	errs := []error{err}
	if results, ok := err.(outbox.Results); ok { //nolint:errorlint // An error that wraps results may speak for the whole batch.
		errs = slices.Collect(maps.Values(results))
	}
	for _, err := range errs {
		switch {
		case err == nil:
		case outbox.IsDeferral(err):
			span.SetAttributes(deferredKey.Bool(true))
		default:
			span.SetAttributes(errorType(ctx, err))
			span.SetStatus(codes.Error, err.Error())
			return
		}
	}
}

// errorType is the code that a worker stores for err, or the conventions' value for an error that has none.
func errorType(ctx context.Context, err error) attribute.KeyValue {
	if code := outbox.ErrorCode(err); code != "" {
		return semconv.ErrorTypeKey.String(code)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return semconv.ErrorTypeKey.String(outbox.CodeTimeout)
	}
	return semconv.ErrorTypeOther
}
