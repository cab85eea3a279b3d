package pgstore

import (
	"context"
	"encoding/json"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// contentColumns lists the columns that [content] scans.
func contentColumns(withPayload bool) string {
	payload, headers, binary := "payload::text", "headers::text", "binary_payload"
	if !withPayload {
		payload, headers, binary = "NULL::text", "NULL::text", "NULL::bytea"
	}
	return "id, partition_key, " + payload + ", event_type, tenant_id, " + headers +
		", priority, occurred_at, available_at, linger_micros, created_at, attempt_count, content_type, " + binary
}

// content is what a worker needs of a message. NULL leaves a field zero.
type content struct {
	outbox.Entry
	binary []byte
}

func (c *content) targets() []any {
	return append(column.Content(&c.Entry), &c.binary)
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

// jsonText scans JSON into its target.
type jsonText struct{ target any }

func (j jsonText) Scan(src any) error {
	var text column.Text
	if err := text.Scan(src); err != nil {
		return err
	}
	return json.Unmarshal([]byte(text), j.target)
}
