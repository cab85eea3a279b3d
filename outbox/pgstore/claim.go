package pgstore

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// overdueWait is the NextDue for something that is due but locked by someone else.
const overdueWait = 10 * time.Millisecond

// lockedBatches is how many batches one claim sets aside because an open transaction has locked
// their messages. With no limit, an open edit of the whole table would keep claims writing for as long as it lasts.
const lockedBatches = 20

// Claim implements [outbox.Store].
func (s *Store) Claim(ctx context.Context, req outbox.ClaimRequest) (outbox.Claim, error) {
	if err := driver.CheckClaim(req); err != nil {
		return outbox.Claim{}, err
	}
	claim, err := s.claim(ctx, req)
	if err != nil {
		return outbox.Claim{}, fmt.Errorf("claim from %s: %w", req.Topic, err)
	}
	return claim, nil
}

// claim calls take until it has a batch, has nothing more to look through, or has used half its time.
func (s *Store) claim(ctx context.Context, req outbox.ClaimRequest) (outbox.Claim, error) {
	req.Limit, req.MaxAttempts = min(req.Limit, math.MaxInt32), min(req.MaxAttempts, math.MaxInt32)
	began := time.Now()
	for collided, locked := false, 0; ; {
		t := taken{lease: outbox.Lease{Topic: req.Topic, Token: rand.Text()}}
		err := s.take(ctx, req, &t)
		switch {
		case sqlState(err) == serializationFailure && !collided: // A message was cancelled or edited just then.
			collided = true
		case err != nil:
			return outbox.Claim{}, err
		case len(t.lease.Entries) > 0:
			return outbox.Claim{Lease: t.lease, Alone: t.Alone}, s.fetchLarge(ctx, t.lease)
		case t.Locked && locked < lockedBatches:
			locked++
		case t.Locked || !t.Again:
			return outbox.Claim{Alone: t.Alone, NextDue: t.nextDue()}, nil
		case driver.ShortOfTime(ctx, began):
			return outbox.Claim{More: true}, nil
		}
	}
}

func readerOf(req outbox.ClaimRequest) reader { return reader{req.Topic, req.Ordered, req.PerKey} }

// taken is the result of one call to the database.
type taken struct {
	findings
	Alone bool `json:"alone"`
	// Again says that nothing was claimed, but that there is more to look through.
	Again bool `json:"again"`
	// Locked says that nothing was claimed, because an open transaction has locked a message of the batch. Its key is now paused.
	Locked  bool   `json:"locked"`
	NextDue *int64 `json:"next_due"`

	lease outbox.Lease
}

func (t *taken) nextDue() time.Duration {
	switch {
	case t.NextDue == nil:
		return 0
	case *t.NextDue <= 0:
		return overdueWait
	}
	return column.FromMicros(*t.NextDue)
}

// put adds the entry whose place in the batch, counted from 1, is given.
func (t *taken) put(place int, e outbox.Entry) {
	e.Topic = t.lease.Topic
	t.lease.Entries = append(t.lease.Entries, make([]outbox.Entry, max(0, place-len(t.lease.Entries)))...)
	t.lease.Entries[place-1] = e
}

// request is outbox_claim's p_request.
type request struct {
	Owner       string `json:"owner"`
	Limit       int    `json:"limit"`
	TTL         int64  `json:"ttl"`
	MaxAttempts int    `json:"max_attempts"`
	MaxBytes    int    `json:"max_bytes,omitempty"`
	PerKey      bool   `json:"per_key"`
	Ordered     bool   `json:"ordered"`
	Idle        bool   `json:"idle"`
	Suspects    int    `json:"suspects"`
	AloneAfter  int    `json:"alone_after"`
	Chunk       int    `json:"chunk"`
	Error       string `json:"error"`
}

func (s *Store) take(ctx context.Context, req outbox.ClaimRequest, t *taken) error {
	look, err := s.positions.begin(ctx, readerOf(req))
	if err != nil {
		return err
	}
	settings := asJSON(request{
		Owner: req.Owner, Limit: req.Limit, TTL: column.Micros(req.TTL), MaxAttempts: req.MaxAttempts, MaxBytes: max(0, req.MaxBytes),
		PerKey: req.PerKey, Ordered: req.Ordered, Idle: req.Idle, Suspects: min(max(1, req.Suspects), math.MaxInt32),
		AloneAfter: driver.AloneAfter, Chunk: chunk, Error: driver.ExpiredAlone,
	})
	var (
		place   int
		c       content
		targets = append([]any{&place}, c.targets()...)
	)
	err = s.db.query(ctx, "SELECT * FROM "+s.db.qualify("outbox_claim")+"($1, $2, $3::text::jsonb, $4::text::jsonb)",
		[]any{req.Topic, t.lease.Token, settings, asJSON(look.from)}, func(r row) error {
			c = content{}
			if err := r.Scan(targets...); err != nil {
				return err
			}
			if place == 0 {
				return json.Unmarshal(c.Payload, t)
			}
			if t.lease.Entries == nil {
				t.lease.Entries = make([]outbox.Entry, 0, min(req.Limit, 100))
			}
			t.put(place, c.entry())
			return nil
		})
	if err != nil {
		s.positions.abandon(look, errors.Is(err, context.DeadlineExceeded) || sqlState(err) == queryCanceled)
		return err
	}
	if s.positions.end(look, &t.findings) && !t.Alone {
		t.Again = true
	}
	if len(t.lease.Entries) == 0 && !t.Again {
		return s.positions.sampleIfDue(ctx, claimsPerSample) // No message waits for it now.
	}
	return nil
}

// fetchLarge fills in the contents that a claim left out.
func (s *Store) fetchLarge(ctx context.Context, lease outbox.Lease) error {
	var ids []string
	for _, e := range lease.Entries {
		if e.Payload == nil {
			ids = append(ids, e.ID)
		}
	}
	if ids == nil {
		return nil
	}
	found, err := s.Lookup(ctx, lease.Topic, ids...)
	if err != nil {
		return err
	}
	if len(found) < len(ids) {
		return outbox.ErrLeaseLost
	}
	for i, e := range lease.Entries {
		if e.Payload == nil {
			lease.Entries[i].Message = found[e.ID].Message
		}
	}
	return nil
}
