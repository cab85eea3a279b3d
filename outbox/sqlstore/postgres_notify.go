package sqlstore

import (
	"context"
	"database/sql"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	channel = "outbox_messages"
	// A quiet spell lasts a millisecond for each transaction in the one before,
	// within these bounds. So it grows only above 1,000 transactions a second.
	shortestSpell = 5 * time.Millisecond
	longestSpell  = 25 * time.Millisecond
	// slowestCheck bounds the time between two looks at a long transaction.
	slowestCheck  = 100 * time.Millisecond
	notifyTimeout = 5 * time.Second
)

// notifier keeps NOTIFY off a busy producer's path. A transaction that notifies
// holds a lock on the whole cluster while it commits, so such commits cannot
// share a flush. After one that does, the rest of a burst stay quiet, and a
// timer notifies for them once they have ended. The timer stops when no such
// transaction is open, or when the pool fails or is closed.
type notifier struct {
	db *sql.DB

	mu     sync.Mutex
	topics map[string]*quietTopic
}

// quietTopic is a topic for which a notification has just been sent.
type quietTopic struct {
	xids []string // the transactions that are owed one
}

// admit splits topics into those that an insert should notify itself, and those
// that it should pass to later.
func (n *notifier) admit(topics []string) (loud, quiet []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, topic := range topics {
		if n.topics[topic] != nil {
			quiet = append(quiet, topic)
			continue
		}
		loud = append(loud, topic)
		n.hush(topic, shortestSpell)
	}
	return loud, quiet
}

// later notifies the topics once the transaction xid has ended.
func (n *notifier) later(topics []string, xid string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, topic := range topics {
		if n.topics[topic] == nil {
			n.hush(topic, shortestSpell)
		}
		n.topics[topic].xids = append(n.topics[topic].xids, xid)
	}
}

func (n *notifier) hush(topic string, spell time.Duration) {
	n.topics[topic] = &quietTopic{}
	time.AfterFunc(spell, func() { n.flush(topic) })
}

// flush ends the topic's quiet spell, and sees its transactions out. A long one
// is followed here alone, so that it delays no other.
func (n *notifier) flush(topic string) {
	n.mu.Lock()
	xids := n.topics[topic].xids
	spell := min(max(shortestSpell, time.Duration(len(xids))*time.Millisecond), longestSpell)
	if delete(n.topics, topic); len(xids) > 0 {
		n.hush(topic, spell) // The burst may go on.
	}
	n.mu.Unlock()

	open := arrayOf(xids)
	for wait := spell / 5; open != "{}"; wait = min(2*wait, slowestCheck) {
		var err error
		if open, err = n.notifyEnded(topic, open); err != nil {
			return // The workers' poll finds the messages.
		}
		if open != "{}" {
			time.Sleep(wait)
		}
	}
}

// notifyEnded notifies if any of the transactions has ended, and returns the others.
func (n *notifier) notifyEnded(topic, xids string) (open string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), notifyTimeout)
	defer cancel()
	err = n.db.QueryRowContext(ctx, `
		SELECT coalesce(array_agg(xid) FILTER (WHERE NOT ended), '{}')::text,
			CASE WHEN bool_or(ended) THEN pg_notify('`+channel+`', $1)::text END
		FROM unnest($2::text[]) AS xid, pg_visible_in_snapshot(xid::xid8, pg_current_snapshot()) AS ended`,
		topic, xids).Scan(&open, new(sql.NullString))
	return open, err
}

func (p *postgres) notify(ctx context.Context, topic string) {
	// If this fails, the workers' poll finds the messages.
	_, _ = p.db.ExecContext(ctx, "SELECT pg_notify('"+channel+"', $1)", topic)
}

// listen opens a connection of its own, because one taken from a small pool
// for good could starve the claims.
func (p *postgres) listen(ctx context.Context, topic string, wake func()) error {
	cfg, err := p.connConfig(ctx)
	if err != nil {
		return err
	}
	if cfg == nil {
		return listenToNobody(ctx, wake)
	}
	cfg.OnNotification = nil // The copy would deliver to the connection that it came from.
	conn, err := pgx.ConnectConfig(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = conn.Close(ctx)
	}()
	if _, err := conn.Exec(ctx, "LISTEN "+channel); err != nil {
		return err
	}
	wake()
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		if notification.Payload == topic {
			wake()
		}
	}
}

// connConfig returns nil if the driver is not pgx.
func (p *postgres) connConfig(ctx context.Context) (cfg *pgx.ConnConfig, err error) {
	conn, err := p.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	err = conn.Raw(func(driverConn any) error {
		if c, ok := driverConn.(*stdlib.Conn); ok {
			cfg = c.Conn().Config()
		}
		return nil
	})
	return cfg, err
}

func listenToNobody(ctx context.Context, wake func()) error {
	wake()
	<-ctx.Done()
	return ctx.Err()
}
