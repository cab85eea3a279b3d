package app_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/server/internal/app"
)

func TestTheServersTablesAreRecognisedInADumpOfTheSchemaAlone(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		ctx, db := t.Context(), testenv.Open(t, url)
		require.NoError(t, app.Migrate(ctx, db))
		want, err := sqldb.Versions(ctx, db)
		require.NoError(t, err)
		_, err = db.ExecContext(ctx, "DELETE FROM patrolsync_schema")
		require.NoError(t, err)

		require.NoError(t, app.Migrate(ctx, db))
		got, err := sqldb.Versions(ctx, db)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}
