package push

import (
	"context"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	// perNotice keeps a payload under NOTIFY's limit of 8,000 bytes.
	perNotice = 50
	// sendGap gathers a burst, since each NOTIFY takes a lock on all of Postgres.
	sendGap     = 5 * time.Millisecond
	sendTimeout = 3 * time.Second
	retryAfter  = time.Second
)

type notice struct {
	From   string  `json:"from"`
	Events []Event `json:"events"`
}

// Run exchanges events with the other replicas until ctx ends.
func (b *Bus) Run(ctx context.Context) error {
	if b.channel == "" {
		<-ctx.Done()
		return nil
	}
	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(func() {
		for ctx.Err() == nil {
			b.backOff(ctx, "listen_failed", b.listen(ctx))
		}
	})
	for {
		select {
		case <-ctx.Done():
			b.backOff(ctx, "send_failed", b.send(ctx))
			return nil
		case <-b.wake:
			b.backOff(ctx, "send_failed", b.send(ctx))
			time.Sleep(sendGap)
		}
	}
}

func (b *Bus) backOff(ctx context.Context, event string, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	b.failures.Inc()
	b.log.Warn("push between replicas is delayed", "event", event, "error", err)
	select {
	case <-ctx.Done():
	case <-time.After(retryAfter):
	}
}

func (b *Bus) queue(events ...Event) {
	b.mu.Lock()
	for _, e := range events {
		b.unsent[e] = struct{}{}
	}
	b.mu.Unlock()
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

// send outlasts ctx, so that a stopping replica's last changes are announced.
func (b *Bus) send(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendTimeout)
	defer cancel()
	b.mu.Lock()
	events := slices.Collect(maps.Keys(b.unsent))
	clear(b.unsent)
	b.mu.Unlock()
	for len(events) > 0 {
		n := min(len(events), perNotice)
		payload, err := json.Marshal(notice{From: b.replica, Events: events[:n]})
		if err == nil {
			_, err = b.db.DB.ExecContext(ctx, "SELECT pg_notify($1, $2)", b.channel, string(payload))
		}
		if err != nil {
			b.queue(events...)
			return err
		}
		events = events[n:]
	}
	return nil
}

func (b *Bus) listen(ctx context.Context) error {
	conn, err := b.db.DB.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Raw(func(raw any) error {
		// ErrBadConn keeps a connection that still listens out of the pool.
		return errors.Join(b.receive(ctx, raw.(*stdlib.Conn).Conn()), driver.ErrBadConn)
	})
}

func (b *Bus) receive(ctx context.Context, conn *pgx.Conn) error {
	if _, err := conn.Exec(ctx, "LISTEN "+b.channel); err != nil {
		return err
	}
	b.log.Debug("listening to the other replicas", "event", "bus_listening")
	b.deliver(Event{Kind: Missed})
	for {
		received, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		var n notice
		if json.Unmarshal([]byte(received.Payload), &n) != nil {
			n.Events = []Event{{Kind: Missed}}
		}
		if n.From == b.replica {
			continue
		}
		for _, e := range n.Events {
			b.deliver(e)
		}
	}
}
