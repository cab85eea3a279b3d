package scoresync

import (
	"cmp"
	"context"
	"slices"
)

// A leader who sets a total to zero in OSM has already taken its awards off. To undo one of
// those would take it off twice, and only a run, which has just read OSM, can be sure to see that.

// agreeBelowZero records on an opposite award whether a leader has agreed to a negative total.
// That is kept apart from its Resolution, which an answer about any other failure replaces.
func (c *Change) agreeBelowZero(oppositeID string, agreed bool) {
	c.setUndo(oppositeID, Undo{BelowZero: agreed})
}

// askBelowZero fails the opposites in a sum whose awards may have been taken off in OSM already, and returns
// ErrStale if there were any. That is so if the total has been set to zero there since, whatever
// it has won after that, or if it has been lowered there and the sum would make it negative.
func (r *run) askBelowZero(ctx context.Context, sum []*Award, negative bool) error {
	var asked []*Award
	for _, a := range sum {
		if a.Undoes == "" || a.Undo.BelowZero {
			continue
		}
		edits, err := r.editsAfter(ctx, a.Undoes)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(edits, func(edit Award) bool { return *edit.After == 0 || negative && a.Points < 0 && edit.Points < 0 }) {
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

// editsAfter returns the changes of a patrol's total that have been seen in OSM since an award to it was applied.
func (s *Service) editsAfter(ctx context.Context, awardID string) ([]Award, error) {
	found, err := s.cfg.Ledger.Awards(ctx, Filter{IDs: []string{awardID}})
	if len(found) == 0 {
		return nil, err
	}
	award := found[0]
	if award.countedByHand() {
		award.AppliedAt = award.CreatedAt // OSM had it from some time before the leader's answer.
	}
	edits, err := s.cfg.Ledger.Awards(ctx, Filter{SectionIDs: []int64{award.SectionID}, PatrolID: award.PatrolID, SeenInOSM: true, AppliedSince: award.AppliedAt})
	return slices.DeleteFunc(edits, func(edit Award) bool { return edit.Seq < award.Seq }), err
}
