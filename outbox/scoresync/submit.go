package scoresync

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
)

// ErrKeyReused means that the user has already used the key for other awards
// or another section.
var ErrKeyReused = errors.New("scoresync: the idempotency key was used for a different submission")

// The wait for a result polls too, since another replica may do the work.
const firstPoll, lastPoll = 25 * time.Millisecond, 250 * time.Millisecond

// Receipt is the state of a stored submission.
type Receipt struct {
	BatchID string
	// Replayed is true if the key had been used for this submission before.
	Replayed bool
	// Awards are in the order in which they were first submitted.
	Awards []Award
	// Unapplied counts the awards that are not in OSM's total.
	Unapplied int
	// Wait explains one of those: the one that will take longest.
	Wait Wait
}

// Submit stores the awards. It needs neither OSM nor the cache for that, and
// once it returns a Receipt they are accepted. After an error other than
// *InvalidError, ErrKeyReused or patrolcache.ErrNoAccess, repeat the call with
// the same key.
//
// Unless the submission is for the background, Submit then waits for the
// result, for Config.InteractiveWait at most. Cancelling ctx ends the wait and
// never a write.
func (s *Service) Submit(ctx context.Context, sub Submission) (Receipt, error) {
	sub, err := sub.Clean()
	if err != nil {
		return Receipt{}, err
	}
	account, err := s.cfg.Cache.Authorize(ctx, sub.UserID, sub.SectionID)
	if err != nil {
		return Receipt{}, err
	}

	batch := Batch{ID: s.cfg.NewID(), UserID: sub.UserID, Key: sub.Key, Fingerprint: sub.Fingerprint(), CreatedAt: s.now()}
	names := s.patrolNames(ctx, sub.SectionID)
	awards, messages := make([]Award, len(sub.Updates)), make([]outbox.Message, len(sub.Updates))
	for i, u := range sub.Updates {
		awards[i] = Award{
			ID: s.cfg.NewID(), BatchID: batch.ID, SectionID: sub.SectionID, PatrolID: u.PatrolID, PatrolName: names[u.PatrolID],
			Points: u.Points, Note: u.Note, UserID: sub.UserID, UserName: text.Clean(account.Name, maxNameBytes),
			CreatedAt: batch.CreatedAt, Status: StatusPending,
		}
		messages[i] = s.attachMessage(&awards[i])
		if sub.Background {
			messages[i].Linger = s.cfg.Debounce
		}
	}

	stored, err := s.cfg.Ledger.Accept(ctx, batch, awards, messages)
	if err != nil {
		return Receipt{}, err
	}
	if stored.Fingerprint != batch.Fingerprint {
		return Receipt{}, ErrKeyReused
	}
	receipt := Receipt{BatchID: stored.ID, Replayed: stored.ID != batch.ID}
	if receipt.Replayed {
		if err := s.review(ctx, &receipt); err != nil {
			return Receipt{}, err
		}
	} else {
		receipt.Awards, receipt.Unapplied = awards, len(awards)
		if sub.Background {
			receipt.Wait.Until = batch.CreatedAt.Add(s.cfg.Debounce)
		}
		s.announce(ctx, sub.SectionID)
		notify(s.cfg.Observer.Accepted, len(awards))
	}
	if !sub.Background {
		s.await(ctx, sub.SectionID, &receipt)
	}
	return receipt, nil
}

// await keeps the receipt up to date until nothing more can happen in time.
// It has no error to return: the awards are stored, whatever else fails.
func (s *Service) await(ctx context.Context, sectionID int64, receipt *Receipt) {
	deadline := s.now().Add(s.cfg.InteractiveWait)
	ctx, cancel := context.WithTimeout(ctx, s.cfg.InteractiveWait)
	defer cancel()
	for poll := firstPoll; ; poll = min(2*poll, lastPoll) {
		finished := s.runs.next(sectionID)
		// Not under ctx, whose end would cost the database a connection.
		if s.review(context.WithoutCancel(ctx), receipt) != nil || !receipt.mayChangeBefore(deadline) || ctx.Err() != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-finished:
		case <-time.After(poll):
		}
	}
}

func (r *Receipt) mayChangeBefore(deadline time.Time) bool {
	return slices.ContainsFunc(r.Awards, func(a Award) bool {
		return a.Status == StatusPending && a.Reason != ReasonServiceBlocked && a.NextTry.Before(deadline)
	})
}

// review reads the present state of the receipt's batch.
func (s *Service) review(ctx context.Context, receipt *Receipt) error {
	awards, err := s.explained(ctx, Filter{BatchID: receipt.BatchID})
	if err != nil {
		return err
	}
	slices.Reverse(awards)
	unapplied := filter(awards, func(a Award) bool { return a.Status != StatusApplied })
	receipt.Awards, receipt.Unapplied, receipt.Wait = awards, len(unapplied), longestWait(unapplied)
	return nil
}

// patrolNames returns what the cache knows, if it answers at once.
func (s *Service) patrolNames(ctx context.Context, sectionID int64) map[int64]string {
	names := map[int64]string{}
	if snapshot, ok := s.peek(ctx, sectionID); ok {
		for _, p := range snapshot.Patrols {
			names[p.ID] = text.Clean(p.Name, maxNameBytes)
		}
	}
	return names
}
