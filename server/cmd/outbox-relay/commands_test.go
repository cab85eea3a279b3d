package main

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/server/internal/relay"
)

func containsAll(s string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(s, part) })
}

func TestBadInputGetsAClearErrorAndStopsNothing(t *testing.T) {
	eachDatabase(t, func(t *testing.T, url string) {
		r := newRig(t, url, "INTERNAL_ADMIN_ENABLED=true")
		r.newCloud(acceptAll)
		relay := r.start("forward")
		for payload, want := range map[string]string{`"` + strings.Repeat("x", 1<<20) + `"`: "payload_must_be_at_most_1_mib", `{"a":`: "json"} {
			_, err := r.db.ExecContext(t.Context(), "INSERT INTO outbox_messages (topic, payload) VALUES ('forward', $1)", payload)
			require.ErrorContains(t, err, want)
		}
		require.Contains(t, r.fails("enqueue", "forward", `{"a": `), "the payload is not valid JSON")
		require.Regexp(t, "^400 .*nothing is selected", relay.call("POST", "/api/v1/sync/redrive", "{}"))
		require.Regexp(t, "^400 ", relay.call("POST", "/api/v1/sync/redrive", "{"))
		require.Regexp(t, "^400 .*status", relay.call("GET", "/api/v1/sync/outbox?status=lost", ""))
		require.Contains(t, r.fails("redrive"), "either ids or --all")

		r.must("enqueue", "forward", "1")
		r.await(1, "status = 'acked'")
		require.Regexp(t, `^200 .*"pending_count":0.*"last_success_at":"20`, relay.call("GET", "/api/v1/sync/state", ""))
	})
}

func TestWrongSettingsAreNamedTogether(t *testing.T) {
	t.Parallel()
	r := &rig{t: t, env: []string{"BE_THE_RELAY=1", "OUTBOX_BATCH_SIZE=0"}}
	out, err := r.command("forward").CombinedOutput()
	require.EqualError(t, err, "exit status 1")
	require.Regexp(t, `(?s)CLOUD_INGESTION_URL is required.*DATABASE_URL is required.*OUTBOX_BATCH_SIZE is "0"`, string(out))
	for url, want := range map[string]string{
		"":                                  "must be gcppubsub://",
		"amqp://user:s3cret@127.0.0.1":      "must be gcppubsub://",
		"kafka://user:s3cret@127.0.0.1":     "needs a topic",
		"kafka://user:s3cret@127.0.0.1/a b": "is wrong",
		"kafka://user:s3cret@127.0.0.1/a?ssl=true":  "has a parameter that is none of tls,",
		"kafka://user:s3cret@127.0.0.1/a?sasl=md5":  "has a sasl",
		"kafka://s3cret@127.0.0.1/a":                "needs both a user and a password",
		"kafka://127.0.0.1,/a":                      "has an empty host",
		"kafka://127.0.0.1:1/s3cret@127.0.0.1/a":    "has a character that must be percent-encoded",
		"kafka://u:p@127.0.0.1/s3cret@127.0.0.1/a":  "has a character that must be percent-encoded",
		"kafka://127.0.0.1/a?max_message_bytes=1MB": "has a max_message_bytes",
		"nats://:s3cret@127.0.0.1":                  "needs a subject",
		"nats://127.0.0.1/shop.*":                   "is wrong",
		"nats://127.0.0.1/a?tls=yes":                "has a tls that",
		"nats://127.0.0.1/a?tls_ca=missing.pem":     "has a tls_ca that cannot be read",
		"nats://127.0.0.1/a?tls_cert=missing.pem":   "needs a tls_cert and a tls_key",
		"redis://user:s3cret@127.0.0.1":             "needs a stream",
		"redis://:s3cret@127.0.0.1/x?stream=a":      "must be like redis://",
		"redis://127.0.0.1?stream=a&tls=true":       "has a parameter for TLS",
		"redis://127.0.0.1?stream=a&maxlen=-1":      "has a maxlen",
		"gcppubsub://projects/shop/topics/1abc":     `is wrong: the destination cannot be used: the topic "1abc"`,
	} {
		out := r.fails("publish", "--publish-url", url)
		require.Contains(t, out, "PUBLISH_URL "+want)
		require.NotContains(t, out, "s3cret")
	}
	missing := filepath.Join(t.TempDir(), "mistyped.db")
	require.Contains(t, r.fails("status", "--database-url", "sqlite:"+missing), "check DATABASE_URL")
	require.NoFileExists(t, missing)
}

func TestTheSchemaWorksAsPlainSQL(t *testing.T) {
	eachDatabase(t, func(t *testing.T, url string) {
		r := &rig{t: t, db: testenv.Open(t, url), env: []string{"BE_THE_RELAY=1", "DATABASE_URL=" + url}}
		dialect, _, _ := strings.Cut(strings.Replace(url, "postgresql", "postgres", 1), ":")
		_, err := r.db.ExecContext(t.Context(), r.must("schema", dialect))
		require.NoError(t, err)
		r.must("enqueue", "forward", "1")
		r.must("migrate")
		require.Regexp(t, `\nforward +1 `, r.must("status"))
		_, err = r.db.ExecContext(t.Context(), "INSERT INTO outbox_messages (topic, payload, available_at) VALUES ('forward', '1', '2999-01-01T00:00:00Z')")
		require.NoError(t, err)
		require.Regexp(t, `SCHEDULED\nforward +1 .* 1\n`, r.must("status"))

		down := r.must("schema", dialect, "--format", "golang-migrate-down")
		require.Contains(t, r.must("schema", dialect, "--format", "goose"), "-- +goose Down\n-- +goose StatementBegin\n"+down)
		_, err = r.db.ExecContext(t.Context(), down)
		require.ErrorContains(t, err, "the outbox has no downgrade")
	})
}

func TestTheDemosPrintWhatArrivesAndLeaveARealOutboxAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.SQLiteURL(t))
	for _, mode := range []string{"forward", "publish"} {
		r.insert(mode, 1, "NULL", "0")
		demo := r.start("demo", mode)
		file := "--database-url=sqlite:" + filepath.Join(demo.cmd.Dir, "data", "outbox-demo.db")
		r.must("enqueue", file, mode, `{"reading": 21.5}`)
		require.Contains(t, r.fails("enqueue", file, mode, "\x01\xff", "--content-type", "application/avro"), "standard input")
		_, err := r.run(relay.Console{In: strings.NewReader("\x01\xff")}, "enqueue", file, mode, "-", "--content-type", "application/avro")
		require.NoError(t, err)
		eventually(t, "the messages", func() bool {
			return containsAll(demo.log(), ` greeting {"hello": "outbox"}`, ` - {"reading": 21.5}`, " - application/avro 01ff", demo.addr+"/console/")
		})
		require.Regexp(t, "(?s)^200 .*topic="+mode, demo.call("GET", "/console/", ""))
	}
	require.Equal(t, 2, r.count("status = 'pending'"))
}
