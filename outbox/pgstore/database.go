package pgstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/internal/pgpool"
)

// usualTimeout bounds a statement whose caller gave it no deadline.
const usualTimeout = 30 * time.Second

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
	// isolated says that the default level is stricter than READ COMMITTED.
	isolated bool
	failover pgpool.Failover
}

func openDatabase[P Pool](ctx context.Context, p P) (*database, error) {
	pool, err := adapt(p)
	if err != nil {
		return nil, err
	}
	d := &database{pool: pool, failover: pgpool.Failover{DropUnusable: pool.dropUnusable}}
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	err = pool.withConn(ctx, func(conn *pgx.Conn) error {
		mode, err := pgpool.ExecMode(ctx, conn)
		if mode != conn.Config().DefaultQueryExecMode {
			d.options = []any{mode}
		}
		return err
	})
	if errors.Is(err, pgpool.ErrNotPgx) {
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

// query runs one statement, whose names are qualified.
func (d *database) query(ctx context.Context, text string, args []any, each func(row) error) error {
	if d.recode {
		return d.transact(ctx, txMode{}, func(ctx context.Context, tx session) error { return d.queryIn(ctx, tx, text, args, each) })
	}
	return d.guard(ctx, func(ctx context.Context) error { return d.queryIn(ctx, d.pool, text, args, each) })
}

// txMode describes a transaction.
type txMode struct {
	// setup is the statement that it begins with.
	setup    string
	readOnly bool
	// patient says that it takes no subscription's lock, and so holds up no claim.
	patient bool
}

// transact runs f in a transaction that Postgres ends if this process freezes,
// since it may hold the lock that other processes' claims need.
func (d *database) transact(ctx context.Context, mode txMode, f func(context.Context, session) error) error {
	idle := "3s"
	if mode.patient {
		idle = "30s"
	}
	setup := "SET LOCAL idle_in_transaction_session_timeout = '" + idle + "'; SET LOCAL search_path = " + migrate.Quote(d.schema) + "; " + mode.setup
	if d.recode {
		setup = "SET LOCAL client_encoding = 'UTF8'; " + setup
	}
	return d.guard(ctx, func(ctx context.Context) error {
		return d.pool.transact(ctx, mode.readOnly, setup, func(tx session) error { return f(ctx, tx) })
	})
}

// guard gives f a deadline, and notices a failover.
func (d *database) guard(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	if d.failover.Check(ctx) && ctx.Err() != nil { // That spent the caller's time, and says nothing new about the pool.
		return ctx.Err()
	}
	err := f(ctx)
	d.failover.Note(err, errors.Is(ctx.Err(), context.DeadlineExceeded))
	return err
}

func withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, usualTimeout)
}
