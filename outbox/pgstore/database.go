package pgstore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/internal/pglisten"
)

const (
	// usualTimeout bounds a statement whose caller gave it no deadline.
	usualTimeout = 30 * time.Second
	// checkTimeout is how long a connection has to answer once another has failed to.
	checkTimeout = 2 * time.Second
)

// database runs the store's statements on a pool that the store does not
// control, whatever its search path, isolation level, encoding or pooler.
type database struct {
	pool pool
	// schema holds the tables.
	schema string
	// options go before the arguments of each query.
	options []any
	// recode says that the database or the connection does not use UTF-8.
	recode bool
	// wrap says that a statement needs a transaction around it, to change the session's settings.
	wrap atomic.Bool
	// suspect says that a connection was silent or read-only, so the idle ones may be too.
	suspect atomic.Bool
}

func openDatabase[P Pool](ctx context.Context, p P) (*database, error) {
	pool, err := adapt(p)
	if err != nil {
		return nil, err
	}
	d := &database{pool: pool}
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	err = pool.withConn(ctx, func(conn *pgx.Conn) error {
		// A pooler in transaction mode may not keep a prepared statement for its client.
		pooled, err := pglisten.Pooled(ctx, conn)
		if pooled && conn.Config().DefaultQueryExecMode != pgx.QueryExecModeSimpleProtocol {
			d.options = []any{pgx.QueryExecModeExec}
		}
		return err
	})
	if errors.Is(err, pglisten.ErrNotPgx) {
		err = nil
	}
	return d, err
}

// qualify returns the name of a table or function, with its schema.
func (d *database) qualify(name string) string { return migrate.Quote(d.schema) + "." + name }

// queryIn runs one statement in a session that the caller has chosen.
func (d *database) queryIn(ctx context.Context, in session, text string, args []any, each func(row) error) error {
	if d.options != nil {
		args = slices.Concat(d.options, args)
	}
	return in.query(ctx, text, args, each)
}

// query runs one statement, whose names are qualified, at READ COMMITTED.
func (d *database) query(ctx context.Context, text string, args []any, each func(row) error) error {
	if d.wrap.Load() {
		return d.transact(ctx, "", func(ctx context.Context, tx session) error { return d.queryIn(ctx, tx, text, args, each) })
	}
	err := d.guard(ctx, func(ctx context.Context) error { return d.queryIn(ctx, d.pool, text, args, each) })
	if err != nil && strings.Contains(err.Error(), "the outbox needs READ COMMITTED") {
		d.wrap.Store(true) // The database's default has changed since the store opened.
	}
	return err
}

// operatorSettings keep the planner on the indexes when a burst has outrun its
// statistics.
const operatorSettings = patientSettings +
	"; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL enable_sort = off; SET LOCAL jit = off"

// patientSettings are for a transaction that takes no topic's lock, and so holds up no claim.
const patientSettings = "SET LOCAL idle_in_transaction_session_timeout = '30s'"

// operate runs one of the operator's statements, whose names need no schema.
func (d *database) operate(ctx context.Context, text string, args []any, each func(row) error) error {
	return d.transact(ctx, operatorSettings, func(ctx context.Context, tx session) error {
		return d.queryIn(ctx, tx, text, args, each)
	})
}

// transact runs f in a transaction that Postgres ends if this process freezes,
// since it may hold the lock that other processes' claims need.
func (d *database) transact(ctx context.Context, settings string, f func(context.Context, session) error) error {
	settings = "SET LOCAL idle_in_transaction_session_timeout = '3s'; SET LOCAL search_path = " + migrate.Quote(d.schema) + "; " + settings
	if d.recode {
		settings = "SET LOCAL client_encoding = 'UTF8'; " + settings
	}
	return d.guard(ctx, func(ctx context.Context) error {
		return d.pool.transact(ctx, settings, func(tx session) error { return f(ctx, tx) })
	})
}

// guard gives f a deadline. When a connection turns out to be silent or
// read-only, the next call checks all the idle ones at once, so that each of
// them does not cost a failure of its own.
func (d *database) guard(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	if d.suspect.CompareAndSwap(true, false) {
		checking, cancel := context.WithTimeout(ctx, checkTimeout)
		d.pool.dropUnusable(checking)
		cancel()
		if ctx.Err() != nil { // That spent the caller's time, and says nothing new about the pool.
			return ctx.Err()
		}
	}
	err := f(ctx)
	if err != nil && (errors.Is(ctx.Err(), context.DeadlineExceeded) || sqlState(err) == readOnlyTransaction) {
		d.suspect.Store(true)
	}
	return err
}

func withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, usualTimeout)
}

// The codes of Postgres's errors that the store acts on.
const (
	readOnlyTransaction     = "25006"
	untranslatableCharacter = "22P05"
	queryCanceled           = "57014"
	serializationFailure    = "40001"
)

func sqlState(err error) string {
	var failure interface{ SQLState() string }
	if errors.As(err, &failure) {
		return failure.SQLState()
	}
	return ""
}
