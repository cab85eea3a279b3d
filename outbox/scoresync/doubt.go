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

const (
	// undecidedAfter is how long a write may stay open past its SettleAt.
	undecidedAfter = 24 * time.Hour
	// firstCheck and lastCheck bound the pause between checks of an open write.
	firstCheck, lastCheck = time.Second, time.Minute
)

// decide closes a patrol's open write if what OSM showed is proof of its result.
// Before SettleAt only the target is proof, since the request may yet land.
// Any other verdict is a judgement, so the write goes on the patrol's watchlist.
func (r *run) decide(ctx context.Context, patrolID int64, read bool) error {
	patrol := r.patrol(patrolID)
	if patrol.Open == nil {
		return nil
	}
	write, before := *patrol.Open, patrol.LastTotal
	awards := pick.Where(r.awards, func(a *Award) bool { return a.bound() && a.WriteID == write.ID })
	if len(awards) == 0 {
		return nil // Another worker opened it after this run began.
	}
	seen, listed := r.totals[patrolID]
	known := listed && !seen.PointsUnreadable
	// The ledger's clock was read before OSM was, so this is when the read began at the earliest.
	overdue := r.ledger.Now.Sub(write.SettleAt)
	_, earlierWrite := patrol.Watchlist.find(seen.Points)
	watching := patrol.watching(awards, r.now(), false)

	switch {
	case known && seen.Points == write.Target && earlierWrite:
		// Either write may be the one that landed, and the other may yet.
		return r.closeApplied(ctx, watching, awards, before, write.Target)
	case known && seen.Points == write.Target:
		return r.closeApplied(ctx, patrol, awards, before, write.Target)
	case read && !listed:
		return r.closeConflict(ctx, watching, awards, ReasonPatrolGone, nil)
	case overdue < 0:
		return nil
	case known && (seen.Points == before || earlierWrite):
		// If an earlier write has landed, it has replaced whatever this one did.
		cause := errLost
		if write.Refused {
			cause = errRefused
		}
		for _, a := range awards {
			r.awardErr[a.ID] = cause
		}
		return r.closeNotApplied(ctx, watching, awards, cause)
	case known:
		return r.closeConflict(ctx, patrol.watching(awards, r.now(), true), awards, ReasonEdited, &seen.Points)
	case overdue >= undecidedAfter:
		return r.closeConflict(ctx, watching, awards, ReasonUndecided, nil)
	}
	return nil
}

// closeConflict hands the open write to the leaders, and frees the patrol.
func (r *run) closeConflict(ctx context.Context, patrol PatrolState, awards []*Award, reason Reason, seen *int64) error {
	write, before := *patrol.Open, patrol.LastTotal
	change := Change{Patrol: patrol.next(*cmp.Or(seen, &before), nil)}
	if seen != nil {
		// The row takes the write's id, by which markCounted finds it.
		r.addSeen(&change, write.ID, patrol, r.sighting(patrol.PatrolID))
		if r.ledger.unchecked(patrol) {
			if _, err := r.noteGap(ctx, r.ledger, &change, before); err != nil {
				return err
			}
		}
	}
	return r.changeWith(ctx, change, awards, func(awards []Award) {
		for i := range awards {
			a := &awards[i]
			a.moveTo(StatusConflict, reason)
			a.WriteID, a.Before, a.Target, a.Seen = write.ID, &before, &write.Target, seen
		}
	})
}

// nextCheck returns how long to leave the patrol's open write: a moment after
// sending it, then until it has settled, then ever longer while OSM cannot be read.
func (r *run) nextCheck(patrolID int64) time.Duration {
	soon := min(firstCheck, r.cfg.Settle/4+1)
	write := r.patrol(patrolID).Open
	if write == nil || r.sent[write.ID] {
		return soon
	}
	next := write.SettleAt
	if overdue := r.ledger.Now.Sub(write.SettleAt); overdue >= 0 {
		// The time is rounded up to a multiple of the step, so that awards which
		// began to wait at different times fall due together and share one read.
		steps, step := outbox.Exponential{Initial: soon, Cap: lastCheck, Rand: noJitter}, soon
		for n := 2; step < min(overdue, lastCheck); n++ {
			step = steps.Delay(n)
		}
		next = r.ledger.Now.Truncate(step).Add(step)
	}
	return max(0, next.Sub(r.ledger.Now)-r.cfg.Now().Sub(r.notedAt))
}

// ErrAlreadyResolved means that an answer came too late: the award has moved
// on, or another leader answered otherwise.
var ErrAlreadyResolved = errors.New("scoresync: the award is no longer in the state that the answer was for")

