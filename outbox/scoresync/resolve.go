package scoresync

import (
	"context"
	"errors"

	"github.com/patrolsync/patrolsync/internal/text"
)

// ErrAlreadyResolved means that an answer came too late: the award has moved
// on, or another leader answered otherwise.
var ErrAlreadyResolved = errors.New("scoresync: the award is no longer in the state that the answer was for")

// Action is a leader's answer about a conflict or a failure.
type Action string

// The answers.
const (
	// ActionCounted says that OSM's total includes a conflict's awards.
	ActionCounted Action = "counted"
	// ActionRetry adds a conflict's awards again, or tries a failed award again.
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
// answer twice counts once; a stale or opposing one is ErrAlreadyResolved.
func (s *Service) Resolve(ctx context.Context, awardID string, answer Resolution) (Award, error) {
	if answer.Action != ActionCounted && answer.Action != ActionRetry && answer.Action != ActionDiscard {
		return Award{}, invalid("action", "must be counted, retry or discard")
	}
	for {
		award, err := s.award(ctx, awardID)
		if err != nil {
			return Award{}, err
		}
		account, err := s.cfg.Cache.Authorize(ctx, answer.UserID, award.SectionID)
		if err != nil {
			return Award{}, err
		}
		answer.UserName = text.Clean(account.Name, maxNameBytes)

		switch award.Status {
		case StatusConflict:
			err = s.resolveConflict(ctx, award, answer)
		case StatusFailed:
			err = s.resolveFailure(ctx, award, answer)
		default:
			err = award.repeated(answer)
		}
		if err == nil {
			return s.award(ctx, awardID)
		}
		if !errors.Is(err, ErrStale) {
			return Award{}, err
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
	if answer.Action == ActionCounted {
		markApplied(awards, award.Before, s.now())
	}
	return s.settle(ctx, awards, answer)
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
	if err := s.settle(ctx, []Award{award}, answer); err != nil {
		return err
	}
	// A leader has dealt with it, so the operator need not.
	if _, err := s.cfg.Outbox.Discard(ctx, Topic, award.MessageID); err != nil {
		s.log.WarnContext(ctx, "a settled award's dead message is left to expire", "event", "discard_failed", "error", err)
	}
	return nil
}

// settle records the answer. For a retry it also enqueues new messages, in the same transaction.
func (s *Service) settle(ctx context.Context, awards []Award, answer Resolution) error {
	change := Change{Awards: awards}
	for i := range awards {
		awards[i].Resolution = answer
		if answer.Action == ActionRetry {
			awards[i].moveTo(StatusPending, "")
			change.Messages = append(change.Messages, s.attachMessage(&awards[i]))
		}
	}
	return s.commit(ctx, change)
}
