// Package pglisten receives Postgres's notifications on a connection of its
// own, and notices when that connection can no longer deliver them.
package pglisten

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	// checkAfter is how long the connection may be silent before it is checked.
	checkAfter = 5 * time.Second
	// timeout bounds connecting, and each statement.
	timeout = 5 * time.Second
)

var (
	// ErrNotPgx means that a pool's driver is not pgx, and so cannot listen.
	ErrNotPgx = errors.New("listening for notifications needs the pgx driver")
	// ErrPooler means that notifications do not get through. Trying again soon will not help.
	ErrPooler = errors.New("notifications do not get through the connection pooler, as in PgBouncer's transaction mode, so waking falls back to polling")
)

// Config returns the settings of one of db's connections, or [ErrNotPgx].
func Config(ctx context.Context, db *sql.DB) (cfg *pgx.ConnConfig, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	err = conn.Raw(func(driverConn any) error {
		c, ok := driverConn.(*stdlib.Conn)
		if !ok {
			return ErrNotPgx
		}
		cfg = c.Conn().Config()
		return nil
	})
	return cfg, err
}

// Listen calls ready once it is listening, and then notify with each payload on
// the channel. It returns when ctx ends or the connection is closed, silent or
// read-only. The caller may then call it again, and should assume at each ready
// that it has missed something.
//
// It connects anew, because a connection taken from a small pool for good could starve its other users.
func Listen(ctx context.Context, cfg *pgx.ConnConfig, channel string, ready func(), notify func(payload string)) error {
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

// Pooled reports whether conn leads to a pooler, which makes up the process id that it gives a client.
func Pooled(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var pid int64
	err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&pid)
	return err == nil && pid != int64(conn.PgConn().PID()), err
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
	pooled, err := Pooled(ctx, conn)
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
	var readOnly string
	if err := conn.QueryRow(ctx, "SHOW transaction_read_only").Scan(&readOnly); err != nil {
		return fmt.Errorf("check the listening connection: %w", err)
	}
	if readOnly == "on" {
		return errors.New("the listening connection is read-only")
	}
	return nil
}
