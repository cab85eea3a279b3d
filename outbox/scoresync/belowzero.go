package scoresync

import (
	"cmp"
	"context"
	"slices"
)

// A leader who sets a total to zero in OSM has already taken its awards off. To undo one of
// those would take it off twice, and only a run, which has just read OSM, can be sure to see that.

// answer returns the Resolution that an undo's opposite award starts with. A
// leader who has agreed to a negative total has answered ReasonBelowZero in advance.
func (u Undo) answer() Resolution {
	if !u.BelowZero {
		return Resolution{}
	}
	return Resolution{Action: ActionRetry, UserID: u.UserID, UserName: u.UserName}
}

// askBelowZero is for a sum that would make a total negative. It fails the opposites in it
// whose total was lowered in OSM after their awards, and returns ErrStale if there were any.
func (r *run) askBelowZero(ctx context.Context, sum []*Award) error {
	var asked []*Award
	for _, a := range sum {
		if a.Undoes == "" || a.Points > 0 || a.Resolution.Action != "" {
			continue
		}
		lowered, err := r.loweredSince(ctx, a.Undoes)
		if err != nil {
			return err
		}
		if lowered {
			asked = append(asked, a)
		}
	}
	if len(asked) == 0 {
		return nil
	}
	return cmp.Or(r.change(ctx, nil, asked, func(awards []Award) {
		for i := range awards {
			awards[i].moveTo(StatusFailed, ReasonBelowZero)
		}
	}), ErrStale)
}

// loweredSince reports whether a patrol's total has been lowered in OSM since an award to it was applied.
func (s *Service) loweredSince(ctx context.Context, awardID string) (bool, error) {
	found, err := s.cfg.Ledger.Awards(ctx, Filter{IDs: []string{awardID}})
	if len(found) == 0 {
		return false, err
	}
	award := found[0]
	edits, err := s.cfg.Ledger.Awards(ctx, Filter{SectionIDs: []int64{award.SectionID}, PatrolID: award.PatrolID, SeenInOSM: true, AppliedSince: award.AppliedAt})
	return slices.ContainsFunc(edits, func(edit Award) bool { return edit.Points < 0 && edit.Seq > award.Seq }), err
}
