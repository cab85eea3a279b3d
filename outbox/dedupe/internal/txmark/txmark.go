// Package txmark marks an event in a consumer's SQL transaction.
package txmark

import (
	"context"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/internal/mark"
)

// Mark marks an event in tx, and reports whether it was marked already.
func Mark(ctx context.Context, values *sqlkv.Store, tx sqlkv.Session, consumer, eventID string, ttl time.Duration) (already bool, err error) {
	key, err := mark.Key(consumer, eventID)
	if err != nil {
		return false, err
	}
	if ttl, err = mark.TTL(ttl, mark.DefaultTTL); err != nil {
		return false, err
	}
	created, err := values.CreateIn(ctx, tx, key, []byte(mark.Done), ttl)
	var held []byte
	if err == nil && !created {
		held, err = values.GetIn(ctx, tx, key)
	}
	switch {
	case err != nil:
		return false, fmt.Errorf("dedupe: %w", err)
	case !created && string(held) != mark.Done:
		return false, dedupe.ErrInProgress
	}
	return !created, nil
}
