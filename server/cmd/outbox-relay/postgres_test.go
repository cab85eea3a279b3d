package main

import (
	"context"
	"net/url"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

// newDatabase returns the URL of an empty database, with no search_path.
func newDatabase(t *testing.T) string {
	u, err := url.Parse(testenv.PostgresURL(t))
	require.NoError(t, err)
	admin, query := testenv.Open(t, u.String()), u.Query()
	name := query.Get("search_path")
	_, err = admin.ExecContext(t.Context(), "CREATE DATABASE "+name)
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		_, err := admin.ExecContext(ctx, "DROP DATABASE "+name+" WITH (FORCE)")
		require.NoError(t, err)
	})
	query.Del("search_path")
	u.Path, u.RawQuery = name, query.Encode()
	return u.String()
}

func TestAnOutboxInAnotherSchema(t *testing.T) {
	t.Parallel()
	r := newRig(t, newDatabase(t), "OUTBOX_SCHEMA=Shop Outbox")
	c := r.newCloud(acceptAll)
	r.must("enqueue", "forward", "1")

	r.env = append(r.env, "OUTBOX_SCHEMA=")
	require.Contains(t, r.fails("forward", "--outbox-migrate=false"), "OUTBOX_SCHEMA, or run outbox-relay migrate")
	require.Equal(t, -1, r.count("true"), "no table was made")
	require.Regexp(t, `"WARN".*another outbox in the schema \\"Shop Outbox\\".*OUTBOX_SCHEMA`, r.start("forward").log())
	require.Contains(t, r.must("dlq"), `Warning: there is another outbox in the schema "Shop Outbox"`)

	relay := r.start("forward", "--outbox-schema=Shop Outbox", "--outbox-migrate=false")
	eventually(t, "the delivery", func() bool { _, applied := c.seen(); return len(applied) == 1 })
	require.NotContains(t, relay.log(), "another outbox")
}

func TestAWorkerThatCannotClaimIsNotReady(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.PostgresURL(t))
	r.newCloud(acceptAll)
	relay := r.start("forward")
	relay.awaitReady("^200 ")
	exec := func(statement string) {
		_, err := r.db.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}
	awaitMetric := func(pattern string) {
		eventually(t, pattern, func() bool { return regexp.MustCompile(pattern).MatchString(relay.call("GET", "/metrics", "")) })
	}

	exec("ALTER TABLE outbox_messages RENAME TO elsewhere")
	relay.awaitReady(`^503 .*: worker\.`)
	awaitMetric(`(?s)outbox_claim_errors_total{topic="forward"} ([3-9]|\d\d+)\n.*outbox_claim_failing{topic="forward"} 1\n`)
	exec("ALTER TABLE elsewhere RENAME TO outbox_messages")
	relay.awaitReady("^200 ")
	require.Len(t, regexp.MustCompile("claim_failed").FindAllString(relay.log(), -1), 1)

	held, err := r.db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer func() { _ = held.Rollback() }()
	_, err = held.ExecContext(t.Context(), "SELECT txid_current()")
	require.NoError(t, err)
	r.insert("forward", 1, "NULL", "0")
	awaitMetric(`(?s)\noutbox_vacuum_horizon_age_seconds (0\.|[1-9]).*\noutbox_vacuum_horizon_age_transactions [1-9]`)
}
