package split

import (
	"fmt"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// LongestWait is the longest that messages wait between two tries of a destination
// that has not said how long to wait.
const LongestWait = 10 * time.Second

// stuckAfter is how long a handler may deliver nothing, while messages wait for
// their destination, before it counts as stuck.
const stuckAfter = 30 * time.Second

// Backoff spaces the tries during an outage.
func Backoff(outages int) time.Duration {
	return outbox.Exponential{Initial: 250 * time.Millisecond, Cap: LongestWait}.Delay(outages)
}

// Progress follows whether a handler's messages are getting through. Its zero
// value works, and it is safe for concurrent use.
type Progress struct {
	mu          sync.Mutex
	outages     int
	deliveredAt time.Time
	// cause is why messages have been put off since the last delivery, until dueAt.
	cause error
	dueAt time.Time
}

// Delivered records that the destination has taken a message.
func (p *Progress) Delivered() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outages, p.cause, p.deliveredAt, p.dueAt = 0, nil, time.Now(), time.Time{}
}

// Outage returns the error that pauses the worker, for longer each time until the next delivery.
func (p *Progress) Outage(backoff outbox.Backoff, cause error) error {
	p.mu.Lock()
	p.outages++
	outages := p.outages
	p.mu.Unlock()
	return p.Pause(backoff(outages), cause)
}

// Pause is [outbox.Pause], and records the wait.
func (p *Progress) Pause(delay time.Duration, cause error) error {
	p.wait(delay, cause)
	return outbox.Pause(delay, cause)
}

// Defer puts off only d, for as long as it has waited so far. That doubles the wait
// at each try, up to [LongestWait], with no count to keep for each message.
func (p *Progress) Defer(d outbox.Delivery, cause error) error {
	delay := min(max(time.Since(d.EnqueuedAt), 250*time.Millisecond), LongestWait)
	p.wait(delay, cause)
	return outbox.Defer(delay, cause)
}

func (p *Progress) wait(delay time.Duration, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cause = cause
	if due := time.Now().Add(delay); due.After(p.dueAt) {
		p.dueAt = due
	}
}

// Health returns an error if the handler is stuck. Timeout is the longest that a
// try takes. A failure that has not come again by then is forgotten, since its
// messages may have been cancelled, or delivered by another process.
func (p *Progress) Health(timeout time.Duration) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cause == nil || time.Since(p.deliveredAt) < stuckAfter || time.Since(p.dueAt) > timeout+LongestWait {
		return nil
	}
	return fmt.Errorf("messages are waiting, and none is getting through: %w", p.cause)
}
