package scoresync

import (
	"cmp"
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

// Receipt is the state of a stored submission or undo.
type Receipt struct {
	// BatchID is the id of the submission or of the undo.
	BatchID string
	// Replayed is true if the submission or undo had been accepted before.
	Replayed bool
	// Awards are in the order in which they were first submitted. An undo has
	// the opposite award, or none if that is not needed or not made yet.
	Awards []Award
	// Undone is the award that an undo is about. It is nil for a submission.
	Undone *Award
	// Unapplied counts the awards that are not in OSM's total. For an undo it is
	// 1 until the award is known to net to nothing there.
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
	arrived := s.now()
	sub, err := sub.Clean()
	if err != nil {
		return Receipt{}, err
	}
	account, err := s.cfg.Cache.Authorize(ctx, sub.UserID, sub.SectionID)
	if err != nil {
		return Receipt{}, err
	}
	var restoredAt time.Time
	if sub.FirstAttemptAge > 0 {
		if restoredAt, err = s.RestoredAt(ctx); err != nil {
			return Receipt{}, err
		}
	}
	// If this was first sent before a restore, the lost database may have accepted it and sent it to OSM.
	mayBeCounted := arrived.Add(-sub.FirstAttemptAge).Before(restoredAt)

	batch := Batch{ID: s.cfg.NewID(), UserID: sub.UserID, Key: sub.StoredKey(), Fingerprint: sub.Fingerprint(), CreatedAt: arrived}
	names := s.patrolNames(ctx, sub.SectionID)
	awards := make([]Award, len(sub.Updates))
	var messages []outbox.Message
	for i, u := range sub.Updates {
		awards[i] = Award{
			ID: s.cfg.NewID(), BatchID: batch.ID, SectionID: sub.SectionID, PatrolID: u.PatrolID, PatrolName: names[u.PatrolID],
			Points: u.Points, Note: u.Note, UserID: sub.UserID,
			HelperID: sub.Helper.ID, UserName: text.Clean(cmp.Or(sub.Helper.Name, account.Name), maxNameBytes),
			CreatedAt: arrived, MadeAt: arrived.Add(-sub.Age), Undoable: true, Status: StatusPending,
		}
		if mayBeCounted {
			s.quarantine(&awards[i])
			continue
		}
		message := s.attachMessage(&awards[i])
		if sub.Background {
			message.Linger = s.cfg.Debounce
		}
		messages = append(messages, message)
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
		receipt.Awards, receipt.Unapplied, receipt.Wait = awards, len(awards), longestWait(awards)
		if sub.Background && !mayBeCounted {
			receipt.Wait.Until = batch.CreatedAt.Add(s.cfg.Debounce)
		}
		s.report(ctx, awards)
		notify(s.cfg.Observer.Accepted, len(awards))
	}
	if !sub.Background {
		s.await(ctx, sub.SectionID, &receipt, s.review)
	}
	return receipt, nil
}

// await keeps the receipt up to date until nothing more can happen in time.
// It has no error to return: the awards are stored, whatever else fails.
func (s *Service) await(ctx context.Context, sectionID int64, receipt *Receipt, review func(context.Context, *Receipt) error) {
	if s.cfg.InteractiveWait == 0 {
		return
	}
	deadline := s.now().Add(s.cfg.InteractiveWait)
	ctx, cancel := context.WithTimeout(ctx, s.cfg.InteractiveWait)
	defer cancel()
	// A run in this process ends the wait at once. One on another replica is found by polling.
	poll := outbox.Exponential{Initial: 25 * time.Millisecond, Cap: 250 * time.Millisecond, Rand: noJitter}
	for n := 1; ; n++ {
		finished := s.runs.next(sectionID)
		// A query that is cancelled costs the database a connection, so this one is left to finish.
		if review(context.WithoutCancel(ctx), receipt) != nil || !receipt.mayChangeBefore(deadline) || ctx.Err() != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-finished:
		case <-time.After(poll.Delay(n)):
		}
	}
}

func noJitter() float64 { return 0 }

func (r *Receipt) mayChangeBefore(deadline time.Time) bool {
	awaited := r.Awards
	if r.Undone != nil && r.Undone.Undo.Waiting {
		awaited = []Award{*r.Undone}
	}
	return slices.ContainsFunc(awaited, func(a Award) bool {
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
