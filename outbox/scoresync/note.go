package scoresync

import (
	"cmp"
	"context"
	"errors"
)

// BlankNote deletes the note of an award, for any leader of its section. The
// opposite award of an undo quotes that note, so the id of either blanks both. A
// repeat of the submission is still recognised, by its fingerprint.
//
// After an error other than ErrNotFound, *InvalidError or patrolcache.ErrNoAccess, repeat the call.
func (s *Service) BlankNote(ctx context.Context, userID int64, awardID string) error {
	award, err := s.Award(ctx, awardID)
	if err != nil {
		return err
	}
	if _, err := s.cfg.Cache.Authorize(ctx, userID, award.SectionID); err != nil {
		return err
	}
	if award.Correction || award.Reset {
		return invalid("awardId", "is a correction or a reset, whose note nobody typed")
	}
	// The original goes first. An opposite that is made after that has nothing to quote.
	original, err := s.blank(ctx, cmp.Or(award.Undoes, award.ID))
	if oppositeID := cmp.Or(original.Undo.ID, award.ID); err == nil {
		_, err = s.blank(ctx, oppositeID)
	}
	if err == nil {
		s.log.InfoContext(ctx, "a leader blanked a note", "event", "note_blanked", "award_id", awardID, "user_id", userID)
		s.announce(ctx, award.SectionID)
	}
	return err
}

// blank removes what was typed from one award's note. It returns the award as it
// was read once that was done, or the zero value if there is no such award.
func (s *Service) blank(ctx context.Context, awardID string) (Award, error) {
	for {
		found, err := s.cfg.Ledger.Awards(ctx, Filter{IDs: []string{awardID}})
		if len(found) == 0 {
			return Award{}, err
		}
		award, blanked := found[0], ""
		if award.Undoes != "" {
			blanked = UndoNote(-award.Points, "")
		}
		if award.Note == blanked {
			return award, nil
		}
		err = s.store(ctx, Change{Notes: map[string]NoteChange{awardID: {From: award.Note, To: blanked}}})
		if err != nil && !errors.Is(err, ErrStale) {
			return Award{}, err
		}
	}
}
