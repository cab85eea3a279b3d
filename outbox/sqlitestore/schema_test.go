package sqlitestore_test

import (
	"bufio"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/outbox/sqlitestore"
)

func binary(id string) outbox.Message {
	return outbox.Message{ID: id, Topic: "t", ContentType: "application/avro", Payload: []byte{0, 0xff}}
}

func TestNewChecksTheSchema(t *testing.T) {
	_, err := sqlitestore.New(t.Context(), nil)
	require.ErrorContains(t, err, "nil")
	d := empty(t)
	_, err = sqlitestore.New(t.Context(), d.DB)
	require.ErrorContains(t, err, "Migrate")

	d.migrated().exec("UPDATE patrolsync_schema SET version = 99")
	_, err = sqlitestore.New(t.Context(), d.DB)
	require.ErrorContains(t, err, "version 99")
}

func TestTheScriptsDoWhatMigrateDoes(t *testing.T) {
	tables := func(d database) (all string) {
		require.NoError(t, d.QueryRowContext(t.Context(), "SELECT group_concat(sql ORDER BY name) FROM sqlite_schema WHERE name LIKE 'outbox%'").Scan(&all))
		return all
	}
	for from, d := range []database{empty(t), openFirst(t)} {
		script, err := sqlitestore.Script(from)
		require.NoError(t, err)
		d.exec(script)
		require.Equal(t, tables(open(t)), tables(d))
		require.NoError(t, d.migrated().store.Enqueue(t.Context(), binary("a")))
	}
	none, err := sqlitestore.Script(sqlitestore.SchemaVersion)
	require.NoError(t, err)
	require.Empty(t, none, "on older tables it must not record the latest version")
	_, err = sqlitestore.Script(sqlitestore.SchemaVersion + 1)
	require.Error(t, err)
}

func TestNewAbilitiesOnTheFirstSchemaNameTheStep(t *testing.T) {
	ctx, d := t.Context(), openFirst(t)
	for _, err := range []error{d.store.Enqueue(ctx, message("a"), binary("b")), d.store.PauseKey(ctx, "t", "k", time.Hour)} {
		require.ErrorIs(t, err, outbox.ErrUnsupported)
		require.ErrorContains(t, err, "call Migrate")
	}

	delayed := message("delayed")
	delayed.Key, delayed.Linger = "k", time.Hour
	require.NoError(t, d.store.Enqueue(ctx, delayed))
	retried, err := d.store.Edit(ctx, "t", outbox.ActionRetry, "delayed")
	require.NoError(t, err)
	require.Equal(t, 1, retried, "the operator's actions need no migration")
}

// The first release's relay makes the file, and goes on running through the migration.
func TestBesideTheFirstRelease(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), empty(t)
	forwarded := make(chan string, 10)
	endpoint := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body struct{ Events []map[string]any }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&body))
		for _, event := range body.Events {
			id, _ := event["event_id"].(string)
			forwarded <- id
		}
	}))
	defer endpoint.Close()

	relay := exec.Command(testenv.Released(t, "outbox-relay"), "forward")
	relay.Env = []string{"DATABASE_URL=sqlite:" + d.path, "CLOUD_INGESTION_URL=" + endpoint.URL, "OUTBOX_TOPIC=t", "SYNC_INTERVAL_MS=20", "OPS_ADDR=127.0.0.1:0"}
	output, err := relay.StdoutPipe()
	require.NoError(t, err)
	relay.Stderr = relay.Stdout
	require.NoError(t, relay.Start())
	lines := make(chan string, 1000)
	var reader sync.WaitGroup
	reader.Go(func() {
		for scanner := bufio.NewScanner(output); scanner.Scan(); {
			lines <- scanner.Text()
		}
	})
	defer func() {
		assert.NoError(t, relay.Process.Signal(syscall.SIGTERM))
		reader.Wait()
		assert.NoError(t, relay.Wait())
	}()
	await := func(from chan string, want string) {
		t.Helper()
		for timeout := time.After(time.Minute); ; {
			select {
			case got := <-from:
				if t.Log(got); strings.Contains(got, want) {
					return
				}
			case <-timeout:
				require.FailNow(t, "timed out waiting for "+want)
			}
		}
	}
	await(lines, "started")

	require.NoError(t, d.opened().store.Enqueue(ctx, message("before")))
	await(forwarded, "before")
	d = d.migrated()
	require.NoError(t, d.store.Enqueue(ctx, message("after")))
	await(forwarded, "after")

	require.NoError(t, d.store.Enqueue(ctx, binary("binary")))
	await(lines, "has a binary message")
	require.Equal(t, binary("binary").Payload, d.claim(request()).Entries[0].Payload)
	require.NoError(t, d.store.Enqueue(ctx, message("last")))
	await(forwarded, "last")
	require.Len(t, outboxtest.Enqueued(t, d.store, "t"), 4)
}
