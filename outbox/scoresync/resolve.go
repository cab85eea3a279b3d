package scoresync

import (
	"context"
	"errors"
	"slices"

	"github.com/patrolsync/patrolsync/internal/text"
)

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
	UserID  int64
	// UserName is filled in by Resolve.
	UserName string
}

// Resolve settles a failed award, or all the awards of a conflict, and returns
// the award as it then stands. Any leader of the section may answer. The same
// answer twice counts once. A stale or opposing one is ErrAlreadyResolved, which
// also comes with the award, whose Resolution is the answer that was taken.
func (s *Service) Resolve(ctx context.Context, awardID string, answer Resolution) (Award, error) {
	if answer.Action != ActionCounted && answer.Action != ActionRetry && answer.Action != ActionDiscard {
		return Award{}, invalid("action", "must be counted, retry or discard")
	}
	for {
		award, err := s.Award(ctx, awardID)
		if err != nil {
			return Award{}, err
		}
		account, err := s.cfg.Cache.Authorize(ctx, answer.UserID, award.SectionID)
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

// RetryFailed tries all of a section's failed awards again, as if the leader
// had answered ActionRetry for each, and returns how many there were.
func (s *Service) RetryFailed(ctx context.Context, userID, sectionID int64) (int, error) {
	account, err := s.cfg.Cache.Authorize(ctx, userID, sectionID)
	if err != nil {
		return 0, err
	}
	answer := Resolution{Action: ActionRetry, UserID: userID, UserName: text.Clean(account.Name, maxNameBytes)}
	for {
		failed, err := s.oldestFirst(ctx, Filter{SectionIDs: []int64{sectionID}, Statuses: []Status{StatusFailed}})
		if err == nil {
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
	switch {
	case award.Reason == ReasonWentBack && answer.Action == ActionRetry:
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
	own := filter(edits, func(a Award) bool { return a.ID == newest.WriteID })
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
	if answer.Action == ActionCounted {
		return invalid("action", "must be retry or discard for a failed award")
	}
	if answer.Action == ActionDiscard {
		award.moveTo(StatusDiscarded, award.Reason)
	}
	return s.settleFailures(ctx, []Award{award}, answer)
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
	for i := range awards {
		awards[i].Resolution = answer
		if answer.Action == ActionRetry {
			awards[i].moveTo(StatusPending, "")
			change.Messages = append(change.Messages, s.attachMessage(&awards[i]))
		}
	}
	change.Awards = slices.Concat(awards, amended)
	return s.commit(ctx, change)
}
