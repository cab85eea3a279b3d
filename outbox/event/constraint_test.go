package event_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/outbox/event"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

func TestTheConstraintFindsAnOutboxOffTheSearchPath(t *testing.T) {
	ctx, db := t.Context(), testenv.Open(t, testenv.PostgresDatabase(t, ""))
	exec := func(statements string) error {
		_, err := db.ExecContext(ctx, statements)
		return err
	}
	insert := func(schema, kind string) error {
		return exec("INSERT INTO " + migrate.Quote(schema) + `.outbox_messages (topic, partition_key, event_type, payload)
			VALUES ('publish', 'vendor_order/1', '` + kind + `', '{"version": 1}')`)
	}
	const first, second = "Out box", `it's "$$ $constraint$ \%`
	require.ErrorContains(t, exec(catalog.PostgresConstraint()), "there is no outbox")

	require.NoError(t, pgstore.Migrate(ctx, db, pgstore.Config{Schema: first}))
	require.NoError(t, exec(event.NewCatalog("publish").PostgresConstraint()))
	require.NoError(t, exec(catalog.PostgresConstraint()+"CREATE TABLE next_statement ()"))
	require.NoError(t, exec("SELECT FROM public.next_statement"), "the search path is as it was")
	require.NoError(t, insert(first, "order_created"))
	require.ErrorContains(t, insert(first, "order_creatd"), "undeclared event type")

	require.NoError(t, pgstore.Migrate(ctx, db, pgstore.Config{Schema: second}))
	require.ErrorContains(t, exec(catalog.PostgresConstraint()), "use PostgresConstraintIn")
	require.ErrorContains(t, exec(catalog.PostgresConstraintIn("public")), "there is no outbox")
	require.NoError(t, insert(second, "order_creatd"))
	require.NoError(t, exec(catalog.PostgresConstraintIn(second)))
	require.ErrorContains(t, insert(second, "order_creatd"), "undeclared event type")
}
