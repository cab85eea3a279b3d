// Package sqldb opens the two supported databases and migrates their schemas.
package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/dialect/sqlitedialect"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/patrolsync/patrolsync/internal/migrate"
)

const busyTimeout = 10 * time.Second

// Check reports whether Open understands rawURL, without connecting. Its
// errors never repeat the URL, which may hold a password.
func Check(rawURL string) error {
	if path, ok := SQLitePath(rawURL); ok {
		if path == "" || path == ":memory:" {
			return errors.New("a SQLite URL needs a file, as in sqlite:data/outbox.db")
		}
		return nil
	}
	_, err := postgresConfig(rawURL)
	return err
}

// SQLitePath returns the file that a sqlite:<path> or sqlite://<path> URL names.
func SQLitePath(rawURL string) (path string, ok bool) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(rawURL), ":")
	if !strings.EqualFold(scheme, "sqlite") {
		return "", false
	}
	return strings.TrimPrefix(rest, "//"), true
}

// Open connects to postgres://…, postgresql://… or sqlite:<path>.
//
// A Postgres pool speaks UTF-8, works behind PgBouncer, and replaces connections
// that have gone silent or read-only. A statement whose context has no deadline gets 20 seconds.
//
// A SQLite pool has one connection, so code that holds a transaction or open
// rows must not use the pool until it has let go of them.
func Open(ctx context.Context, rawURL string) (*sql.DB, error) {
	return open(ctx, rawURL, statementTimeout)
}

// OpenUnbounded is [Open] with no deadline of its own, for a pool that runs other people's statements.
func OpenUnbounded(ctx context.Context, rawURL string) (*sql.DB, error) { return open(ctx, rawURL, 0) }

func open(ctx context.Context, rawURL string, timeout time.Duration) (*sql.DB, error) {
	if err := Check(rawURL); err != nil {
		return nil, err
	}
	if path, ok := SQLitePath(rawURL); ok {
		return openSQLite(ctx, path)
	}
	return openPostgres(ctx, rawURL, timeout)
}

func openSQLite(ctx context.Context, path string) (*sql.DB, error) {
	if err := createPrivate(path); err != nil {
		return nil, fmt.Errorf("open SQLite: %w", err)
	}
	options := url.Values{
		"_txlock": {"immediate"},
		"_pragma": {
			fmt.Sprintf("busy_timeout(%d)", busyTimeout.Milliseconds()),
			"synchronous(FULL)",
			"foreign_keys(ON)",
		},
	}
	file := &url.URL{Path: filepath.ToSlash(path)}
	db, err := sql.Open("sqlite", "file:"+file.EscapedPath()+"?"+options.Encode())
	if err != nil {
		return nil, fmt.Errorf("open SQLite %s: %w", path, err)
	}
	db.SetMaxOpenConns(1)
	if err := enableWAL(ctx, db); err != nil {
		return nil, errors.Join(fmt.Errorf("open SQLite %s: %w", path, err), db.Close())
	}
	return db, nil
}

// createPrivate makes a missing database readable by its owner alone; SQLite
// gives the side files the same mode. It must not open a file that exists:
// closing any descriptor drops the POSIX locks that this process holds on it.
func createPrivate(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(filepath.Clean(path), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, os.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return f.Close()
}

// enableWAL retries by itself because SQLite does not always apply the busy
// timeout when two processes change the journal mode at once.
func enableWAL(ctx context.Context, db *sql.DB) error {
	for deadline := time.Now().Add(busyTimeout); ; {
		_, err := db.ExecContext(ctx, "PRAGMA journal_mode=WAL")
		failure, ok := errors.AsType[*sqlite.Error](err)
		if !ok || failure.Code()&0xff != sqlite3.SQLITE_BUSY || time.Now().After(deadline) {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Wrap returns db as a bun database of the right dialect. It asks a database
// whose driver it does not know, so that instrumented drivers work too.
func Wrap(ctx context.Context, db *sql.DB) (*bun.DB, error) {
	if db == nil {
		return nil, errors.New("the database is nil")
	}
	switch db.Driver().(type) {
	case *stdlib.Driver:
		return bun.NewDB(db, pgdialect.New()), nil
	case *sqlite.Driver:
		return bun.NewDB(db, sqlitedialect.New()), nil
	}
	switch dialect, err := migrate.Ask(ctx, db); {
	case err != nil:
		return nil, err
	case dialect == migrate.Postgres:
		return bun.NewDB(db, pgdialect.New()), nil
	}
	return bun.NewDB(db, sqlitedialect.New()), nil
}

// IsPostgres reports whether db is Postgres rather than SQLite.
func IsPostgres(db bun.IDB) bool { return db.Dialect().Name() == dialect.PG }

// NowMicros is an SQL expression for the database's clock, in microseconds since 1970.
func NowMicros(db bun.IDB) bun.Safe { return bun.Safe(dialectIf(IsPostgres(db)).NowMicros()) }

// Changed reports whether a statement touched any row. It takes the results of ExecContext.
func Changed(res sql.Result, err error) (bool, error) {
	if err != nil {
		return false, err
	}
	n, err := res.RowsAffected()
	return n > 0, err
}
