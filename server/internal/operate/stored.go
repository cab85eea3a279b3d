package operate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/patrolsync/patrolsync/internal/sqldb"
)

// errEmpty means that no server has used a database yet.
var errEmpty = errors.New("there is no patrolsync database")

// OpenExisting connects to a database that a server has used, and migrates nothing.
// Making one would let a command succeed on the wrong database.
func OpenExisting(ctx context.Context, url string) (*sql.DB, error) {
	const advice = "give the server's DATA_DIR or DATABASE_URL"
	if path, ok := sqldb.SQLitePath(url); ok {
		if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
			return nil, fmt.Errorf("%w at %s: %s", errEmpty, path, advice)
		}
	}
	db, err := sqldb.Open(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("%w (check DATABASE_URL and DATA_DIR)", err)
	}
	versions, err := sqldb.Versions(ctx, db)
	// The relay's database has an outbox too, but no sessions.
	if err == nil && versions["sessions"] == 0 {
		err = fmt.Errorf("%w there, though it answers: %s", errEmpty, advice)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}
