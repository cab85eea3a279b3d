package driver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
)

// Statuses returns every status.
func Statuses() []outbox.Status {
	return []outbox.Status{outbox.StatusPending, outbox.StatusClaimed, outbox.StatusAcked, outbox.StatusHeld, outbox.StatusDead}
}

func known(status outbox.Status) bool { return slices.Contains(Statuses(), status) }

// CheckTopic refuses a topic that no database could be asked for.
func CheckTopic(topic string) error {
	if !text.Storable(topic) {
		return errors.New("the topic holds a NUL or is not UTF-8")
	}
	return nil
}

// CheckAction refuses a string that is not one of the actions.
func CheckAction(action outbox.Action) error {
	if action.From() == "" {
		return fmt.Errorf("%w: %q is no action", outbox.ErrInvalidQuery, action)
	}
	return nil
}

// ParseQuery returns the sequence number that a page starts after, and its size.
func ParseQuery(q outbox.Query) (after int64, limit int, err error) {
	switch {
	case q.Status != "" && !known(q.Status):
		return 0, 0, fmt.Errorf("%w: the status is not one of %v", outbox.ErrInvalidQuery, Statuses())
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
