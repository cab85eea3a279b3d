package pglisten

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A lender lends f a connection of a pool.
type lender = func(ctx context.Context, f func(*pgx.Conn) error) error

// session is a connection outside any pool, with the notifications that it has yet to hand over.
type session struct {
	conn  *pgconn.PgConn
	heard []*pgconn.Notification
}

// open logs in with the settings of a connection of the pool. Their password may have
// expired since, as IAM tokens do, and only the pool can get a new one. The session
// then takes over one of the pool's connections, which the pool replaces.
func open(ctx context.Context, lend lender) (*session, error) {
	s := &session{}
	var cfg *pgconn.Config
	err := borrow(ctx, lend, func(_ context.Context, conn *pgx.Conn) error {
		cfg = &conn.Config().Config
		return nil
	})
	if err != nil {
		return nil, err
	}
	cfg.OnNotification = s.hear
	cfg.RuntimeParams["client_encoding"] = "UTF8"
	connecting, cancel := context.WithTimeout(ctx, max(timeout, cfg.ConnectTimeout))
	defer cancel()
	if s.conn, err = pgconn.ConnectConfig(connecting, cfg); loginRefused(err) {
		err = borrow(ctx, lend, s.takeOver)
	}
	return s, err
}

func borrow(ctx context.Context, lend lender, f func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return lend(ctx, func(conn *pgx.Conn) error { return f(ctx, conn) })
}

// loginRefused reports whether err is of Postgres's class for authorization, or PgBouncer's code for the same.
func loginRefused(err error) bool {
	var failure *pgconn.PgError
	return errors.As(err, &failure) && (strings.HasPrefix(failure.Code, "28") || failure.Code == "08P01")
}

// takeOver moves the socket of lent to s. The pool finds lent closed, and drops it.
func (s *session) takeOver(ctx context.Context, lent *pgx.Conn) error {
	old := lent.PgConn()
	if err := old.Exec(ctx, "SET client_encoding = 'UTF8'").Close(); err != nil {
		return err
	}
	if err := old.SyncConn(ctx); err != nil {
		return err
	}
	parts, err := old.Hijack()
	if err != nil {
		return err
	}
	select {
	case <-old.CleanupDone():
	default:
		close(old.CleanupDone()) // Hijack leaves it open, and pgxpool would wait 15 s for it before opening another.
	}
	parts.Config = parts.Config.Copy()
	parts.Config.OnNotification = s.hear
	s.conn, err = pgconn.Construct(parts)
	return err
}

func (s *session) hear(_ *pgconn.PgConn, n *pgconn.Notification) { s.heard = append(s.heard, n) }

func (s *session) hangUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = s.conn.Close(ctx)
}

// run runs a statement, and returns the first value of its result, if it has one.
func (s *session) run(ctx context.Context, statement string) (string, error) {
	result := s.conn.ExecParams(ctx, statement, nil, nil, nil, nil).Read()
	if len(result.Rows) == 0 {
		return "", result.Err
	}
	return string(result.Rows[0][0]), result.Err
}

// wait returns nil if nothing arrives in time.
func (s *session) wait(ctx context.Context, limit time.Duration) (*pgconn.Notification, error) {
	if len(s.heard) == 0 {
		waiting, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		err := s.conn.WaitForNotification(waiting)
		if err != nil && ctx.Err() == nil && (waiting.Err() == nil || s.conn.IsClosed()) {
			return nil, err
		}
	}
	if ctx.Err() != nil || len(s.heard) == 0 {
		return nil, ctx.Err()
	}
	n := s.heard[0]
	s.heard = s.heard[1:]
	return n, nil
}
