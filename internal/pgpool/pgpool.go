// Package pgpool keeps a pool of Postgres connections usable behind a pooler and through a failover.
package pgpool

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// CheckTimeout is how long an idle connection has to show that it answers.
const CheckTimeout = 2 * time.Second

// readOnlyTransaction is Postgres's code for a write on a server that a failover has left behind.
const readOnlyTransaction = "25006"

// ErrNotPgx means that a pool's driver is not pgx.
var ErrNotPgx = errors.New("the pool's driver is not pgx")

// WithConn lends f one of db's connections, or returns [ErrNotPgx].
func WithConn(ctx context.Context, db *sql.DB, f func(*pgx.Conn) error) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	return conn.Raw(func(raw any) error {
		if c, ok := raw.(*stdlib.Conn); ok {
			return f(c.Conn())
		}
		return ErrNotPgx
	})
}

// Pooled reports whether conn leads to a pooler, which makes up the process id that it gives a client.
func Pooled(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var pid int64
	err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&pid)
	return err == nil && pid != int64(conn.PgConn().PID()), err
}

// ExecMode returns how statements must be sent on connections like conn. A pooler
// in transaction mode may not keep a prepared statement for its client.
func ExecMode(ctx context.Context, conn *pgx.Conn) (pgx.QueryExecMode, error) {
	mode := conn.Config().DefaultQueryExecMode
	pooled, err := Pooled(ctx, conn)
	if pooled && mode != pgx.QueryExecModeSimpleProtocol {
		mode = pgx.QueryExecModeExec
	}
	return mode, err
}

// Failover checks all of a pool's idle connections once one has been silent or read-only. A
// failover or a dropped route strikes them together, and otherwise each would cost a failure of its own.
type Failover struct {
	// DropUnusable closes the idle connections that are not [Writable].
	DropUnusable func(context.Context)

	suspect atomic.Bool
}

// Note takes the error of a statement, and whether its connection gave no answer.
func (f *Failover) Note(err error, silent bool) {
	var failure interface{ SQLState() string }
	if err != nil && (silent || errors.As(err, &failure) && failure.SQLState() == readOnlyTransaction) {
		f.suspect.Store(true)
	}
}

// Check goes before each statement. It reports whether it had reason to check the connections.
func (f *Failover) Check(ctx context.Context) bool {
	if !f.suspect.CompareAndSwap(true, false) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, CheckTimeout)
	defer cancel()
	f.DropUnusable(ctx)
	return true
}

// Writable reports whether a connection answers and can write.
func Writable(ctx context.Context, conn *pgx.Conn) bool {
	result := conn.PgConn().ExecParams(ctx, "SHOW transaction_read_only", nil, nil, nil, nil).Read()
	return result.Err == nil && len(result.Rows) == 1 && string(result.Rows[0][0]) == "off"
}

// DropUnusable is [Failover.DropUnusable] for database/sql.
func DropUnusable(ctx context.Context, db *sql.DB) {
	// Each check keeps its connection until all have one, or two might check the same.
	var taken, checks sync.WaitGroup
	idle := db.Stats().Idle
	taken.Add(idle)
	for range idle {
		checks.Go(func() {
			conn, err := db.Conn(ctx)
			taken.Done()
			if err != nil {
				return
			}
			defer func() { _ = conn.Close() }()
			defer taken.Wait()
			_ = conn.Raw(func(raw any) error {
				if c, ok := raw.(*stdlib.Conn); ok && Writable(ctx, c.Conn()) {
					return nil
				}
				return driver.ErrBadConn // Another driver's connections go unchecked.
			})
		})
	}
	checks.Wait()
}
