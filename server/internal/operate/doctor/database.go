package doctor

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/patrolsync/patrolsync/credentials/sqlcreds"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/server/internal/operate"
	"github.com/patrolsync/patrolsync/server/internal/operate/backup"
)

func (d *doctor) databaseName() string {
	if path, sqlite := sqldb.SQLitePath(d.cfg.DatabaseURL); sqlite {
		return "SQLite at " + path
	}
	return "Postgres"
}

// checkDatabase is not for a running server, whose locks on a SQLite file it would drop.
func (d *doctor) checkDatabase(ctx context.Context) {
	name := d.databaseName()
	path, sqlite := sqldb.SQLitePath(d.cfg.DatabaseURL)
	if sqlite && d.failed("database", backup.CheckNotCopiedOver(path)) {
		return
	}
	db, err := operate.OpenExisting(ctx, d.cfg.DatabaseURL)
	if errors.Is(err, operate.ErrEmpty) {
		d.warn("database", "%s holds nothing yet: serve will set it up", name)
		return
	}
	if d.failed("database", err) {
		return
	}
	defer db.Close()
	if !d.checkIntact(ctx, db) {
		return
	}
	behind, err := d.schemaIsBehind(ctx, db)
	if d.failed("database", err) {
		return
	}
	if behind {
		d.warn("database", "%s has an older schema, which serve or migrate will update; until then its contents are not checked", name)
		return
	}
	d.checkContents(ctx, db)
}

func (d *doctor) checkIntact(ctx context.Context, db *sql.DB) bool {
	if _, sqlite := sqldb.SQLitePath(d.cfg.DatabaseURL); !sqlite || !d.failed("database", operate.CheckSQLite(ctx, db)) {
		return true
	}
	d.inPlainWords("The server's data is damaged, as when an SD card is failing.", "Get a new card or disk, and restore your newest backup on it. \"Restoring\" in docs/group/looking-after.md has the steps.")
	return false
}

// checkContents needs a database whose schema is up to date.
func (d *doctor) checkContents(ctx context.Context, db *sql.DB) {
	if !d.failed("database", checkWrites(ctx, db)) {
		d.ok("database", "%s is up to date and takes writes", d.databaseName())
	}
	d.failed("restore", d.checkMark(ctx, db))
	if logins, err := sqlcreds.New(ctx, db); !d.failed("keys", err) {
		d.failed("keys", d.checkKeys(ctx, db, logins))
		d.failed("groups", d.checkGroups(ctx, db, logins))
	}
	d.failed("caretaker", d.reportCaretakers(ctx, db))
	d.reportSecret(ctx, db)
	d.checkSyncing(ctx, db)
}

// schemaIsBehind learns this release's versions by migrating a database in memory.
func (d *doctor) schemaIsBehind(ctx context.Context, db *sql.DB) (behind bool, err error) {
	model, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return false, err
	}
	defer model.Close()
	model.SetMaxOpenConns(1)
	if err := d.cfg.Migrate(ctx, model); err != nil {
		return false, err
	}
	want, wantErr := sqldb.Versions(ctx, model)
	have, haveErr := sqldb.Versions(ctx, db)
	if err := errors.Join(wantErr, haveErr); err != nil {
		return false, err
	}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if have[name] > want[name] {
			return false, fmt.Errorf("%w, in %s: run the newer release", sqldb.ErrNewerSchema, name)
		}
		behind = behind || have[name] < want[name]
	}
	return behind, nil
}

func (d *doctor) checkMark(ctx context.Context, db *sql.DB) error {
	marked, err := sdk.IsMarked(ctx, db)
	if marked {
		d.warn("restore", "this is a restored backup: the next start makes its unsynced awards conflicts")
	}
	return err
}
