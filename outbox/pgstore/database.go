package pgstore

import (
	"context"
	"errors"
	"slices"
	"sync"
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
	spare    spare
	// bound has a *binding for each statement that bind has seen.
	bound sync.Map
}

func openDatabase[P Pool](ctx context.Context, p P) (*database, error) {
	pool, err := adapt(p)
	if err != nil {
		return nil, err
	}
	d := &database{pool: pool, failover: pgpool.Failover{DropUnusable: pool.dropUnusable}, spare: spare{turn: make(chan struct{}, 1)}}
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	err = pool.withConn(ctx, func(conn *pgx.Conn) error {
		mode, err := pgpool.ExecMode(ctx, conn)
		if mode != conn.Config().DefaultQueryExecMode {
			d.options = []any{mode}
		}
		if standard, ok := pool.(sqlPool); ok {
			standard.settings = conn.Config()
			d.pool = standard
		}
		return err
	})
	if native, ok := pool.(pgxPool); ok {
		native.unprepared = d.options != nil
		d.pool = native
	}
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
		return d.transact(ctx, txMode{}, func(ctx context.Context, tx transaction) error { return d.queryIn(ctx, tx, text, args, each) })
	}
	return d.guard(ctx, func(ctx context.Context) error { return d.queryIn(ctx, d.pool, text, args, each) })
}

// txMode describes a transaction.
type txMode struct {
	readOnly bool
	// patient says that it holds up no claim.
	patient bool
	// locks are the advisory locks that it begins by taking.
	locks []int64
}

// begin is the first statement of each transaction. Postgres ends the transaction if this process freezes,
// since it may hold a lock that other processes' claims need.
//
// The planner is kept on the indexes, whatever its statistics say. For the same reason the statements look up
// a list one value at a time, behind OFFSET 0: a plan that was made for a small table would treat = ANY as a filter.
//
// With row_security off, a role that a policy would show only some of the messages gets an error, and not a
// cursor that passes the others unseen.
const begin = `SELECT set_config('idle_in_transaction_session_timeout', $1, true),
	CASE WHEN $2 THEN set_config('client_encoding', 'UTF8', true) END,
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('enable_sort', 'off', true),
	set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true), set_config('plan_cache_mode', 'force_generic_plan', true),
	CASE WHEN $3 THEN set_config('row_security', 'off', true) END, (SELECT count(pg_advisory_xact_lock(n)) FROM unnest($4::bigint[]) n)`

func (d *database) transact(ctx context.Context, mode txMode, f func(context.Context, transaction) error) error {
	return d.guard(ctx, func(ctx context.Context) error { return d.transactOn(ctx, d.pool, mode, f) })
}

func (d *database) transactOn(ctx context.Context, on transactor, mode txMode, f func(context.Context, transaction) error) error {
	idle := "3s"
	if mode.patient {
		idle = "30s"
	}
	args := append(slices.Clip(d.options), idle, d.recode, mode.readOnly || mode.locks != nil, numbers(mode.locks))
	return on.transact(ctx, mode.readOnly, func(tx transaction) error {
		if err := tx.later(ctx, begin, args); err != nil {
			return err
		}
		return f(ctx, tx)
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
