package operate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/patrolsync/patrolsync/internal/sqldb"
)

// ErrEmpty means that no server has used a database yet.
var ErrEmpty = errors.New("there is no patrolsync database")

// OpenExisting connects to a database that a server has used, and migrates nothing.
// Making one would let a command succeed on the wrong database.
func OpenExisting(ctx context.Context, url string) (*sql.DB, error) {
	const advice = "give the server's DATA_DIR or DATABASE_URL"
	if path, ok := sqldb.SQLitePath(url); ok {
		if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
			return nil, fmt.Errorf("%w at %s: %s", ErrEmpty, path, advice)
		}
	}
	db, err := sqldb.Open(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("%w (check DATABASE_URL and DATA_DIR)", err)
	}
	versions, err := sqldb.Versions(ctx, db)
	// The relay's database has an outbox too, but no sessions.
	if err == nil && versions["sessions"] == 0 {
		err = fmt.Errorf("%w there, though it answers: %s", ErrEmpty, advice)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// CheckSQLite reads a whole SQLite database, and reports the first damage.
func CheckSQLite(ctx context.Context, db *sql.DB) error {
	var verdict string
	if err := db.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&verdict); err != nil || verdict == "ok" {
		return err
	}
	return fmt.Errorf("the SQLite file is damaged: %q", verdict)
}
