// Package pglisten receives Postgres's notifications on a connection of its
// own, and notices when that connection can no longer deliver them.
package pglisten

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/patrolsync/patrolsync/internal/backoff"
	"github.com/patrolsync/patrolsync/internal/pgpool"
)

const (
	// checkAfter is how long the connection may be silent before it is checked.
	checkAfter = 5 * time.Second
	// timeout bounds connecting, and each statement.
	timeout = 5 * time.Second
	// Where notifications cannot arrive, the caller is told to poll this often, pollsPerTry times between tries.
	pollEvery   = 10 * time.Second
	pollsPerTry = 30
)

// ErrPooler means that notifications do not get through.
var ErrPooler = errors.New("notifications do not get through the connection pooler, as in PgBouncer's transaction mode, so waking falls back to polling")

// Listener remembers a pooler from one call of [Listener.Listen] to the next. Its zero value works.
type Listener struct{ pooled atomic.Bool }

// Listen calls ready once it is listening, and then notify with each payload on
// the channel. It returns when ctx ends or the connection is closed, silent or
// read-only. The caller may then call it again, and should assume at each ready
// that it has missed something.
//
// After [ErrPooler], and with a driver other than pgx, it only calls ready every
// few seconds, and tries again after some minutes.
//
// withConn lends a connection of the pool, whose settings are copied. One that was
// taken from a small pool for good could starve its other users.
func (l *Listener) Listen(ctx context.Context, withConn func(context.Context, func(*pgx.Conn) error) error,
	channel string, ready func(), notify func(payload string),
) error {
	for deaf := l.pooled.Load(); ; deaf = true {
		for i := 0; deaf && i < pollsPerTry; i++ {
			ready()
			if err := backoff.Sleep(ctx, pollEvery); err != nil {
				return err
			}
		}
		var cfg *pgx.ConnConfig
		borrowing, cancel := context.WithTimeout(ctx, timeout)
		err := withConn(borrowing, func(conn *pgx.Conn) error {
			cfg = conn.Config()
			return nil
		})
		if cancel(); err == nil {
			err = listen(ctx, cfg, channel, ready, notify)
		}
		if !errors.Is(err, pgpool.ErrNotPgx) {
			l.pooled.Store(errors.Is(err, ErrPooler))
			return err
		}
	}
}

func listen(ctx context.Context, cfg *pgx.ConnConfig, channel string, ready func(), notify func(payload string)) error {
	conn, err := connect(ctx, cfg)
	if err != nil {
		return err
	}
	defer hangUp(ctx, conn)
	if err := subscribe(ctx, cfg, conn, channel); err != nil {
		return err
	}
	ready()
	for {
		n, err := wait(ctx, conn, checkAfter)
		switch {
		case err != nil:
			return err
		case n == nil:
			if err := checkWritable(ctx, conn); err != nil {
				return err
			}
		case n.Channel == channel:
			notify(n.Payload)
		}
	}
}

func connect(ctx context.Context, cfg *pgx.ConnConfig) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, max(timeout, cfg.ConnectTimeout))
	defer cancel()
	cfg = cfg.Copy()
	cfg.OnNotification = nil // The copy would deliver to the connection that it came from.
	cfg.DefaultQueryExecMode = pgx.QueryExecModeExec
	cfg.RuntimeParams["client_encoding"] = "UTF8"
	return pgx.ConnectConfig(ctx, cfg)
}

func hangUp(ctx context.Context, conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = conn.Close(ctx)
}

func subscribe(ctx context.Context, cfg *pgx.ConnConfig, conn *pgx.Conn, channel string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	pooled, err := pgpool.Pooled(ctx, conn)
	if err == nil && pooled {
		err = checkDelivery(ctx, cfg, conn)
	}
	if err == nil {
		_, err = conn.Exec(ctx, "LISTEN "+pgx.Identifier{channel}.Sanitize())
	}
	return err
}

// checkDelivery sends conn a notification from a second connection. A pooler in
// transaction mode accepts LISTEN, and then drops what arrives.
func checkDelivery(ctx context.Context, cfg *pgx.ConnConfig, conn *pgx.Conn) error {
	sender, err := connect(ctx, cfg)
	if err != nil {
		return err
	}
	defer hangUp(ctx, sender)
	// The channel is always the same, since a pooler's server connections stay subscribed to it.
	const channel = "patrolsync_probe"
	if _, err := conn.Exec(ctx, "LISTEN "+channel); err != nil {
		return err
	}
	probe := rand.Text()
	if _, err := sender.Exec(ctx, "SELECT pg_notify($1, $2)", channel, probe); err != nil {
		return err
	}
	for {
		switch n, err := wait(ctx, conn, 2*time.Second); {
		case err != nil:
			return err
		case n == nil:
			return ErrPooler
		case n.Payload == probe:
			return nil
		}
	}
}

// wait returns nil if nothing arrives in time.
func wait(ctx context.Context, conn *pgx.Conn, limit time.Duration) (*pgconn.Notification, error) {
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	n, err := conn.WaitForNotification(waiting)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && waiting.Err() != nil && !conn.IsClosed():
		return n, nil
	}
	return n, err
}

// checkWritable fails on a server that a failover has left behind, where nobody will notify again.
func checkWritable(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if !pgpool.Writable(ctx, conn) {
		return errors.New("the listening connection is silent or read-only")
	}
	return nil
}
