package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// overdueWait is the NextDue for something that is due but locked by someone else.
const overdueWait = 10 * time.Millisecond

// querier is a pool or a transaction.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func inTx(ctx context.Context, db *sql.DB, options *sql.TxOptions, f func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// errEnough ends eachRow early, with no error.
var errEnough = errors.New("enough rows")

// eachRow takes the results of QueryContext, and returns a function that scans and closes them.
func eachRow(rows *sql.Rows, err error) func(scan func(*sql.Rows) error) error {
	return func(scan func(*sql.Rows) error) error {
		if err != nil {
			return err
		}
		defer func() { _ = rows.Close() }()
		for rows.Next() {
			if err := scan(rows); errors.Is(err, errEnough) {
				break
			} else if err != nil {
				return err
			}
		}
		return rows.Err()
	}
}

// affected takes the results of ExecContext.
func affected(res sql.Result, err error) (int, error) {
	if err != nil {
		return 0, err
	}
	n, err := res.RowsAffected()
	return int(n), err
}

// contentTargets scans the columns that dialect.content lists. NULL leaves a field zero.
func contentTargets(e *outbox.Entry) []any {
	return []any{
		(*nullText)(&e.ID), (*nullText)(&e.Key), (*[]byte)(&e.Payload), (*nullText)(&e.Type), (*nullText)(&e.Tenant),
		(*headers)(&e.Headers), (*nullInt)(&e.Priority), (*instant)(&e.OccurredAt), (*instant)(&e.AvailableAt),
		(*duration)(&e.Linger), (*instant)(&e.EnqueuedAt), (*nullInt)(&e.Attempts),
	}
}

type nullText string

func (t *nullText) Scan(src any) error {
	if value, ok := src.(string); ok || src == nil {
		*t = nullText(value)
		return nil
	}
	var value sql.NullString
	err := value.Scan(src)
	*t = nullText(value.String)
	return err
}

type nullInt int

func (n *nullInt) Scan(src any) error {
	value, err := integer(src)
	*n = nullInt(value)
	return err
}

func integer(src any) (int64, error) {
	if value, ok := src.(int64); ok || src == nil {
		return value, nil
	}
	return 0, fmt.Errorf("cannot read a %T as an integer", src)
}

// instant scans a Postgres time or SQLite's microseconds.
type instant time.Time

func (t *instant) Scan(src any) error {
	switch value := src.(type) {
	case nil:
	case time.Time:
		*t = instant(value.UTC())
	case int64:
		*t = instant(time.UnixMicro(value).UTC())
	default:
		return fmt.Errorf("cannot read a %T as a time", src)
	}
	return nil
}

// duration scans microseconds.
type duration time.Duration

func (d *duration) Scan(src any) error {
	value, err := integer(src)
	*d = duration(fromMicros(value))
	return err
}

func fromMicros(n int64) time.Duration {
	return time.Duration(min(max(0, n), math.MaxInt64/int64(time.Microsecond))) * time.Microsecond
}

func nextDue(wait sql.NullInt64) time.Duration {
	if wait.Valid && wait.Int64 <= 0 {
		return overdueWait
	}
	return fromMicros(wait.Int64)
}

// headers scans a JSON object. Plain SQL may have put any value in it, which
// must not stop a claim, so one that is not a string is kept as its JSON.
type headers map[string]string

func (h *headers) Scan(src any) error {
	if src == nil {
		return nil
	}
	var (
		raw    nullText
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

// result is a batch's outcomes in the shape that the engines write.
type result struct {
	unacked       []unacked
	keys          []string
	acked, failed bool
}

type unacked struct {
	ID     string        `json:"-"`
	Status outbox.Status `json:"status"`
	Spent  bool          `json:"spent"`
	Delay  int64         `json:"delay"`
	Reason string        `json:"reason"`
	Error  string        `json:"error"`
	Code   string        `json:"code"`
}

func summarize(lease outbox.Lease, outcomes []outbox.Outcome) (r result) {
	for i, o := range outcomes {
		e := &lease.Entries[i]
		if e.Key != "" && (i == 0 || e.Key != lease.Entries[i-1].Key) {
			r.keys = append(r.keys, e.Key)
		}
		if o.Status == outbox.StatusAcked {
			r.acked = true
			continue
		}
		if o.Status != outbox.StatusPending {
			o.Delay = 0
		}
		r.failed = r.failed || o.Error != ""
		r.unacked = append(r.unacked, unacked{e.ID, o.Status, o.Spent, micros(o.Delay), o.Reason, o.Error, o.Code})
	}
	return r
}
