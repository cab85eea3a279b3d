package split

import (
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// The largest part, which lies within the limits of Pub/Sub and of gRPC's defaults.
const (
	maxMessages = 1000
	maxBytes    = 2 << 20
)

// Limit is the size of part that a destination can take within its timeout. It
// shrinks after a timeout and grows back after quick replies, so that a slow link
// makes delivery slow and not impossible. Its zero value allows the largest part,
// and it is safe for concurrent use.
type Limit struct {
	mu    sync.Mutex
	bytes int
}

// Fit counts the messages of the next part, which is at least one.
func (l *Limit) Fit(left []outbox.Delivery) int {
	l.mu.Lock()
	limit := l.current()
	l.mu.Unlock()
	total := 0
	for i := range left {
		if total += size(left[i : i+1]); i == maxMessages || i > 0 && total > limit {
			return i
		}
	}
	return len(left)
}

// TimedOut keeps the next parts to half the size of this one.
func (l *Limit) TimedOut(part []outbox.Delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bytes = min(l.current(), size(part)/2)
}

// Delivered allows parts twice the size of this one, if it took so little of
// the timeout that those would be in time too.
func (l *Limit) Delivered(part []outbox.Delivery, took, timeout time.Duration) {
	if took > timeout/4 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bytes = min(max(l.current(), 2*size(part)), maxBytes)
}

func (l *Limit) current() int {
	if l.bytes == 0 {
		return maxBytes
	}
	return l.bytes
}

// size estimates the bytes that messages take on the wire.
func size(messages []outbox.Delivery) (total int) {
	const framing = 100 // The names of a message's fields, and its time.
	for _, d := range messages {
		total += framing + len(d.Payload) + len(d.ID) + 2*len(d.Key) + len(d.Type) + len(d.Tenant)
		for name, value := range d.Headers {
			total += len(name) + len(value)
		}
	}
	return total
}
