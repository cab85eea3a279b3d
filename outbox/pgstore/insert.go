package pgstore

import (
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
	"github.com/patrolsync/patrolsync/outbox/internal/micros"
)

// params collects the arguments of an insert, which are all text so that any driver can send them.
type params struct {
	// recode sends them as bytes instead, since the caller's transaction may use any encoding.
	recode bool
	args   []any
}

// add returns the placeholder for a value of a Postgres type.
func (p *params) add(value, kind string) string {
	n := strconv.Itoa(len(p.args) + 1)
	if p.recode {
		p.args = append(p.args, []byte(value))
		return "convert_from($" + n + "::bytea, 'UTF8')::" + kind
	}
	p.args = append(p.args, value)
	if kind == "bytea" { // A driver would take the text for the bytes themselves.
		return "$" + n + "::text::bytea"
	}
	return "$" + n + "::" + kind
}

// optionalColumns are those that an insert names only if a message sets them,
// since Postgres spends time on each parameter of each statement.
var optionalColumns = []struct {
	name, kind, unset string
	// value is empty if the message leaves the column unset.
	value func(*outbox.Message) string
}{
	{"partition_key", "text", "NULL", func(m *outbox.Message) string { return m.Key }},
	{"event_type", "text", "NULL", func(m *outbox.Message) string { return m.Type }},
	{"tenant_id", "text", "NULL", func(m *outbox.Message) string { return m.Tenant }},
	{"headers", "json", "NULL", func(m *outbox.Message) string { return headersJSON(m.Headers) }},
	{"priority", "integer", "0", func(m *outbox.Message) string { return nonZero(int64(m.Priority)) }},
	{"occurred_at", "timestamptz", "statement_timestamp()", func(m *outbox.Message) string { return column.Timestamp(m.OccurredAt) }},
	{"available_at", "timestamptz", "statement_timestamp()", func(m *outbox.Message) string { return column.Timestamp(m.AvailableAt) }},
	{"linger_micros", "bigint", "0", func(m *outbox.Message) string { return nonZero(micros.Of(m.Linger)) }},
	{"content_type", "text", "NULL", func(m *outbox.Message) string { return m.ContentType }},
	{"binary_payload", "bytea", "NULL", binaryPayload},
}

func sizeOf(m *outbox.Message) string { return strconv.Itoa(driver.Size(*m)) }

func headersJSON(headers map[string]string) string {
	if len(headers) == 0 {
		return ""
	}
	return asJSON(headers)
}

// asJSON is for values made of strings, numbers and booleans, which always encode.
func asJSON(value any) string {
	encoded, _ := json.Marshal(value) //nolint:errchkjson // As above.
	return string(encoded)
}

func nonZero(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

func binaryPayload(m *outbox.Message) string {
	if m.ContentType == "" {
		return ""
	}
	return `\x` + hex.EncodeToString(m.Payload)
}

func jsonPayload(m *outbox.Message) []byte {
	if m.ContentType != "" {
		return []byte("null")
	}
	return m.Payload
}

// insertRow returns the INSERT of one message. Its size lets it skip the checks of the table's trigger.
func insertRow(table string, p *params, m *outbox.Message) string {
	names := "size, id, topic, payload"
	values := p.add(sizeOf(m), "integer") + ", " + p.add(m.ID, "text") + ", " + p.add(m.Topic, "text") + ", " + p.add(string(jsonPayload(m)), "json")
	for _, c := range optionalColumns {
		if value := c.value(m); value != "" {
			names, values = names+", "+c.name, values+", "+p.add(value, c.kind)
		}
	}
	return "INSERT INTO " + table + " (" + names + ") VALUES (" + values + ")"
}

// insertRows is insertRow for many messages, with an array for each column. The
// arrays are unnested in step, and one that has ended gives NULL.
func insertRows(table string, p *params, messages []outbox.Message) string {
	all := func(value func(*outbox.Message) string) (a array) {
		for i := range messages {
			a.add(value(&messages[i]))
		}
		return a
	}
	names := "size, id, topic, payload"
	values := "unnest(" + p.add(all(sizeOf).literal(), "integer[]") +
		"), unnest(" + p.add(all(func(m *outbox.Message) string { return m.ID }).literal(), "text[]") +
		"), unnest(" + p.add(all(func(m *outbox.Message) string { return m.Topic }).literal(), "text[]") +
		"), unnest(string_to_array(" + p.add(joinPayloads(messages), "text") + ` COLLATE "C", E'\x1e'))::json`
	selected := names
	for _, c := range optionalColumns {
		if a := all(c.value); len(a.text) > 0 {
			names += ", " + c.name
			values += ", unnest(" + p.add(a.literal(), c.kind+"[]") + ")"
			selected += ", coalesce(" + c.name + ", " + c.unset + ")"
		}
	}
	return "INSERT INTO " + table + " (" + names + ") SELECT " + selected + " FROM (SELECT " + values + ") AS m (" + names + ")"
}

// joinPayloads joins the payloads with a control character that valid JSON never
// contains unescaped. That is cheaper than escaping each for an array.
func joinPayloads(messages []outbox.Message) string {
	size := len(messages)
	for i := range messages {
		size += len(jsonPayload(&messages[i]))
	}
	var joined strings.Builder
	joined.Grow(size)
	for i := range messages {
		if i > 0 {
			joined.WriteByte(0x1e)
		}
		joined.Write(jsonPayload(&messages[i]))
	}
	return joined.String()
}