// Action is a leader's answer about a conflict or a failure.
type Action string

// The answers.
const (
	// ActionCounted says that OSM's total includes a conflict's awards. For a
	// correction, it says to leave the total as it is.
	ActionCounted Action = "counted"
	// ActionRetry adds a conflict's awards again, makes a correction, or tries a failed award again.
	ActionRetry Action = "retry"
	// ActionDiscard lets a failed award go.
	ActionDiscard Action = "discard"
)

// Resolution is an answer and who gave it.
type Resolution struct {
	Action Action
	// WriteID is that of the conflict which the leader was looking at. It is
	// empty for a failure.
	WriteID string
	// Reason is that of the failure which the leader was looking at, so that their answer is
	// not taken for a later one. A retry of ReasonBelowZero must give it. It is not stored.
	Reason Reason
	UserID int64
	// UserName is filled in by Resolve.
	UserName string
}

// Resolve settles all the awards of a conflict, or a failed award with the taps of its
// burst that failed alike, and returns the award as it then stands. Any leader of the
// section may answer. The same answer twice counts once. A stale or opposing one is
// ErrAlreadyResolved, which also comes with the award, whose Resolution is the answer that was taken.
func (s *Service) Resolve(ctx context.Context, awardID string, answer Resolution) (Award, error) {
	if answer.Action != ActionCounted && answer.Action != ActionRetry && answer.Action != ActionDiscard {
		return Award{}, invalid("action", "must be counted, retry or discard")
	}
	for {
		award, account, err := s.awardFor(ctx, answer.UserID, awardID)
		if err != nil {
			return Award{}, err
		}
		answer.UserName = text.Clean(account.Name, maxNameBytes)
		if award.Reason == ReasonWentBack && answer.Action == ActionDiscard {
			answer.Action = ActionCounted // Both mean "leave it".
		}

		switch award.Status {
		case StatusConflict:
			err = s.resolveConflict(ctx, award, answer)
		case StatusFailed:
			err = s.resolveFailure(ctx, award, answer)
		default:
			err = award.repeated(answer)
		}
		switch {
		case err == nil:
			s.carryOutUndos(ctx, award.SectionID)
			return s.Award(ctx, awardID)
		case errors.Is(err, ErrAlreadyResolved):
			return award, err
		case !errors.Is(err, ErrStale):
			return Award{}, err
		}
	}
}

// RetryFailed tries a section's failed awards again, as if the leader had answered ActionRetry for each, and returns
// how many it tried. It leaves those with ReasonBelowZero, since a leader who has not seen that question cannot answer it.
func (s *Service) RetryFailed(ctx context.Context, userID, sectionID int64) (int, error) {
	account, err := s.cfg.Cache.Authorize(ctx, userID, sectionID)
	if err != nil {
		return 0, err
	}
	answer := Resolution{Action: ActionRetry, UserID: userID, UserName: text.Clean(account.Name, maxNameBytes)}
	for {
		failed, err := s.oldestFirst(ctx, Filter{SectionIDs: []int64{sectionID}, Statuses: []Status{StatusFailed}})
		if err == nil {
			failed = pick.Where(failed, func(a Award) bool { return a.Reason != ReasonBelowZero })
			err = s.settleFailures(ctx, failed, answer)
		}
		if err == nil {
			return len(failed), nil
		}
		if !errors.Is(err, ErrStale) {
			return 0, err
		}
	}
}

// repeated accepts an answer that no longer applies only if it is the one that was taken.
func (a Award) repeated(answer Resolution) error {
	if a.Resolution.Action == answer.Action && a.Resolution.WriteID == answer.WriteID {
		return nil
	}
	return ErrAlreadyResolved
}

func (s *Service) resolveConflict(ctx context.Context, award Award, answer Resolution) error {
	switch {
	case answer.Action == ActionDiscard:
		return invalid("action", "must be counted or retry for a conflict")
	case answer.WriteID == "":
		return invalid("writeId", "is required for a conflict")
	case answer.WriteID != award.WriteID:
		return ErrAlreadyResolved
	}
	awards, err := s.oldestFirst(ctx, Filter{
		SectionIDs: []int64{award.SectionID}, Statuses: []Status{StatusConflict}, WriteID: award.WriteID,
	})
	if err != nil {
		return err
	}
	if len(awards) == 0 {
		return ErrStale
	}
	if award.Reason != ReasonWentBack && answer.Action == ActionRetry {
		// The leader has looked, so whatever the ledger lost before now did not put these in OSM.
		state, err := s.startedSection(ctx, award.SectionID)
		if err != nil {
			return err
		}
		for i := range awards {
			awards[i].FirstSentAt = latest(s.now(), state.Start.Horizon)
		}
	}
	switch {
	case award.Correction && answer.Action == ActionRetry:
		// The correction becomes the award of the leader who asked for it, and goes with their login.
		awards[0].UserID, awards[0].UserName = answer.UserID, answer.UserName
	case award.Reason == ReasonWentBack:
		awards[0].moveTo(StatusDiscarded, ReasonWentBack)
	case answer.Action == ActionCounted:
		edit, err := s.markCounted(ctx, awards)
		if err != nil {
			return err
		}
		return s.settle(ctx, awards, answer, edit...)
	}
	return s.settle(ctx, awards, answer)
}

