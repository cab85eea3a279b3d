package pgstore_test

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

func TestTheFunctionWakesAWorkerAtTheCommit(t *testing.T) {
	t.Parallel()
	d, topic := open(t, testenv.PostgresURL(t)), rand.Text()
	woken, _ := d.watch(t, topic)
	tx := d.begin(fmt.Sprintf("SELECT outbox_enqueue(topic => '%s', payload => '{}')", topic))
	require.Empty(t, woken)
	require.NoError(t, tx.Commit())
	receive(t, woken)
}

func TestTheFunctionTakesEveryContentColumn(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	const all = `SELECT coalesce(outbox_enqueue(topic => 't', payload => '{"b": 1,  "a": 2}', id => 'all', partition_key => 'k', event_type => 'paid',
		tenant_id => 'acme', headers => '{"h": "v"}', priority => 3, occurred_at => '2020-01-01Z', available_at => '2021-01-01Z', linger_micros => 5), 'taken')`
	require.Equal(t, []string{"all"}, d.lines(all))
	require.Equal(t, []string{"taken"}, d.lines(all))
	got, err := d.store.Lookup(t.Context(), "t", "all")
	require.NoError(t, err)
	require.Equal(t, outbox.Message{
		ID: "all", Topic: "t", Key: "k", Payload: []byte(`{"b": 1,  "a": 2}`), Type: "paid", Tenant: "acme", Headers: map[string]string{"h": "v"}, Priority: 3,
		OccurredAt: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), AvailableAt: time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC), Linger: 5 * time.Microsecond,
	}, got["all"].Message)

	for arguments, want := range map[string]string{
		"payload => jsonb_build_object('a', 1), headers => jsonb_build_object('h', 1)": `{"a": 1}`,
		`payload => json_build_array(1), headers => '{}'`:                              `[1]`,
		`payload => '"text"'::varchar, id => NULL, priority => NULL`:                   `"text"`,
		`content_type => 'application/avro', binary_payload => '\x4142'`:               "AB",
	} {
		id := d.lines("SELECT outbox_enqueue(topic => 't', " + arguments + ")")[0]
		got, err := d.store.Lookup(t.Context(), "t", id)
		require.NoError(t, err)
		require.Equal(t, want, string(got[id].Payload))
	}
	require.Len(t, d.lines("SELECT outbox_enqueue(topic => $1, payload => $2)", "t", `{"from": "a driver"}`), 1)

	for arguments, want := range map[string]string{
		"topic => 't'":                                  `"payload"`,
		"topic => 't', payload => 'not json'":           "json",
		"topic => '', payload => '1'":                   "id_and_topic_must_be",
		"topic => 't', payload => '1', headers => '[]'": "headers_must_be",
	} {
		_, err := d.ExecContext(t.Context(), "SELECT outbox_enqueue("+arguments+")")
		require.ErrorContains(t, err, want)
	}
}
