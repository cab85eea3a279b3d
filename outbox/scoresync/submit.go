package scoresync

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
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
// Unless the submission is for the background or part of a burst, Submit then
// waits for the result, for Config.InteractiveWait at most. Cancelling ctx ends
// the wait and never a write.
func (s *Service) Submit(ctx context.Context, sub Submission) (Receipt, error) {
	arrived := s.now()
	sub, err := sub.clean()
	if err != nil {
		return Receipt{}, err
	}
	account, err := s.authorize(ctx, sub.UserID, sub.SectionID)
	if err != nil {
		return Receipt{}, err
	}
	batch := Batch{ID: s.cfg.NewID(), UserID: sub.UserID, Key: sub.storedKey(), Fingerprint: sub.fingerprint(), CreatedAt: arrived}
	awards := make([]Award, len(sub.Updates))
	for i, u := range sub.Updates {
		awards[i] = Award{
			ID: s.cfg.NewID(), BatchID: batch.ID, SectionID: sub.SectionID, PatrolID: u.PatrolID,
			Points: u.Points, Note: u.Note, Burst: sub.Burst, UserID: sub.UserID,
			HelperID: sub.Helper.ID, UserName: text.Clean(cmp.Or(sub.Helper.Name, account.Name), maxNameBytes),
			CreatedAt: arrived, MadeAt: arrived.Add(-sub.Age), Undoable: true, Status: StatusPending,
		}
	}

	var stored Batch
	if isGame(sub.SectionID) {
		stored, err = s.acceptForGame(ctx, sub.UserID, batch, awards, func(change *Change) error {
			if change.Term.resetSince(sub, arrived) {
				return invalid("updates", "were given before the teams were reset, so they were not counted. Give them again if they should be.")
			}
			return nil
		})
	} else {
		stored, err = s.acceptForOSM(ctx, sub, batch, awards)
	}
	if err != nil {
		return Receipt{}, err
	}
	if stored.Fingerprint != batch.Fingerprint {
		return Receipt{}, ErrKeyReused
	}
	receipt := Receipt{BatchID: stored.ID, Replayed: stored.ID != batch.ID}
	switch {
	case receipt.Replayed:
		if err := s.review(ctx, &receipt); err != nil {
			return Receipt{}, err
		}
	case isGame(sub.SectionID):
		receipt.Awards = awards
	default:
		receipt.Awards, receipt.Unapplied, receipt.Wait = awards, len(awards), longestWait(awards)
		if linger := s.linger(sub); linger > 0 && receipt.Wait.Reason == "" {
			receipt.Wait.Until = batch.CreatedAt.Add(linger)
		}
		s.report(ctx, awards)
		notify(s.cfg.Observer.Accepted, len(awards))
	}
	if !sub.Background && sub.Burst == "" && receipt.Unapplied > 0 {
		s.await(ctx, sub.SectionID, &receipt, s.review)
	}
	return receipt, nil
}

// resetSince reports whether the totals were reset while a submission was on its way here.
func (t TermState) resetSince(sub Submission, arrived time.Time) bool {
	return sub.Age > 0 && arrived.Add(-sub.Age).Before(t.ResetAt)
}

// acceptForOSM stores new awards, each with the message that wakes a worker for it.
func (s *Service) acceptForOSM(ctx context.Context, sub Submission, batch Batch, awards []Award) (stored Batch, err error) {
	// Only a submission that has been delayed needs the state of its own section, which costs more to read.
	var sectionID int64
	if sub.Age > 0 {
		sectionID = sub.SectionID
	}
	state, err := s.startedSection(ctx, sectionID)
	if err != nil {
		return stored, err
	}
	firstSent := batch.CreatedAt.Add(-sub.FirstAttemptAge)
	if !s.mayHaveTwin(firstSent, sub.FirstAttemptAge > 0) {
		firstSent = latest(firstSent, state.Start.Horizon)
	}

	names := s.patrolNames(ctx, sub.SectionID)
	var messages []outbox.Message
	for i := range awards {
		awards[i].PatrolName, awards[i].FirstSentAt = names[awards[i].PatrolID], firstSent
		// A database that has since been put back may have accepted the first attempt, and sent it to OSM.
		if sub.FirstAttemptAge > 0 && firstSent.Before(state.RestoredAt) || state.inGap(awards[i]) {
			s.quarantine(&awards[i])
			continue
		}
		if state.Term.resetSince(sub, batch.CreatedAt) {
			awards[i].moveTo(StatusFailed, ReasonBeforeReset)
			continue
		}
		message := s.attachMessage(&awards[i])
		message.Linger = s.linger(sub)
		messages = append(messages, message)
	}
	return s.cfg.Ledger.Accept(ctx, batch, awards, messages)
}

// linger returns how long the messages of a submission wait for others to join them.
func (s *Service) linger(sub Submission) (linger time.Duration) {
	if sub.Background {
		linger = s.cfg.Debounce
	}
	if sub.Burst != "" {
		linger = max(linger, s.cfg.BurstPause)
	}
	return linger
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
		finished := s.runs.Next(sectionID)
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
	unapplied := pick.Where(awards, func(a Award) bool { return a.Status != StatusApplied })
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
