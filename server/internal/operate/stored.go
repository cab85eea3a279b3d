package operate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"

	"github.com/uptrace/bun"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/patrolsync/patrolsync/internal/sqldb"
)

// RestoreAdvice ends every message about a damaged database.
const RestoreAdvice = "Stop the server, and run `patrolsync restore FILE` with your newest backup"

var (
	// ErrEmpty means that no server has used a database yet.
	ErrEmpty = errors.New("there is no patrolsync database")
	// ErrDamaged means that SQLite cannot read all of a file.
	ErrDamaged = errors.New("the SQLite file is malformed")
)

// Open connects to a database, and makes it if it is a SQLite file that is missing.
func Open(ctx context.Context, url string) (*sql.DB, error) {
	db, err := sqldb.Open(ctx, url)
	if err = explain(err); err != nil && !errors.Is(err, ErrDamaged) {
		err = fmt.Errorf("%w (check DATABASE_URL and DATA_DIR)", err)
	}
	return db, err
}

// explain says what to do if err is SQLite's for a damaged file.
func explain(err error) error {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok && (failure.Code()&0xff == sqlite3.SQLITE_CORRUPT || failure.Code() == sqlite3.SQLITE_NOTADB) {
		return fmt.Errorf("%w (%w). %s", ErrDamaged, err, RestoreAdvice)
	}
	return err
}

// OpenExisting connects to a database that a server has used, and migrates nothing.
// Making one would let a command succeed on the wrong database.
func OpenExisting(ctx context.Context, url string) (*sql.DB, error) {
	const advice = "give the server's DATA_DIR or DATABASE_URL"
	if path, ok := sqldb.SQLitePath(url); ok {
		if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
			return nil, fmt.Errorf("%w at %s: %s", ErrEmpty, path, advice)
		}
	}
	db, err := Open(ctx, url)
	if err != nil {
		return nil, err
	}
	versions, err := sqldb.Versions(ctx, db)
	// The relay's database has an outbox too, but no sessions.
	if err == nil && versions["sessions"] == 0 {
		err = fmt.Errorf("%w there, though it answers: %s", ErrEmpty, advice)
	}
	if err != nil {
		return nil, errors.Join(explain(err), db.Close())
	}
	return db, nil
}

// CheckSQLite reads a whole SQLite database, and reports the first damage.
func CheckSQLite(ctx context.Context, db *sql.DB) error {
	var verdict string
	if err := db.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&verdict); err != nil || verdict == "ok" {
		return explain(err)
	}
	return fmt.Errorf("%w (%q). %s", ErrDamaged, verdict, RestoreAdvice)
}

// Scrub rewrites a SQLite file and empties its write-ahead log, both of which keep deleted
// rows until their space is used again. Postgres's files are beyond a client's reach.
func Scrub(ctx context.Context, db *bun.DB) error {
	if sqldb.IsPostgres(db) {
		return nil
	}
	var busy bool
	var frames, copied int
	_, err := db.ExecContext(ctx, "VACUUM")
	if err == nil {
		err = db.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &frames, &copied)
	}
	if busy {
		return errors.New("another program is reading the database")
	}
	return err
}
