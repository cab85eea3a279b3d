// Package column converts between a message's fields and their columns, which
// are alike on Postgres and SQLite. Scanning a NULL leaves a field zero.
package column

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// Content returns the targets for the columns that hold what a worker needs of
// a message. Both stores select them in this order.
func Content(e *outbox.Entry) []any {
	return []any{
		(*Text)(&e.ID), (*Text)(&e.Key), (*[]byte)(&e.Payload), (*Text)(&e.Type), (*Text)(&e.Tenant),
		(*headers)(&e.Headers), (*Int)(&e.Priority), (*Time)(&e.OccurredAt), (*Time)(&e.AvailableAt),
		(*Duration)(&e.Linger), (*Time)(&e.EnqueuedAt), (*Int)(&e.Attempts), (*Text)(&e.ContentType),
	}
}

// State is [Content] for the further columns that an operator sees.
func State(e *outbox.Entry, seq *int64) []any {
	return []any{
		seq, (*Text)(&e.Status), (*Text)(&e.LastError), (*Text)(&e.ErrorCode), (*Text)(&e.Reason),
		(*Text)(&e.ClaimedBy), (*Time)(&e.ChangedAt), (*Time)(&e.DueAt), (*Time)(&e.LeaseExpiresAt),
	}
}

// Text scans a string.
type Text string

// Scan implements [sql.Scanner].
func (t *Text) Scan(src any) error {
	if value, ok := src.(string); ok || src == nil {
		*t = Text(value)
		return nil
	}
	var value sql.NullString
	err := value.Scan(src)
	*t = Text(value.String)
	return err
}

// Int scans an integer.
type Int int

// Scan implements [sql.Scanner].
func (n *Int) Scan(src any) error {
	value, err := integer(src)
	*n = Int(value)
	return err
}

func integer(src any) (int64, error) {
	if value, ok := src.(int64); ok || src == nil {
		return value, nil
	}
	return 0, fmt.Errorf("cannot read a %T as an integer", src)
}

// Time scans a timestamp, or microseconds since 1970.
type Time time.Time

// Scan implements [sql.Scanner].
func (t *Time) Scan(src any) error {
	switch value := src.(type) {
	case nil:
	case time.Time:
		*t = Time(value.UTC())
	case int64:
		*t = Time(time.UnixMicro(value).UTC())
	default:
		return fmt.Errorf("cannot read a %T as a time", src)
	}
	return nil
}

// Timestamp writes a time as both databases read it, and the zero time as "".
func Timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000000Z")
}

// Duration scans microseconds.
type Duration time.Duration

// Scan implements [sql.Scanner].
func (d *Duration) Scan(src any) error {
	value, err := integer(src)
	*d = Duration(FromMicros(value))
	return err
}

// FromMicros returns n microseconds, or the nearest duration that is not negative.
func FromMicros(n int64) time.Duration {
	return time.Duration(min(max(0, n), math.MaxInt64/int64(time.Microsecond))) * time.Microsecond
}

// Micros rounds up, so that no delay ends early.
func Micros(d time.Duration) int64 {
	if d%time.Microsecond > 0 {
		return d.Microseconds() + 1
	}
	return d.Microseconds()
}

// headers scans a JSON object. Plain SQL may have put any value in it, which
// must not stop a claim, so one that is not a string is kept as its JSON.
type headers map[string]string

func (h *headers) Scan(src any) error {
	if src == nil {
		return nil
	}
	var (
		raw    Text
		values map[string]json.RawMessage
	)
	if err := raw.Scan(src); err != nil || raw == "" {
		return err
	}
	_ = json.Unmarshal([]byte(raw), &values) // The table has checked it, short of Go's limit on depth.
	*h = make(headers, len(values))
	for name, value := range values {
		var s string
		if json.Unmarshal(value, &s) != nil {
			s = string(value)
		}
		(*h)[name] = s
	}
	return nil
}
