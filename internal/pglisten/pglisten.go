// Package pglisten receives Postgres's notifications on a connection of its
// own, and notices when that connection can no longer deliver them.
package pglisten

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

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
// withConn lends a connection of the pool, whose settings are copied. Listening
// never holds a place in the pool, which could starve the other users of a small one.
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
		err := listen(ctx, withConn, channel, ready, notify)
		if !errors.Is(err, pgpool.ErrNotPgx) {
			l.pooled.Store(errors.Is(err, ErrPooler))
			return err
		}
	}
}

func listen(ctx context.Context, lend lender, channel string, ready func(), notify func(payload string)) error {
	s, err := open(ctx, lend)
	if err != nil {
		return err
	}
	defer s.hangUp(ctx)
	if err := s.subscribe(ctx, lend, channel); err != nil {
		return err
	}
	ready()
	for {
		n, err := s.wait(ctx, checkAfter)
		switch {
		case err != nil:
			return err
		case n == nil:
			if err := s.checkWritable(ctx); err != nil {
				return err
			}
		case n.Channel == channel:
			notify(n.Payload)
		}
	}
}

func (s *session) subscribe(ctx context.Context, lend lender, channel string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	pid, err := s.run(ctx, "SELECT pg_backend_pid()")
	if err == nil && pid != fmt.Sprint(s.conn.PID()) { // A pooler makes up the process id that it gives a client.
		err = s.checkDelivery(ctx, lend)
	}
	if err == nil {
		_, err = s.run(ctx, "LISTEN "+pgx.Identifier{channel}.Sanitize())
	}
	return err
}

// checkDelivery sends s a notification from a second connection. A pooler in
// transaction mode accepts LISTEN, and then drops what arrives.
func (s *session) checkDelivery(ctx context.Context, lend lender) error {
	sender, err := open(ctx, lend)
	if err != nil {
		return err
	}
	defer sender.hangUp(ctx)
	// The channel is always the same, since a pooler's server connections stay subscribed to it.
	const channel = "patrolsync_probe"
	if _, err := s.run(ctx, "LISTEN "+channel); err != nil {
		return err
	}
	probe := rand.Text()
	if _, err := sender.run(ctx, "NOTIFY "+channel+", '"+probe+"'"); err != nil {
		return err
	}
	for {
		switch n, err := s.wait(ctx, 2*time.Second); {
		case err != nil:
			return err
		case n == nil:
			return ErrPooler
		case n.Payload == probe:
			return nil
		}
	}
}

// checkWritable fails on a server that a failover has left behind, where nobody will notify again.
func (s *session) checkWritable(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if readOnly, err := s.run(ctx, "SHOW transaction_read_only"); err != nil || readOnly != "off" {
		return errors.New("the listening connection is silent or read-only")
	}
	return nil
}
