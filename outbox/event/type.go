package event

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/patrolsync/patrolsync/outbox"
)

// ErrMalformed is wrapped by the error for a payload that is no [Envelope], or
// whose data does not fit its type.
var ErrMalformed = errors.New("malformed event")

// Envelope is the payload of every event.
type Envelope[T any] struct {
	// Version is that of the event's type.
	Version int `json:"version"`
	// EventID is what consumers deduplicate by. It is the id of the message, or
	// the id that its copies share if it went to several topics.
	EventID string `json:"eventId"`
	// OccurredAt is when it happened.
	OccurredAt time.Time `json:"occurredAt"`
	// Actor is who caused it, or zero.
	Actor Actor `json:"actor,omitzero"`
	// Data is what happened.
	Data T `json:"data"`
}

// Actor is who caused an event.
type Actor struct {
	ID   string `json:"id"`
	Role string `json:"role,omitempty"`
}

// Option sets something optional about an event.
type Option func(*draft)

type draft struct {
	outbox.Message
	actor Actor
}

// WithID replaces the new UUID, so that enqueueing again is an [outbox.ErrDuplicate].
func WithID(id string) Option { return func(d *draft) { d.ID = id } }

// WithTime says when the event happened. The default is now.
func WithTime(t time.Time) Option { return func(d *draft) { d.OccurredAt = t } }

// WithActor says who caused the event.
func WithActor(id, role string) Option { return func(d *draft) { d.actor = Actor{ID: id, Role: role} } }

// WithTenant sets [outbox.Message.Tenant].
func WithTenant(tenant string) Option { return func(d *draft) { d.Tenant = tenant } }

// WithHeaders sets [outbox.Message.Headers], which can carry trace context.
func WithHeaders(headers map[string]string) Option { return func(d *draft) { d.Headers = headers } }

// Type is one version of an event type, whose data is a T. [Declare] makes it.
type Type[T any] struct {
	aggregate Aggregate
	kind      kind
}

// Name returns the [outbox.Message.Type] of its events.
func (t Type[T]) Name() string { return t.kind.name }

// Enqueue stores an event of the aggregate with that id. To store it in a
// transaction, pass the result of the store's In method.
func (t Type[T]) Enqueue(ctx context.Context, store outbox.Enqueuer, aggregateID string, data T, options ...Option) error {
	m, err := t.Message(aggregateID, data, options...)
	if err != nil {
		return err
	}
	return store.Enqueue(ctx, m)
}

// Message builds what Enqueue stores, for a caller that enqueues several at
// once or sets a priority or a delay.
func (t Type[T]) Message(aggregateID string, data T, options ...Option) (outbox.Message, error) {
	if t.aggregate.catalog == nil {
		return outbox.Message{}, fmt.Errorf("%w: %w", outbox.ErrInvalidMessage, errNoCatalog)
	}
	if aggregateID == "" {
		return outbox.Message{}, fmt.Errorf("%w: the aggregate id of %v is empty", outbox.ErrInvalidMessage, t.kind)
	}
	d := draft{Message: outbox.Message{Topic: t.aggregate.catalog.topic, Key: t.aggregate.Key(aggregateID), Type: t.kind.name}}
	for _, option := range options {
		option(&d)
	}
	if d.ID == "" {
		d.ID = uuid.Must(uuid.NewV7()).String()
	}
	if d.OccurredAt.IsZero() {
		d.OccurredAt = time.Now()
	}
	// As the stores keep it, so that the envelope and the column agree.
	d.OccurredAt = d.OccurredAt.UTC().Truncate(time.Microsecond)
	var err error
	d.Payload, err = json.Marshal(Envelope[T]{Version: t.kind.version, EventID: d.ID, OccurredAt: d.OccurredAt, Actor: d.actor, Data: data})
	if err != nil {
		return outbox.Message{}, fmt.Errorf("%w: encode %v: %w", outbox.ErrInvalidMessage, t.kind, err)
	}
	return d.Message, d.Validate()
}

// Decode reads the payload of an event of this type. Another version of it is
// an [ErrUndeclared]. Fields that T lacks are ignored, so a producer may add some.
func (t Type[T]) Decode(payload []byte) (Envelope[T], error) {
	version, err := versionOf(payload)
	if err != nil {
		return Envelope[T]{}, err
	}
	if version != t.kind.version {
		return Envelope[T]{}, fmt.Errorf("%w: expected %v, and got version %d", ErrUndeclared, t.kind, version)
	}
	return t.decode(payload)
}

func (t Type[T]) decode(payload []byte) (e Envelope[T], err error) {
	if err := json.Unmarshal(payload, &e); err != nil {
		return Envelope[T]{}, fmt.Errorf("%w: %v: %w", ErrMalformed, t.kind, err)
	}
	if e.EventID == "" {
		return Envelope[T]{}, fmt.Errorf("%w: %v has no eventId", ErrMalformed, t.kind)
	}
	return e, nil
}

// List returns a page of the events with this type's name, in every version,
// oldest first and along an index. It sets the Type of query.
func (t Type[T]) List(ctx context.Context, store outbox.Admin, query outbox.Query) (outbox.Page, error) {
	query.Type = t.kind.name
	return t.aggregate.list(ctx, store, query)
}

func versionOf(payload []byte) (int, error) {
	var e struct {
		Version int `json:"version"`
	}
	if json.Unmarshal(payload, &e) != nil || e.Version < 1 {
		return 0, fmt.Errorf("%w: the payload is not a JSON object with a version from 1", ErrMalformed)
	}
	return e.Version, nil
}