// markCounted marks a conflict's awards applied as of now. They get the totals
// of their write only if the patrol has had no change since: otherwise the history
// would show its total falling back to them.
//
// If an edit in OSM caused the conflict, it also returns the record of that edit,
// amended to start from the write's target so that the awards are not in both.
func (s *Service) markCounted(ctx context.Context, awards []Award) ([]Award, error) {
	newest := awards[len(awards)-1]
	later, err := s.cfg.Ledger.Count(ctx, Filter{SectionIDs: []int64{newest.SectionID}, PatrolID: newest.PatrolID, AppliedSince: newest.CreatedAt})
	if err != nil {
		return nil, err
	}
	edits, err := s.cfg.Ledger.Awards(ctx, Filter{SectionIDs: []int64{newest.SectionID}, PatrolID: newest.PatrolID, AppliedSince: newest.CreatedAt, SeenInOSM: true})
	own := pick.Where(edits, func(a Award) bool { return a.ID == newest.WriteID })
	before, now := newest.Before, s.now()
	if later > 0 || len(edits) > 0 && edits[0].ID != newest.WriteID {
		before = nil
	}
	markApplied(awards, before, now)
	for i := range own {
		own[i].Before, own[i].Points = newest.Target, *own[i].After-*newest.Target
		if before != nil {
			own[i].AppliedAt = now // It follows the awards, which are applied as of now.
		}
	}
	return own, err
}

func (s *Service) resolveFailure(ctx context.Context, award Award, answer Resolution) error {
	if answer.WriteID != "" {
		return award.repeated(answer)
	}
	switch {
	case answer.Action == ActionCounted:
		return invalid("action", "must be retry or discard for a failed award")
	case answer.Reason != "" && answer.Reason != award.Reason:
		return ErrAlreadyResolved
	case answer.Reason == "" && answer.Action == ActionRetry && award.Reason == ReasonBelowZero:
		return invalid("reason", "must be below_zero, to agree to a negative total")
	}
	awards, err := s.failedWith(ctx, award)
	if err != nil {
		return err
	}
	if answer.Action == ActionDiscard {
		for i := range awards {
			if err := s.discard(ctx, &awards[i], award.Reason); err != nil {
				return err
			}
		}
	}
	return s.settleFailures(ctx, awards, answer)
}

func (s *Service) settleFailures(ctx context.Context, awards []Award, answer Resolution) error {
	dead := messageIDs(awards)
	if err := s.settle(ctx, awards, answer); err != nil {
		return err
	}
	s.discardMessages(ctx, dead...)
	return nil
}

// discardMessages deletes the dead messages of awards that a leader has dealt
// with, so that the operator is not asked to as well.
func (s *Service) discardMessages(ctx context.Context, ids ...string) {
	for chunk := range slices.Chunk(ids, lookupChunk) {
		if _, err := s.cfg.Outbox.Discard(ctx, Topic, chunk...); err != nil {
			s.log.WarnContext(ctx, "a settled award's dead message is left to expire", "event", "discard_failed", "error", err)
		}
	}
}

// settle records the answer, and any rows that it amends. For a retry it also
// enqueues new messages, in the same transaction.
func (s *Service) settle(ctx context.Context, awards []Award, answer Resolution, amended ...Award) error {
	var change Change
	answer.Reason = ""
	for i := range awards {
		awards[i].Resolution = answer
		if answer.Action == ActionRetry {
			if awards[i].Reason == ReasonBelowZero {
				change.agreeBelowZero(awards[i].ID, true)
			}
			awards[i].moveTo(StatusPending, "")
			change.Messages = append(change.Messages, s.attachMessage(&awards[i]))
		}
	}
	change.Awards = slices.Concat(awards, amended)
	return s.commit(ctx, change)
}
