package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"math"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/patrolsync/patrolsync/internal/pgpool"
)

// Pool is what a store runs on. A *sql.DB may use any Postgres driver.
type Pool interface {
	*pgxpool.Pool | *sql.DB
}

// row is the current row of a result.
type row interface{ Scan(targets ...any) error }

// session runs statements on a pool or in a transaction, of pgx or of database/sql.
type session interface {
	// query calls each, which may be nil, for every row.
	query(ctx context.Context, text string, args []any, each func(row) error) error
}

// A transaction is a session that can also hold a statement back, to send it with the next query or the commit.
type transaction interface {
	session
	// later runs a statement whose result is not needed. Its error may come from a later call.
	later(ctx context.Context, text string, args []any) error
}

// oneByOne is a transaction that holds nothing back.
type oneByOne struct{ session }

func (o oneByOne) later(ctx context.Context, text string, args []any) error {
	return o.query(ctx, text, args, nil)
}

type transactor interface {
	// transact runs f in a transaction: at READ COMMITTED, or else read-only and from one snapshot.
	transact(ctx context.Context, readOnly bool, f func(transaction) error) error
}

type pool interface {
	session
	transactor
	// size is the most connections that it opens.
	size() int
	// extra returns a connection that does not count against the pool's limit, and a function that closes it.
	extra(ctx context.Context) (transactor, func(), error)
	// dropUnusable closes the idle connections that are read-only, or that do not answer before ctx ends.
	dropUnusable(ctx context.Context)
	// withConn lends f a connection, or returns [pgpool.ErrNotPgx].
	withConn(ctx context.Context, f func(*pgx.Conn) error) error
	// withSQL lends f the pool as a *sql.DB.
	withSQL(f func(*sql.DB) error) error
}

func adapt[P Pool](p P) (pool, error) {
	switch p := any(p).(type) {
	case *pgxpool.Pool:
		if p != nil {
			return pgxPool{pgxSession: pgxSession{p}, pool: p}, nil
		}
	case *sql.DB:
		if p != nil {
			return sqlPool{sqlSession: sqlSession{p}, sqlTransactor: sqlTransactor{p}, pool: p}, nil
		}
	}
	return nil, errors.New("the pool is nil")
}

// scanInto reads a result of one row.
func scanInto(targets ...any) func(row) error {
	return func(r row) error { return r.Scan(targets...) }
}

// appendTo reads a result of one column.
func appendTo[T any](all *[]T) func(row) error {
	return func(r row) error {
		var value T
		err := r.Scan(&value)
		*all = append(*all, value)
		return err
	}
}

func eachRow(rows interface {
	row
	Next() bool
	Err() error
}, each func(row) error,
) error {
	for rows.Next() {
		if each == nil {
			continue
		}
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

type pgxSession struct {
	db interface {
		Query(ctx context.Context, text string, args ...any) (pgx.Rows, error)
	}
}

func (s pgxSession) query(ctx context.Context, text string, args []any, each func(row) error) error {
	rows, err := s.db.Query(ctx, text, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return eachRow(rows, each)
}

type pgxPool struct {
	pgxSession
	pool *pgxpool.Pool
	// unprepared says that statements come with a [pgx.QueryExecMode], which a batch would ignore.
	unprepared bool
}

func (p pgxPool) transact(ctx context.Context, readOnly bool, f func(transaction) error) error {
	begin := "BEGIN ISOLATION LEVEL READ COMMITTED"
	if readOnly {
		begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
	}
	if p.unprepared {
		return pgx.BeginTxFunc(ctx, p.pool, pgx.TxOptions{BeginQuery: begin}, func(tx pgx.Tx) error { return f(oneByOne{pgxSession{tx}}) })
	}
	return p.withConn(ctx, func(conn *pgx.Conn) error {
		tx := &pipeline{conn: conn}
		tx.held.Queue(begin)
		err := f(tx)
		if err == nil {
			err = tx.query(ctx, "COMMIT", nil, nil)
		}
		if err != nil && !conn.IsClosed() && conn.PgConn().TxStatus() != 'I' {
			_, _ = conn.Exec(ctx, "ROLLBACK") // If this fails, the pool closes the connection.
		}
		return err
	})
}

// A pipeline is a transaction on pgx, which sends the statements that it has held back in one round trip with the next.
type pipeline struct {
	conn *pgx.Conn
	held pgx.Batch
}

func (p *pipeline) later(_ context.Context, text string, args []any) error {
	p.held.Queue(text, args...)
	return nil
}

func (p *pipeline) query(ctx context.Context, text string, args []any, each func(row) error) error {
	batch := p.held
	p.held = pgx.Batch{}
	batch.Queue(text, args...).Query(func(rows pgx.Rows) error { return eachRow(rows, each) })
	return p.conn.SendBatch(ctx, &batch).Close()
}

func (p pgxPool) size() int { return int(p.pool.Stat().MaxConns()) }

func (p pgxPool) dropUnusable(ctx context.Context) {
	var checks sync.WaitGroup
	for _, conn := range p.pool.AcquireAllIdle(ctx) {
		checks.Go(func() {
			defer conn.Release()
			if !pgpool.Writable(ctx, conn.Conn()) {
				_ = conn.Conn().Close(ctx)
			}
		})
	}
	checks.Wait()
}

func (p pgxPool) withConn(ctx context.Context, f func(*pgx.Conn) error) error {
	return p.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return f(conn.Conn()) })
}

func (p pgxPool) withSQL(f func(*sql.DB) error) error {
	db := stdlib.OpenDBFromPool(p.pool)
	return errors.Join(f(db), db.Close())
}

type sqlSession struct {
	db interface {
		QueryContext(ctx context.Context, text string, args ...any) (*sql.Rows, error)
	}
}

func (s sqlSession) query(ctx context.Context, text string, args []any, each func(row) error) error {
	rows, err := s.db.QueryContext(ctx, text, args...) //nolint:rowserrcheck // eachRow checks it.
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	return eachRow(rows, each)
}

type sqlPool struct {
	sqlSession
	sqlTransactor
	pool *sql.DB
	// settings are those of its connections, if its driver is pgx.
	settings *pgx.ConnConfig
}

// sqlTransactor runs transactions on a pool or a connection of database/sql.
type sqlTransactor struct {
	on interface {
		BeginTx(ctx context.Context, options *sql.TxOptions) (*sql.Tx, error)
	}
}

func (p sqlTransactor) transact(ctx context.Context, readOnly bool, f func(transaction) error) error {
	options := sql.TxOptions{Isolation: sql.LevelReadCommitted}
	if readOnly {
		options = sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}
	}
	tx, err := p.on.BeginTx(ctx, &options)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := f(oneByOne{sqlSession{tx}}); err != nil {
		return err
	}
	return tx.Commit()
}

func (p sqlPool) size() int { return cmp.Or(p.pool.Stats().MaxOpenConnections, math.MaxInt) }

func (p sqlPool) dropUnusable(ctx context.Context) { pgpool.DropUnusable(ctx, p.pool) }

func (p sqlPool) withConn(ctx context.Context, f func(*pgx.Conn) error) error {
	return pgpool.WithConn(ctx, p.pool, f)
}

func (p sqlPool) withSQL(f func(*sql.DB) error) error { return f(p.pool) }
