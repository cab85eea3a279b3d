// Package backend holds the rules that every outbox store shares.
package backend

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
)

// AloneAfter is how many expired leases make a message run alone.
const AloneAfter = 2

// ExpiredAlone is the last error of a message whose lease expired while it ran alone.
const ExpiredAlone = "the lease expired while the message ran alone: it may be killing its process"

// Statuses lists every status.
var Statuses = []outbox.Status{
	outbox.StatusPending, outbox.StatusClaimed, outbox.StatusAcked, outbox.StatusHeld, outbox.StatusDead,
}

// NewID returns a UUID of version 7. Those ascend, so an index of them grows at one end.
func NewID() string { return uuid.Must(uuid.NewV7()).String() }

// Prepare validates messages and returns a copy in which each has an id.
func Prepare(messages []outbox.Message, newID func() string) ([]outbox.Message, error) {
	for i, m := range messages {
		if err := m.Validate(); err != nil {
			return nil, fmt.Errorf("enqueue message %d of %d: %w", i+1, len(messages), err)
		}
	}
	messages = slices.Clone(messages)
	for i := range messages {
		if messages[i].ID == "" {
			messages[i].ID = newID()
		}
	}
	return messages, nil
}

// Duplicates returns the error for repeated ids, or nil if there are none.
func Duplicates(ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	return &outbox.DuplicateError{IDs: ids}
}

// CheckClaim refuses a request that could lease nothing.
func CheckClaim(req outbox.ClaimRequest) error {
	if req.Limit <= 0 || req.TTL <= 0 || req.MaxAttempts <= 0 {
		return errors.New("a claim needs a positive Limit, TTL and MaxAttempts")
	}
	return nil
}

// CheckOutcomes refuses outcomes that would leave a message claimed.
func CheckOutcomes(lease outbox.Lease, outcomes []outbox.Outcome) error {
	if len(outcomes) != len(lease.Entries) {
		return fmt.Errorf("%d outcomes were given for %d messages", len(outcomes), len(lease.Entries))
	}
	for _, o := range outcomes {
		if o.Status == outbox.StatusClaimed || !slices.Contains(Statuses, o.Status) {
			return fmt.Errorf("an outcome cannot have the status %q", o.Status)
		}
	}
	return nil
}

// Isolate applies the poison rule to a batch in the order of delivery: it ends
// before its first suspect, unless that comes first and so is the whole batch.
func Isolate[T any](batch []T, idle bool, expiries func(T) int) (kept []T, alone bool) {
	switch i := slices.IndexFunc(batch, func(m T) bool { return expiries(m) >= AloneAfter }); {
	case i < 0:
		return batch, false
	case i > 0:
		return batch[:i], false
	case idle:
		return batch[:1], true
	}
	return nil, true
}

// ParseQuery returns the sequence number that a page starts after, and its size.
func ParseQuery(q outbox.Query) (after int64, limit int, err error) {
	switch {
	case q.Status != "" && !slices.Contains(Statuses, q.Status):
		return 0, 0, fmt.Errorf("%w: the status is not one of %v", outbox.ErrInvalidQuery, Statuses)
	case q.Limit < 0 || q.Limit > outbox.MaxPageSize:
		return 0, 0, fmt.Errorf("%w: the limit is not between 1 and %d", outbox.ErrInvalidQuery, outbox.MaxPageSize)
	case !text.Storable(q.Type) || !text.Storable(q.Key):
		return 0, 0, fmt.Errorf("%w: the type or key holds a NUL or is not UTF-8", outbox.ErrInvalidQuery)
	}
	if after, err = strconv.ParseInt(cmp.Or(q.Cursor, "0"), 10, 64); err != nil || after < 0 {
		return 0, 0, fmt.Errorf("%w: the cursor did not come from an earlier page", outbox.ErrInvalidQuery)
	}
	return after, cmp.Or(q.Limit, outbox.DefaultPageSize), nil
}

// Cursor returns the cursor of the page that follows the message numbered seq.
func Cursor(seq int64) string { return strconv.FormatInt(seq, 10) }

// MaxAge returns how long keep lets a message stay in status, or 0 for ever.
func MaxAge(keep outbox.Retention, status outbox.Status) time.Duration {
	switch status {
	case outbox.StatusAcked:
		return max(0, keep.Acked)
	case outbox.StatusDead:
		return max(0, keep.Dead)
	case outbox.StatusHeld:
		return max(0, keep.Held)
	default:
		return 0
	}
}
