package sqldb

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/patrolsync/patrolsync/internal/pgpool"
)

const (
	postgresConns  = 16
	connectTimeout = 10 * time.Second
	// statementTimeout bounds a statement whose caller gave it no deadline. It is
	// shorter than the outbox's default lease.
	statementTimeout = 20 * time.Second
	// A connection that has been idle for idleCheck is pinged before its next use.
	idleCheck = time.Second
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
	probe, err := pgx.ConnectConfig(ctx, cfg)
	if err == nil {
		cfg.DefaultQueryExecMode, err = pgpool.ExecMode(ctx, probe)
		err = errors.Join(err, probe.Close(ctx))
	}
	if err != nil {
		return nil, fmt.Errorf("connect to Postgres: %w", err)
	}
	h := &health{timeout: timeout}
	cfg.Tracer = h
	db := stdlib.OpenDB(*cfg, stdlib.OptionAfterConnect(speakUTF8), stdlib.OptionResetSession(h.reuse),
		stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return false }))
	h.failover.DropUnusable = func(ctx context.Context) { pgpool.DropUnusable(ctx, db) }
	db.SetMaxOpenConns(postgresConns)
	db.SetMaxIdleConns(postgresConns)
	db.SetConnMaxIdleTime(5 * time.Minute)
	return db, nil
}

// speakUTF8 makes a new connection use the encoding of Go's strings. A database
// in SQL_ASCII cannot convert, and would only refuse to send what is not UTF-8.
func speakUTF8(ctx context.Context, conn *pgx.Conn) error {
	if status := conn.PgConn().ParameterStatus; status("client_encoding") == "UTF8" || status("server_encoding") == "SQL_ASCII" {
		return nil
	}
	_, err := conn.Exec(ctx, "SET client_encoding = 'UTF8'")
	return err
}

// health watches every statement of a pool, to bound it and to notice a failover.
type health struct {
	// timeout, unless it is 0, bounds each statement that has no deadline.
	timeout  time.Duration
	failover pgpool.Failover
}

// lastUsed is the key under which a connection's custom data has the end of its last statement.
const lastUsed = "patrolsync"

// reuse refuses an idle connection that may be bad, and database/sql then takes another.
func (h *health) reuse(ctx context.Context, conn *pgx.Conn) error {
	if h.failover.Check(ctx) {
		return driver.ErrBadConn
	}
	if used, _ := conn.PgConn().CustomData()[lastUsed].(time.Time); time.Since(used) > idleCheck {
		pinging, cancel := context.WithTimeout(ctx, pgpool.CheckTimeout)
		defer cancel()
		if err := conn.Ping(pinging); err != nil {
			h.failover.Note(err, ctx.Err() == nil)
			return driver.ErrBadConn
		}
	}
	return nil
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
		conn.PgConn().CustomData()[lastUsed] = time.Now()
		// A caller's own short deadline says nothing about the connection.
		h.failover.Note(data.Err, conn.IsClosed() && time.Since(s.began) > time.Second)
	}
}
