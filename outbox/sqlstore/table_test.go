package sqlstore_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
)

func TestPlainSQL(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		d := open(t, url)
		d.exec(`INSERT INTO outbox_messages (topic, payload) VALUES ('t', '{"reading":  21.50}')`)
		d.exec(`INSERT INTO outbox_messages (id, topic, payload, partition_key, event_type, tenant_id, headers, priority, occurred_at, available_at)
			VALUES ('full', 't', '[]', 'k', 'made', 'acme', '{"a": "b", "n": 1, "o": {"x": null}}', 1,
				'2020-01-02 04:04:05.25+01:00', '2020-01-02T03:04:05Z')`)
		d.exec("INSERT INTO outbox_messages (id, topic, payload, available_at) VALUES ('later', 't', '1', $1)",
			time.Now().Add(time.Hour).In(time.FixedZone("", -8*3600)).Format(time.RFC3339))
		d.exec("INSERT INTO outbox_messages (id, topic, payload, partition_key) VALUES ('e1', 't', '1', ''), ('e2', 't', '1', '')")

		req := request()
		req.Limit = 3
		entries := d.claim(req).Entries
		require.Equal(t, outbox.Message{
			ID: "full", Topic: "t", Payload: []byte("[]"), Key: "k", Type: "made", Tenant: "acme", Priority: 1,
			Headers:    map[string]string{"a": "b", "n": "1", "o": `{"x": null}`},
			OccurredAt: time.Date(2020, 1, 2, 3, 4, 5, 250e6, time.UTC), AvailableAt: time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC),
		}, entries[0].Message)
		require.NoError(t, uuid.Validate(entries[1].ID))
		require.Equal(t, `{"reading":  21.50}`, string(entries[1].Payload)) //nolint:testifylint // Byte for byte.
		require.WithinDuration(t, time.Now(), entries[1].OccurredAt, time.Minute)

		require.Equal(t, []string{"e2"}, ids(d.claim(req).Entries), "an empty key is no key")
		later, err := d.store.Lookup(t.Context(), "t", "later")
		require.NoError(t, err)
		require.WithinDuration(t, time.Now().Add(time.Hour), later["later"].DueAt, time.Minute)
	})
}

func TestTheTableRefusesBadRows(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		d := open(t, url)
		for _, c := range []struct{ column, value, cause string }{
			{"payload", `"` + strings.Repeat("é", outbox.MaxPayloadSize/2-1) + `x"`, "payload_must_be_at_most_1_mib"},
			{"payload", `{"a":`, "payload_must_be_valid_json|invalid input syntax for type json"},
			{"payload", `{a: 1}`, "payload_must_be_valid_json|invalid input syntax for type json"},
			{"payload", "", "payload_must_be_valid_json|invalid input syntax for type json"},
			{"payload", "{}\x00x", "payload_must_be_valid_json|0x00"},
			{"headers", "[]", "headers_must_be_a_json_object"},
			{"id", "", "id_and_topic_must_be_1_to_512_bytes"},
			{"partition_key", strings.Repeat("k", 513), "key_type_and_tenant_must_be_at_most_512_bytes"},
			{"priority", "high", "priority_must_be_a_32_bit_integer|type integer"},
			{"linger_micros", "9000000000000000000", "linger"},
			{"linger_micros", "-9000000000000000000", "linger"},
			{"available_at", "infinity", "times_must"},
			{"created_at", "infinity", "times_must|created_at"},
			{"occurred_at", "1700000000", "times_must|date/time field"},
		} {
			query := "INSERT INTO outbox_messages (topic, payload, " + c.column + ") VALUES ('t', '1', $1)"
			if c.column == "payload" {
				query = "INSERT INTO outbox_messages (topic, payload) VALUES ('t', $1)"
			}
			_, err := d.ExecContext(t.Context(), query, c.value)
			require.Error(t, err, c.cause)
			require.Regexp(t, c.cause, err.Error())
		}
		require.Empty(t, outboxtest.Enqueued(t, d.store, "t"))
	})
}

// Each lease has two messages of one key, and one with no key.
func TestLeasesOutliveARewriteOfTheTable(t *testing.T) {
	d, req := open(t, testenv.PostgresURL(t)), request()
	var leases []outbox.Lease
	for key := range 12 {
		keyed := message("")
		keyed.Key = strconv.Itoa(key)
		require.NoError(t, d.store.Enqueue(t.Context(), keyed, keyed, message("")))
		leases = append(leases, d.claim(req))
	}
	d.exec("VACUUM FULL outbox_messages, outbox_leases")

	acked := outbox.Outcome{Status: outbox.StatusAcked}
	require.NoError(t, d.store.Finish(t.Context(), leases[0], []outbox.Outcome{{Status: outbox.StatusHeld}, acked, acked}))
	require.NoError(t, d.store.Finish(t.Context(), leases[11], []outbox.Outcome{acked, acked, acked}))
	stats, err := d.store.Stats(t.Context(), "t")
	require.NoError(t, err)
	require.Equal(t, []int{0, 30, 1}, []int{stats.Pending, stats.Claimed, stats.Held})

	d.exec("UPDATE outbox_leases SET expires_at = 1")
	freed, err := d.store.UnclaimStuck(t.Context(), "t", 0)
	require.NoError(t, err)
	require.Equal(t, 30, freed)
}

func TestOptionalFieldsStayWithTheirMessagesInABulkEnqueue(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		d, at := open(t, url), time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)
		full := outbox.Message{
			ID: "b", Topic: "t", Payload: []byte(`"\u001e, \"NULL\""`), Key: "NULL", Type: `a"\,`, Tenant: " ", Priority: -1,
			Headers: map[string]string{"h": "{}"}, OccurredAt: at, AvailableAt: at, Linger: time.Second,
		}
		require.NoError(t, d.store.Enqueue(t.Context(), message("a"), full, message("c")))
		found, err := d.store.Lookup(t.Context(), "t", "a", "b", "c")
		require.NoError(t, err)
		require.Equal(t, full, found["b"].Message)
		for _, id := range []string{"a", "c"} {
			want := message(id)
			want.OccurredAt, want.AvailableAt = found[id].OccurredAt, found[id].AvailableAt
			require.Equal(t, want, found[id].Message)
			require.WithinDuration(t, time.Now(), want.OccurredAt, time.Minute)
		}
	})
}
