package jetstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/patrolsync/patrolsync/outbox/publish"
)

// usualReply is how long a reply may take before the broker asks why there is none.
const usualReply = 250 * time.Millisecond

// silence says when to stop waiting for the replies about a subject, and why.
//
// The server reports a subject that nobody listens to. It says nothing if the subject
// has a plain subscriber and no stream, or if the user may not publish to it. Taken for
// a timeout, that silence would pause the messages of every other subject.
type silence struct {
	// over is closed once cause is set.
	over  chan struct{}
	cause error
	stop  func()
}

func (b *Broker) watchSilence(ctx context.Context, subject string) *silence {
	ctx, cancel := context.WithTimeout(ctx, forgetAfter)
	s := &silence{over: make(chan struct{})}
	s.stop = func() { cancel(); <-s.over }
	go func() {
		defer close(s.over)
		s.cause = b.explainSilence(ctx, subject)
	}()
	return s
}

// explainSilence returns once there is no point in waiting for a reply.
func (b *Broker) explainSilence(ctx context.Context, subject string) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(usualReply):
	}
	// The answer to a flush shows that the server is up, and has read the messages.
	if err := b.conn.FlushWithContext(ctx); err != nil {
		return err
	}
	if b.forbidden(subject) {
		return fmt.Errorf("%w: the NATS user may not publish to it", publish.ErrDestination)
	}
	lookup, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	switch _, err := b.js.StreamNameBySubject(lookup, subject); {
	case err == nil, b.answersLate(subject): // The stream may only be slow.
		<-ctx.Done()
	case errors.Is(err, natsjs.ErrStreamNotFound):
		return err
	default:
		<-lookup.Done()
	}
	return fmt.Errorf("%w: the server is up, and no stream has answered", publish.ErrDestination)
}

// answersLate reports whether the last message of the subject that was given up on has
// been acknowledged since. A look-up does not find a stream in another account or domain.
func (b *Broker) answersLate(subject string) bool {
	stored, _ := b.abandoned.Load(subject)
	reply, ok := stored.(natsjs.PubAckFuture)
	return ok && len(reply.Ok()) > 0
}
