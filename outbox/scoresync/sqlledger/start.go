package sqlledger

import (
	"context"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

type startRow struct {
	bun.BaseModel `bun:"table:score_start,alias:start"`

	One     int `bun:",pk"`
	Version int64
	State   *scoresync.Start `bun:"type:text"`
}

// databaseID returns the expression for scoresync.SectionState.Database. On Postgres,
// a restart or a failover changes its first part. A restore into a running server
// makes a new database or table, and so changes the second.
func databaseID(db bun.IDB) bun.Safe {
	if sqldb.IsPostgres(db) {
		return "extract(epoch FROM pg_postmaster_start_time()) || ' ' || pg_relation_filepath('score_patrols')"
	}
	return "''"
}

// commitStart checks that the change is meant for this database, and stores its start if it has one.
func commitStart(ctx context.Context, tx bun.Tx, change scoresync.Change) error {
	if change.Database != "" {
		var database string
		if err := tx.QueryRowContext(ctx, "SELECT ?", databaseID(tx)).Scan(&database); err != nil {
			return err
		}
		if database != change.Database {
			return scoresync.ErrStale
		}
	}
	if start := change.Start; start != nil {
		return replaceVersion(ctx, tx, &startRow{One: 1, Version: start.Version, State: start}, start.Version)
	}
	return nil
}
