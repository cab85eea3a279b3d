package sqlitestore

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"
)

func inTx(ctx context.Context, db *sql.DB, f func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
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

// instant scans microseconds since 1970.
type instant time.Time

func (t *instant) Scan(src any) error {
	value, err := integer(src)
	if src != nil {
		*t = instant(time.UnixMicro(value).UTC())
	}
	return err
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

func nullable(s string) any {
	if s == "" {
		return nil
	}
	return s
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000000Z")
}

// micros rounds up, so that no delay ends early.
func micros(d time.Duration) int64 {
	if d%time.Microsecond > 0 {
		return d.Microseconds() + 1
	}
	return d.Microseconds()
}
