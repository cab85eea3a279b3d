package sqlstore

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/patrolsync/patrolsync/outbox"
)

// optionalColumns are those that an insert names only if a message sets them,
// since Postgres spends time on each parameter of each statement.
var optionalColumns = []struct {
	name, kind, unset string
	// value is empty if the message leaves the column unset.
	value func(*outbox.Message) string
}{
	{"partition_key", "text", "NULL", func(m *outbox.Message) string { return m.Key }},
	{"gate", "text", "'ready'", keyedGate},
	{"event_type", "text", "NULL", func(m *outbox.Message) string { return m.Type }},
	{"tenant_id", "text", "NULL", func(m *outbox.Message) string { return m.Tenant }},
	{"headers", "json", "NULL", func(m *outbox.Message) string { return headersJSON(m.Headers) }},
	{"priority", "integer", "0", func(m *outbox.Message) string { return nonZero(int64(m.Priority)) }},
	{"occurred_at", "timestamptz", "statement_timestamp()", func(m *outbox.Message) string { return timestamp(m.OccurredAt) }},
	{"available_at", "timestamptz", "statement_timestamp()", func(m *outbox.Message) string { return timestamp(m.AvailableAt) }},
	{"linger_micros", "bigint", "0", func(m *outbox.Message) string { return nonZero(micros(m.Linger)) }},
}

func keyedGate(m *outbox.Message) string {
	if m.Key == "" {
		return ""
	}
	return "keyed"
}

func nonZero(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

// admitted reports whether m can skip the table's trigger, which sets the gate of a delayed message.
func admitted(m *outbox.Message) bool { return m.AvailableAt.IsZero() && m.Linger == 0 }

// insertRow returns the INSERT of one message, and its arguments.
func insertRow(m *outbox.Message) (query string, args []any) {
	names, values := "admitted, id, topic, payload", strconv.FormatBool(admitted(m))+", $1, $2, $3"
	args = []any{m.ID, m.Topic, string(m.Payload)}
	for _, c := range optionalColumns {
		if value := c.value(m); value != "" {
			args = append(args, value)
			names, values = names+", "+c.name, values+", $"+strconv.Itoa(len(args))
		}
	}
	return "INSERT INTO outbox_messages (" + names + ") VALUES (" + values + ")", args
}

// insertRows is insertRow for many messages, with an array for each column. The
// arrays are unnested in step, and one that has ended gives NULL.
func insertRows(messages []outbox.Message) (query string, args []any) {
	column := func(value func(*outbox.Message) string) (a array) {
		for i := range messages {
			a.add(value(&messages[i]))
		}
		return a
	}
	allAdmitted := true
	for i := range messages {
		allAdmitted = allAdmitted && admitted(&messages[i])
	}
	names := "admitted, id, topic, payload"
	values := strconv.FormatBool(allAdmitted) + `, unnest($1::text[]), unnest($2::text[]),
		unnest(string_to_array($3::text COLLATE "C", E'\x1e'))::json`
	args = []any{
		column(func(m *outbox.Message) string { return m.ID }).literal(),
		column(func(m *outbox.Message) string { return m.Topic }).literal(),
		joinPayloads(messages),
	}
	selected := names
	for _, c := range optionalColumns {
		if a := column(c.value); len(a.text) > 0 {
			args = append(args, a.literal())
			names += ", " + c.name
			values += fmt.Sprintf(", unnest($%d::%s[])", len(args), c.kind)
			selected += fmt.Sprintf(", coalesce(%s, %s)", c.name, c.unset)
		}
	}
	return fmt.Sprintf("INSERT INTO outbox_messages (%[1]s) SELECT %[2]s FROM (SELECT %[3]s) AS m (%[1]s)", names, selected, values), args
}

// joinPayloads saves escaping them. No JSON holds its separator bare.
func joinPayloads(messages []outbox.Message) string {
	size := len(messages)
	for i := range messages {
		size += len(messages[i].Payload)
	}
	var joined strings.Builder
	joined.Grow(size)
	for i := range messages {
		if i > 0 {
			joined.WriteByte(0x1e)
		}
		joined.Write(messages[i].Payload)
	}
	return joined.String()
}
