// Package column converts between the driver's records and their columns, which are alike on Postgres and SQLite.
package column

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
)

// RowColumns are the columns of outbox_waiting that [Row] scans.
const RowColumns = `seq, partition_key, -rank, size, status, line, wake, due_at, changed_at, attempts, expiries, replays,
	coalesce(error, ''), coalesce(code, ''), coalesce(reason, ''), coalesce(claimed_by, '')`

// Row returns the targets for [RowColumns].
func Row(r *driver.Row) []any {
	return []any{
		&r.Seq, &r.Key, &r.Priority, &r.Size, (*string)(&r.Status), (*int)(&r.Line), &r.Wake, &r.DueAt, &r.ChangedAt, &r.Attempts, &r.Expiries,
		&r.Replays, &r.Error, &r.Code, &r.Reason, &r.ClaimedBy,
	}
}

// Lease returns the targets for a lease's columns, in the order of its fields. They may all be NULL.
func Lease(l *driver.Lease) []any {
	return Nullable(&l.ID, &l.Token, &l.Owner, (*Numbers)(&l.Seqs), &l.Reach, &l.ClaimedAt, &l.ExpiresAt, &l.EndedAt, &l.Memo)
}

// Nullable wraps targets so that a NULL scans as zero.
func Nullable(targets ...any) []any {
	for i, target := range targets {
		switch target := target.(type) {
		case *string:
			targets[i] = orZero[string]{target}
		case *int:
			targets[i] = orZero[int]{target}
		case *int64:
			targets[i] = orZero[int64]{target}
		case *time.Time:
			targets[i] = (*Time)(target)
		}
	}
	return targets
}

type orZero[T any] struct{ target *T }

func (z orZero[T]) Scan(src any) error {
	if value, ok := src.(T); ok || src == nil {
		*z.target = value
		return nil
	}
	var value sql.Null[T]
	err := value.Scan(src)
	*z.target = value.V
	return err
}

// Numbers scans a list of integers, in JSON or as a Postgres array.
type Numbers []int64

// Scan implements [sql.Scanner].
func (n *Numbers) Scan(src any) error {
	var text string
	if err := (orZero[string]{&text}).Scan(src); err != nil || len(text) <= len("[]") {
		*n = nil
		return err
	}
	*n = make(Numbers, 0, strings.Count(text, ",")+1)
	for field := range strings.SplitSeq(text[1:len(text)-1], ",") {
		value, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return err
		}
		*n = append(*n, value)
	}
	return nil
}

// Tally adds a row to counts: a status, its count, how many of those are scheduled, and the earliest time.
func Tally(counts *driver.Counts, scan func(...any) error) error {
	var (
		status           string
		count, scheduled int
		oldest           time.Time
	)
	if err := scan(Nullable(&status, &count, &scheduled, &oldest)...); err != nil || count == 0 {
		return err
	}
	if counts.Of == nil {
		counts.Of = map[outbox.Status]int{}
	}
	if s := outbox.Status(status); s == outbox.StatusPending {
		if counts.Scheduled += scheduled; counts.Of[s] == 0 || oldest.UnixMicro() < counts.Oldest {
			counts.Oldest = oldest.UnixMicro()
		}
	}
	counts.Of[outbox.Status(status)] += count
	return nil
}

// Time scans a timestamp, microseconds since 1970, or the text of [Timestamp].
type Time time.Time

// Scan implements [sql.Scanner].
func (t *Time) Scan(src any) error {
	switch value := src.(type) {
	case nil:
		*t = Time{}
	case string:
		parsed, err := time.Parse(time.RFC3339Nano, value)
		*t = Time(parsed)
		return err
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

// Headers reads a JSON object, or nothing. Plain SQL may have put any value in it, which
// must not stop a claim, so one that is not a string is kept as its JSON.
func Headers(object []byte) map[string]string {
	if len(object) == 0 {
		return nil
	}
	var values map[string]json.RawMessage
	_ = json.Unmarshal(object, &values) // The table has checked it, short of Go's limit on depth.
	headers := make(map[string]string, len(values))
	for name, value := range values {
		var s string
		if json.Unmarshal(value, &s) != nil {
			s = string(value)
		}
		headers[name] = s
	}
	return headers
}
