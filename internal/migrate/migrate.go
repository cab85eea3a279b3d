package migrate

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"
)

const (
	// takeTurns takes the advisory lock that every release migrates under. A lock
	// in a row would outlive a process that died holding it, and the timeout frees
	// this one from a process that froze. A role's statement timeout is meant for
	// its queries, and would end a migration that is only waiting.
	takeTurns = "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '30s'; SELECT pg_advisory_xact_lock(8097881639833334649)"
	// giveWay bounds each wait for a table, because every other session queues behind one who waits.
	giveWay = "SET LOCAL lock_timeout = '250ms'"
	// retryAfter lets that queue empty before the next try.
	retryAfter = time.Second
	// longest replaces the short deadline that a pool may give to statements that have none.
	longest = 24 * time.Hour
)

// Migrate brings the tables up to date in one transaction. Several processes
// may call it at once. On Postgres, while another session such as pg_dump holds
// a table that must change, it keeps trying until ctx ends.
func (s Schema) Migrate(ctx context.Context, db *sql.DB, d Dialect) error {
	for warned := false; ; warned = true {
		err := s.attempt(ctx, db, d)
		if err == nil {
			err = s.warnOfInherited(ctx, db, d)
		}
		if err == nil {
			return nil
		}
		if !lockedOut(err) {
			return fmt.Errorf("migrate %s: %w", s.Name, err)
		}
		if !warned {
			slog.WarnContext(ctx, "the migration is waiting for a table that a long transaction or pg_dump holds",
				"event", "migration_waiting", "component", s.Name)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("migrate %s: a long transaction or pg_dump holds a table: %w", s.Name, errors.Join(ctx.Err(), err))
		case <-time.After(retryAfter):
		}
	}
}

// lockedOut reports whether err is Postgres's lock_not_available or deadlock_detected.
func lockedOut(err error) bool {
	var failure interface{ SQLState() string }
	return errors.As(err, &failure) && (failure.SQLState() == "55P03" || failure.SQLState() == "40P01")
}

func (s Schema) attempt(ctx context.Context, db *sql.DB, d Dialect) error {
	// Most starts have nothing to do, and need not wait for another package's migration.
	all, err := s.Versions(ctx, db, d)
	if err != nil {
		return err
	}
	if script, err := s.pending(all, d); err != nil || script == "" {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	var options sql.TxOptions
	if d == Postgres {
		// At a stricter level, the version would be read as it was before the wait for the lock.
		options.Isolation = sql.LevelReadCommitted
	}
	tx, err := db.BeginTx(ctx, &options)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if d == Postgres {
		if s.Namespace, err = s.enter(ctx, tx); err != nil {
			return err
		}
	} else {
		// SQLite waits for the write lock only in a transaction that has read nothing yet, and the
		// caller's pool may not begin with it. This fails harmlessly on an empty database.
		_, _ = tx.ExecContext(ctx, "DELETE FROM patrolsync_schema WHERE false")
	}
	if all, err = s.Versions(ctx, tx, d); err != nil {
		return err
	}
	if all != nil && all[s.Name] == 0 {
		if all[s.Name], err = s.adopt(ctx, tx, d); err != nil {
			return err
		}
	}
	script, err := s.pending(all, d)
	if err != nil {
		return err
	}
	if script != "" {
		if _, err := tx.ExecContext(ctx, script); err != nil {
			return err
		}
	}
	return tx.Commit()
}

// adopt records the version of tables that exist without their row, and returns it.
func (s Schema) adopt(ctx context.Context, tx *sql.Tx, d Dialect) (int, error) {
	version, err := s.recognise(ctx, tx, d)
	if version > 0 {
		_, err = tx.ExecContext(ctx, record(s.Name, version))
	}
	return version, err
}

// enter waits for its turn, and then points tx at the tables' schema, which it creates if it was named.
func (s Schema) enter(ctx context.Context, tx *sql.Tx) (namespace string, err error) {
	if _, err := tx.ExecContext(ctx, takeTurns); err != nil {
		return "", err
	}
	if namespace, err = s.Locate(ctx, tx); err != nil {
		return "", err
	}
	if namespace == "" {
		return "", errors.New("the search_path names no schema that exists and that this role may use")
	}
	var exists bool
	args := slices.Concat(s.QueryOptions, []any{namespace})
	if err := tx.QueryRowContext(ctx, "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)", args...).Scan(&exists); err != nil {
		return "", err
	}
	setup := giveWay + "; SET LOCAL search_path = " + Quote(namespace)
	if !exists { // IF NOT EXISTS would ask for the right to create schemas either way.
		setup += "; CREATE SCHEMA " + Quote(namespace)
	}
	_, err = tx.ExecContext(ctx, setup)
	return namespace, err
}

// pending returns the script that a database with these versions lacks, or "".
func (s Schema) pending(all map[string]int, d Dialect) (string, error) {
	if err := s.Check(all[s.Name], d); !errors.Is(err, ErrOlderSchema) {
		return "", err
	}
	return s.Script(d, all[s.Name])
}
