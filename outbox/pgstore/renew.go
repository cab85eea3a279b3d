package pgstore

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/patrolsync/patrolsync/outbox/internal/hedge"
	"github.com/patrolsync/patrolsync/outbox/internal/micros"
)

const renew = `
	UPDATE outbox_leases SET expires_at = ` + nowMicros + ` + @ttl
	WHERE subscription = (SELECT id FROM outbox_subscriptions WHERE topic = @topic AND name = @name) AND id = @id AND token = @token AND ended_at = 0
	RETURNING true`

// Renew does not depend on the pool, since the handlers whose leases it keeps may hold every connection.
func (l log) Renew(ctx context.Context, topic, subscription string, id int64, token string, ttl time.Duration) (bool, error) {
	on := func(ctx context.Context, p transactor) (held bool, err error) {
		err = l.db.transactOn(ctx, p, txMode{}, func(ctx context.Context, in transaction) error {
			args := pgx.NamedArgs{"name": subscription, "id": id, "token": token, "ttl": micros.Of(ttl) + l.skew.Load()}
			return (&tx{log: l, in: in, topic: topic}).query(ctx, nil, renew, args, scanInto(&held))
		})
		return held, err
	}
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	return hedge.Do(ctx, min(ttl/10, time.Second),
		func(ctx context.Context) (held bool, err error) {
			err = l.db.guard(ctx, func(ctx context.Context) error {
				held, err = on(ctx, l.db.pool)
				return err
			})
			return held, err
		},
		func(ctx context.Context) (bool, error) { return l.db.spare.use(ctx, l.db.pool, on) })
}

// A spare is one connection beyond the pool's limit. It is open only while a renewal uses it or waits for it.
type spare struct {
	// turn is held by the one renewal that may use the fields below users.
	turn  chan struct{}
	users atomic.Int64
	conn  transactor
	close func()
}

func (s *spare) use(ctx context.Context, beside pool, f func(context.Context, transactor) (bool, error)) (held bool, err error) {
	s.users.Add(1)
	s.turn <- struct{}{} // Every user has a deadline. One that left without its turn could leave the connection open.
	broken := false
	defer func() {
		if last := s.users.Add(-1) == 0; s.conn != nil && (last || broken) {
			s.close()
			s.conn = nil
		}
		<-s.turn
	}()
	if err := ctx.Err(); err != nil {
		return false, err
	}
	if s.conn == nil {
		if s.conn, s.close, err = beside.extra(ctx); err != nil {
			return false, err
		}
	}
	held, err = f(ctx, s.conn)
	broken = err != nil
	return held, err
}

// extra copies the pool's settings with its hooks, which may fetch a password or set a role.
func (p pgxPool) extra(ctx context.Context) (transactor, func(), error) {
	cfg := p.pool.Config()
	cfg.MaxConns, cfg.MinConns, cfg.MinIdleConns = 1, 0, 0
	one, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, nil, err
	}
	// Closing waits for a connection that has gone silent, which the next renewal must not.
	return pgxPool{pgxSession{one}, one, p.unprepared}, func() { go one.Close() }, nil
}

// raising is held while a pool's limit is raised, so that no other store takes that for the program's own limit.
var raising = make(chan struct{}, 1)

// extra raises a full pool's limit for as long as it takes to connect, since database/sql offers no other
// way to a driver's settings and hooks. If the limit lies below database/sql, it copies pgx's settings.
func (p sqlPool) extra(ctx context.Context) (transactor, func(), error) {
	select {
	case raising <- struct{}{}:
		defer func() { <-raising }()
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	switch stats := p.pool.Stats(); {
	case stats.MaxOpenConnections > 0 && stats.OpenConnections >= stats.MaxOpenConnections:
		p.pool.SetMaxOpenConns(stats.OpenConnections + 1)
		defer p.pool.SetMaxOpenConns(stats.MaxOpenConnections)
		conn, err := p.pool.Conn(ctx)
		if err != nil {
			return nil, nil, err
		}
		return sqlTransactor{conn}, func() { _ = conn.Close() }, nil
	case p.settings != nil:
		one := stdlib.OpenDB(*p.settings)
		return sqlTransactor{one}, func() { _ = one.Close() }, nil
	}
	return nil, nil, errors.New("the pool's driver cannot open a connection beside it")
}
