package push

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/internal/backoff"
	"github.com/patrolsync/patrolsync/internal/pglisten"
	"github.com/patrolsync/patrolsync/internal/pgpool"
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
		b.watchFile(ctx)
		return nil
	}
	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(func() { b.listen(ctx) })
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
	_ = backoff.Sleep(ctx, retryAfter) // The callers look at ctx themselves.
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

// listen hears the other replicas until ctx ends.
func (b *Bus) listen(ctx context.Context) {
	ready := func() {
		b.log.Debug("listening to the other replicas", "event", "bus_listening")
		b.deliver(Event{Kind: Missed})
	}
	withConn := func(ctx context.Context, f func(*pgx.Conn) error) error { return pgpool.WithConn(ctx, b.db.DB, f) }
	var listener pglisten.Listener
	for ctx.Err() == nil {
		b.backOff(ctx, "listen_failed", listener.Listen(ctx, withConn, b.channel, ready, b.receive))
	}
}

func (b *Bus) receive(payload string) {
	var n notice
	if json.Unmarshal([]byte(payload), &n) != nil {
		n.Events = []Event{{Kind: Missed}}
	}
	if n.From != b.replica {
		for _, e := range n.Events {
			b.deliver(e)
		}
	}
}
