package pgstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// Renew implements [outbox.Store].
func (s *Store) Renew(ctx context.Context, lease outbox.Lease, ttl time.Duration) error {
	var held bool
	err := s.db.query(ctx, "UPDATE "+s.db.qualify("outbox_leases")+
		" SET expires_at = statement_timestamp() + $2::bigint * interval '1 microsecond' WHERE token = $1 RETURNING true",
		[]any{lease.Token, column.Micros(ttl)}, scanInto(&held))
	return fenced(held, err)
}

// Finish implements [outbox.Store].
func (s *Store) Finish(ctx context.Context, lease outbox.Lease, outcomes []outbox.Outcome) error {
	if err := driver.CheckOutcomes(lease, outcomes); err != nil {
		return err
	}
	err := s.finish(ctx, lease, outcomes, func(text string) string { return text })
	if sqlState(err) == untranslatableCharacter {
		// The database's encoding cannot hold a handler's error, which must not keep the batch from ending.
		err = s.finish(ctx, lease, outcomes, toASCII)
	}
	return err
}

func toASCII(text string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return '?'
		}
		return r
	}, text)
}

// unacked is an outcome as outbox_finish reads it.
type unacked struct {
	Status outbox.Status `json:"status"`
	Spent  bool          `json:"spent"`
	Delay  int64         `json:"delay"`
	Reason string        `json:"reason"`
	Error  string        `json:"error"`
	Code   string        `json:"code"`
}

func (s *Store) finish(ctx context.Context, lease outbox.Lease, outcomes []outbox.Outcome, clean func(string) string) error {
	var (
		others              = map[string]unacked{}
		keys                array
		acked, failed, held bool
	)
	for i, o := range outcomes {
		e := &lease.Entries[i]
		if e.Key != "" && (i == 0 || e.Key != lease.Entries[i-1].Key) {
			keys.add(e.Key)
		}
		if o.Status == outbox.StatusAcked {
			acked = true
			continue
		}
		if o.Status != outbox.StatusPending {
			o.Delay = 0
		}
		failed = failed || o.Error != ""
		others[e.ID] = unacked{o.Status, o.Spent, column.Micros(o.Delay), clean(o.Reason), clean(o.Error), clean(o.Code)}
	}
	var encoded any
	if len(others) > 0 {
		encoded = asJSON(others)
	}
	err := s.db.query(ctx, "SELECT "+s.db.qualify("outbox_finish")+"($1, $2, $3, $4, $5, $6)",
		[]any{lease.Topic, lease.Token, encoded, keys.literal(), acked, failed}, scanInto(&held))
	return fenced(held, err)
}

func fenced(held bool, err error) error {
	if err == nil && !held {
		return outbox.ErrLeaseLost
	}
	return err
}

// PauseKey implements [outbox.Store].
func (s *Store) PauseKey(ctx context.Context, topic, key string, delay time.Duration) error {
	if len(topic) > outbox.MaxNameSize || len(key) > outbox.MaxNameSize || !text.Storable(topic) || !text.Storable(key) {
		return errors.New("no message can have that topic or key")
	}
	if key == "" || delay <= 0 {
		return nil
	}
	if err := s.db.query(ctx, "SELECT FROM "+s.db.qualify("outbox_pause")+"($1, $2, $3)", []any{topic, key, column.Micros(delay)}, nil); err != nil {
		return fmt.Errorf("pause a key of %s: %w", topic, err)
	}
	return nil
}
