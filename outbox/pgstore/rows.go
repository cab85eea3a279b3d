package pgstore

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// contentColumns lists the columns that [content] scans.
func contentColumns(upgraded, withPayload bool) string {
	payload, headers, contentType, binary := "payload::text", "headers::text", "content_type", "binary_payload"
	if !upgraded {
		contentType, binary = "NULL::text", "NULL::bytea"
	}
	if !withPayload {
		payload, headers, binary = "NULL::text", "NULL::text", "NULL::bytea"
	}
	return "id, partition_key, " + payload + ", event_type, tenant_id, " + headers +
		", priority, occurred_at, available_at, linger_micros, created_at, attempt_count, " + contentType + ", " + binary
}

// content is what a worker needs of a message. NULL leaves a field zero.
type content struct {
	outbox.Entry
	binary []byte
}

func (c *content) targets() []any {
	return []any{
		(*nullText)(&c.ID), (*nullText)(&c.Key), (*[]byte)(&c.Payload), (*nullText)(&c.Type), (*nullText)(&c.Tenant),
		(*headers)(&c.Headers), (*nullInt)(&c.Priority), (*instant)(&c.OccurredAt), (*instant)(&c.AvailableAt),
		(*duration)(&c.Linger), (*instant)(&c.EnqueuedAt), (*nullInt)(&c.Attempts), (*nullText)(&c.ContentType), &c.binary,
	}
}

// entry has a nil payload only if the query left it out.
func (c *content) entry() outbox.Entry {
	if c.ContentType != "" && c.Payload != nil {
		c.Payload = append([]byte{}, c.binary...)
	}
	return c.Entry
}

// names returns the first column of a query.
func names(ctx context.Context, run func(context.Context, string, []any, func(row) error) error, text string, args ...any) (all []string, err error) {
	err = run(ctx, text, args, func(r row) error {
		all = append(all, "")
		return r.Scan(&all[len(all)-1])
	})
	return all, err
}

type nullText string

func (t *nullText) Scan(src any) error {
	switch value := src.(type) {
	case nil:
	case string:
		*t = nullText(value)
	case []byte:
		*t = nullText(value)
	default:
		return fmt.Errorf("cannot read a %T as text", src)
	}
	return nil
}

// jsonText scans JSON into its target.
type jsonText struct{ target any }

func (j jsonText) Scan(src any) error {
	var text nullText
	if err := text.Scan(src); err != nil {
		return err
	}
	return json.Unmarshal([]byte(text), j.target)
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

type instant time.Time

func (t *instant) Scan(src any) error {
	value, ok := src.(time.Time)
	if !ok && src != nil {
		return fmt.Errorf("cannot read a %T as a time", src)
	}
	*t = instant(value.UTC())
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

// micros rounds up, so that no delay ends early.
func micros(d time.Duration) int64 {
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
		raw    nullText
		values map[string]json.RawMessage
	)
	if err := raw.Scan(src); err != nil {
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
