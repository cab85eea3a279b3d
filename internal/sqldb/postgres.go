package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/patrolsync/patrolsync/internal/pglisten"
)

const (
	postgresConns  = 16
	connectTimeout = 10 * time.Second
	// statementTimeout bounds a statement whose caller gave it no deadline. It is
	// shorter than the outbox's default lease.
	statementTimeout = 20 * time.Second
	// A connection that has been idle for idleCheck is pinged before its next use, and has pingTimeout to answer.
	idleCheck   = time.Second
	pingTimeout = 2 * time.Second
)

func postgresConfig(rawURL string) (*pgx.ConnConfig, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(rawURL), "://")
	if scheme = strings.ToLower(scheme); scheme != "postgres" && scheme != "postgresql" {
		return nil, errors.New("a database URL starts with postgres://, postgresql:// or sqlite: and then names the database")
	}
	cfg, err := pgx.ParseConfig(scheme + "://" + rest)
	if err != nil {
		// pgx quotes the URL, and can miss the password in a malformed one.
		return nil, errors.New("the Postgres URL is malformed: expected postgres://user:password@host:port/database")
	}
	return cfg, nil
}

func openPostgres(ctx context.Context, rawURL string, timeout time.Duration) (*sql.DB, error) {
	cfg, err := postgresConfig(rawURL)
	if err != nil {
		return nil, err
	}
	if cfg.ConnectTimeout == 0 {
		cfg.ConnectTimeout = connectTimeout
	}
	h := &health{timeout: timeout}
	cfg.Tracer = h
	var pooled atomic.Bool
	db := stdlib.OpenDB(*cfg,
		stdlib.OptionBeforeConnect(func(_ context.Context, cfg *pgx.ConnConfig) error {
			if pooled.Load() {
				cfg.DefaultQueryExecMode = pgx.QueryExecModeExec
			}
			return nil
		}),
		stdlib.OptionAfterConnect(h.connected),
		stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return false }),
		stdlib.OptionResetSession(h.reuse))
	db.SetMaxOpenConns(postgresConns)
	db.SetMaxIdleConns(postgresConns)
	db.SetConnMaxIdleTime(5 * time.Minute)

	conn, err := db.Conn(ctx)
	if err == nil {
		err = errors.Join(conn.Raw(func(raw any) error {
			// A pooler in transaction mode may not keep a prepared statement for its client.
			behind, err := pglisten.Pooled(ctx, raw.(*stdlib.Conn).Conn())
			if behind && !strings.Contains(rawURL, "default_query_exec_mode") {
				pooled.Store(true)
				h.generation.Add(1)
			}
			return err
		}), conn.Close())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("connect to Postgres: %w", err), db.Close())
	}
	return db, nil
}

// health replaces all of a pool's connections once one is found silent or
// read-only. A failover or a dropped route strikes them together, and otherwise
// each would have to cost a failure of its own.
type health struct {
	// timeout, unless it is 0, bounds each statement that has no deadline.
	timeout    time.Duration
	generation atomic.Int64
}

// history is what health keeps about one connection.
type history struct {
	generation int64
	used       time.Time
}

const historyKey = "patrolsync"

func historyOf(conn *pgx.Conn) *history {
	if known, ok := conn.PgConn().CustomData()[historyKey].(*history); ok {
		return known
	}
	return &history{generation: -1} // It is not of the pool, but was opened with its settings.
}

// connected makes a new connection speak UTF-8, which Go's strings are. A database
// in SQL_ASCII cannot convert, and would only refuse to send what is not UTF-8.
func (h *health) connected(ctx context.Context, conn *pgx.Conn) error {
	conn.PgConn().CustomData()[historyKey] = &history{generation: h.generation.Load(), used: time.Now()}
	if status := conn.PgConn().ParameterStatus; status("client_encoding") == "UTF8" || status("server_encoding") == "SQL_ASCII" {
		return nil
	}
	_, err := conn.Exec(ctx, "SET client_encoding = 'UTF8'")
	return err
}

// reuse refuses an idle connection that may be bad, and database/sql then takes another.
func (h *health) reuse(ctx context.Context, conn *pgx.Conn) error {
	known := historyOf(conn)
	if known.generation != h.generation.Load() {
		return driver.ErrBadConn
	}
	if began := time.Now(); began.Sub(known.used) > idleCheck {
		ctx, cancel := context.WithTimeout(ctx, pingTimeout)
		defer cancel()
		if err := conn.Ping(ctx); err != nil {
			h.ended(conn, began, err)
			return driver.ErrBadConn
		}
	}
	return nil
}

// ended notes how a statement went. A caller's own short deadline says nothing about the connection.
func (h *health) ended(conn *pgx.Conn, began time.Time, err error) {
	known := historyOf(conn)
	known.used = time.Now()
	failure, _ := errors.AsType[*pgconn.PgError](err)
	silent := err != nil && failure == nil && conn.IsClosed() && time.Since(began) > time.Second
	if readOnly := failure != nil && failure.Code == "25006"; silent || readOnly {
		h.generation.CompareAndSwap(known.generation, known.generation+1)
	}
}

type statementKey struct{}

type statement struct {
	began  time.Time
	cancel context.CancelFunc
}

// TraceQueryStart implements [pgx.QueryTracer]. The statement runs under the context that it returns.
func (h *health) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	s := statement{time.Now(), func() {}}
	if _, bounded := ctx.Deadline(); !bounded && h.timeout > 0 {
		ctx, s.cancel = context.WithTimeout(ctx, h.timeout)
	}
	return context.WithValue(ctx, statementKey{}, s)
}

// TraceQueryEnd implements [pgx.QueryTracer].
func (h *health) TraceQueryEnd(ctx context.Context, conn *pgx.Conn, data pgx.TraceQueryEndData) {
	if s, ok := ctx.Value(statementKey{}).(statement); ok {
		s.cancel()
		h.ended(conn, s.began, data.Err)
	}
}
