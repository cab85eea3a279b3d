package driver

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/patrolsync/patrolsync/outbox"
)

// NewID returns a UUID of version 7. Those ascend, so an index of them grows at one end.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }

// Prepare validates messages and returns a copy of the slice in which each has an
// id, only binary messages have a content type, and no payload is nil.
func Prepare(messages []outbox.Message, newID func() string) ([]outbox.Message, error) {
	for i, m := range messages {
		if err := m.Validate(); err != nil {
			return nil, fmt.Errorf("enqueue message %d of %d: %w", i+1, len(messages), err)
		}
	}
	messages = slices.Clone(messages)
	for i := range messages {
		m := &messages[i]
		if m.ID == "" {
			m.ID = newID()
		}
		if !m.Binary() {
			m.ContentType = ""
		} else if m.Payload == nil {
			m.Payload = []byte{}
		}
	}
	return messages, nil
}

// Size is the bytes of a message's payload and headers.
func Size(m outbox.Message) int {
	size := len(m.Payload)
	for name, value := range m.Headers {
		size += len(name) + len(value)
	}
	return size
}

// Duplicates returns the error for repeated ids, or nil if there are none.
func Duplicates(ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	return &outbox.DuplicateError{IDs: ids}
}

// Middleware is the chain behind a store's Use method. Its zero value is empty,
// and it is safe for concurrent use.
type Middleware struct {
	mu    sync.RWMutex
	chain []outbox.EnqueueMiddleware
}

// Use adds to the chain. What is added first is outermost.
func (m *Middleware) Use(middleware ...outbox.EnqueueMiddleware) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.chain = append(m.chain, middleware...)
}

// Enqueue passes messages through the chain to insert, which validates and stores them.
func (m *Middleware) Enqueue(ctx context.Context, messages []outbox.Message, insert outbox.EnqueuerFunc) error {
	m.mu.RLock()
	chain := m.chain
	m.mu.RUnlock()
	var next outbox.Enqueuer = insert
	for _, wrap := range slices.Backward(chain) {
		next = wrap(next)
	}
	return next.Enqueue(ctx, messages...)
}
