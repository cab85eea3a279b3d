package scoresync

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
)

// How long the outbox keeps the messages of awards.
const (
	keepAcked    = 24 * time.Hour
	keepUnsynced = 7 * 24 * time.Hour
)

// Resume releases the awards that wait for a leader to sign in, if they have.
// Pass it to credentials.Manager.OnNewToken. The sweep calls it too, so an
// error only delays them.
func (s *Service) Resume(ctx context.Context, userID int64) error {
	if absent, err := s.cfg.Credentials.NeedsSignIn(ctx, userID); absent || err != nil {
		return err
	}
	held, err := s.cfg.Ledger.Awards(ctx, Filter{UserID: userID, Statuses: []Status{StatusAuthRevoked}})
	if err != nil {
		return err
	}
	for i := range held {
		held[i].moveTo(StatusPending, "")
	}
	// If this is stale, a worker already has the awards.
	if err := s.commit(ctx, Change{Awards: held}); err != nil && !errors.Is(err, ErrStale) {
		return err
	}
	_, err = s.cfg.Outbox.Release(ctx, Topic, holdReason(userID))
	return err
}

func (s *Service) keepSweeping(ctx context.Context) {
	ticker := time.NewTicker(s.cfg.SweepInterval)
	defer ticker.Stop()
	for {
		if err := s.sweep(ctx); err != nil && ctx.Err() == nil {
			s.log.WarnContext(ctx, "the sweep did not finish", "event", "sweep_failed", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// sweep looks after the owed awards and the undos that no message will bring to a worker.
// Every replica sweeps: each step is a compare-and-set or harmless to repeat.
func (s *Service) sweep(ctx context.Context) error {
	if _, err := s.startedSection(ctx, 0); err != nil {
		return err
	}
	s.carryOutUndos(ctx)
	owed, err := s.oldestFirst(ctx, Filter{Statuses: owedStatuses()})
	if err != nil {
		return err
	}
	entries, err := s.messagesOf(ctx, owed)
	if err != nil {
		return err
	}
	errs := []error{s.failOrphans(ctx, owed, entries), s.wakeDoubts(ctx, owed, entries)}
	held := pick.Where(owed, func(a Award) bool {
		return a.Status == StatusAuthRevoked || entries[a.MessageID].Status == outbox.StatusHeld
	})
	for _, userID := range pick.Distinct(held, func(a Award) int64 { return a.UserID }) {
		errs = append(errs, s.Resume(ctx, userID))
	}
	return errors.Join(errs...)
}

// failOrphans fails the free awards whose messages are dead or gone.
func (s *Service) failOrphans(ctx context.Context, owed []Award, entries map[string]outbox.Entry) error {
	for _, a := range pick.Where(owed, Award.free) {
		entry, found := entries[a.MessageID]
		if found && entry.Status != outbox.StatusDead && entry.Status != outbox.StatusAcked {
			continue
		}
		reason, _ := waitOf(entry, s.now())
		a.moveTo(StatusFailed, cmp.Or(reason, ReasonAbandoned))
		a.MessageDead = true
		// Stale means that the award was settled after it was read, which is why its message was acked.
		if err := s.commit(ctx, Change{Awards: []Award{a}}); err != nil && !errors.Is(err, ErrStale) {
			return err
		}
	}
	return nil
}

// wakeDoubts enqueues a message for each section that has an open write and no message on the way.
func (s *Service) wakeDoubts(ctx context.Context, owed []Award, entries map[string]outbox.Entry) error {
	soon, attended := s.now().Add(s.cfg.SweepInterval), map[int64]bool{}
	for _, a := range owed {
		entry := entries[a.MessageID]
		if entry.Status == outbox.StatusClaimed || entry.Status == outbox.StatusPending && !entry.DueAt.After(soon) {
			attended[a.SectionID] = true
		}
	}
	var change Change
	for _, a := range pick.Where(owed, Award.bound) {
		if !attended[a.SectionID] {
			attended[a.SectionID] = true
			change.Messages = append(change.Messages, s.newMessage(a.SectionID, payload{}))
		}
	}
	return s.store(ctx, change)
}

// Cleanup deletes acked messages after a day, dead and held ones after a week,
// and history older than keepHistory, with their keys. An award whose
// message is deleted becomes failed; one that is not applied or discarded is
// never deleted, nor are standings. A keepHistory of 0 keeps all history. One replica should call
// it every few hours.
func (s *Service) Cleanup(ctx context.Context, keepHistory time.Duration) error {
	_, err := s.cfg.Outbox.Cleanup(ctx, Topic, outbox.Retention{Acked: keepAcked, Dead: keepUnsynced, Held: keepUnsynced})
	if err != nil || keepHistory <= 0 {
		return err
	}
	_, err = s.cfg.Ledger.Prune(ctx, s.now().Add(-keepHistory))
	return err
}
