package event

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"sync"

	"github.com/patrolsync/patrolsync/outbox"
)

// ErrUndeclared is wrapped by the error for an event whose type, version or
// aggregate is not among those expected.
var ErrUndeclared = errors.New("undeclared event type")

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_.:-]{1,128}$`)

// Catalog is the event types of one topic. It is safe for concurrent use.
//
// Its topic, aggregates and types have names of 1 to 128 letters, digits and
// "_.:-". Declarations belong in package variables, so a wrong one panics.
type Catalog struct {
	topic string

	mu       sync.RWMutex
	declared map[declaration]bool
}

type declaration struct {
	aggregate string
	kind
}

// kind is what a consumer decodes by.
type kind struct {
	name    string
	version int
}

func (k kind) String() string { return fmt.Sprintf("%q version %d", k.name, k.version) }

// NewCatalog returns an empty catalog whose events go to topic. The relay
// publishes the topic "publish".
func NewCatalog(topic string) *Catalog {
	return &Catalog{topic: mustName("topic", topic), declared: map[declaration]bool{}}
}

func mustName(what, name string) string {
	if !namePattern.MatchString(name) {
		panic(fmt.Sprintf("event: the %s %q is not 1 to 128 letters, digits and _.:-", what, name))
	}
	return name
}

// Aggregate is a kind of thing that events happen to, such as an order.
type Aggregate struct {
	catalog *Catalog
	name    string
}

// Aggregate declares an aggregate type.
func (c *Catalog) Aggregate(name string) Aggregate {
	return Aggregate{catalog: c, name: mustName("aggregate type", name)}
}

// Key returns the [outbox.Message.Key] of one aggregate's events.
func (a Aggregate) Key(id string) string { return a.name + "/" + id }

// List returns a page of one aggregate's events, oldest first, along an index.
// It sets the Key of query.
func (a Aggregate) List(ctx context.Context, store outbox.Admin, id string, query outbox.Query) (outbox.Page, error) {
	query.Key = a.Key(id)
	return a.list(ctx, store, query)
}

func (a Aggregate) list(ctx context.Context, store outbox.Admin, query outbox.Query) (outbox.Page, error) {
	if a.catalog == nil {
		return outbox.Page{}, errNoCatalog
	}
	return store.List(ctx, a.catalog.topic, query)
}

var errNoCatalog = fmt.Errorf("%w: it comes from no catalog", ErrUndeclared)

// Declare adds a version, counted from 1, of an event type whose data is a T.
// When T must change in a way that breaks consumers, declare the next version
// and keep the old one until its events are gone.
func Declare[T any](aggregate Aggregate, name string, version int) Type[T] {
	d := declaration{aggregate.name, kind{mustName("event type", name), version}}
	c := aggregate.catalog
	if c == nil || version < 1 || version > math.MaxInt32 {
		panic(fmt.Sprintf("event: %v needs an aggregate from a catalog, and a version from 1", d.kind))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.declared[d] {
		panic(fmt.Sprintf("event: %v of %s is declared twice", d.kind, d.aggregate))
	}
	c.declared[d] = true
	return Type[T]{aggregate: aggregate, kind: d.kind}
}

// Guard returns an enqueuer that stores nothing if any message for the
// catalog's topic is not a declared event. It is for messages that are built by
// hand: a [Type] can build no other kind.
func (c *Catalog) Guard(store outbox.Enqueuer) outbox.Enqueuer { return guard{c, store} }

type guard struct {
	catalog *Catalog
	store   outbox.Enqueuer
}

func (g guard) Enqueue(ctx context.Context, messages ...outbox.Message) error {
	for _, m := range messages {
		if err := g.catalog.check(m); err != nil {
			return err
		}
	}
	return g.store.Enqueue(ctx, messages...)
}

func (c *Catalog) check(m outbox.Message) error {
	if m.Topic != c.topic {
		return nil
	}
	if err := m.Validate(); err != nil {
		return err
	}
	version, err := versionOf(m.Payload)
	if err != nil {
		return fmt.Errorf("%w: %w", outbox.ErrInvalidMessage, err)
	}
	aggregate, id, _ := strings.Cut(m.Key, "/")
	d := declaration{aggregate, kind{m.Type, version}}
	c.mu.RLock()
	defer c.mu.RUnlock()
	if !c.declared[d] || id == "" {
		return fmt.Errorf("%w: %w: %v with the key %q", outbox.ErrInvalidMessage, ErrUndeclared, d.kind, m.Key)
	}
	return nil
}
