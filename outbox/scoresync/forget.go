package scoresync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
)

// ForgottenName takes the place of the name of a leader who has been forgotten.
const ForgottenName = "A former leader"

// namesPage is how many awards LeaderNames reads at once.
const namesPage = 1000

// UnsyncedError is a refusal to forget a leader, since these awards still need them or may yet be rewritten with their name.
type UnsyncedError struct {
	// Awards are oldest first.
	Awards []Award
}

// Error implements error.
func (e *UnsyncedError) Error() string {
	return fmt.Sprintf("scoresync: the leader has unsynced awards (%d)", len(e.Awards))
}

// Forget replaces a leader's name with ForgottenName wherever the ledger has it:
// on awards, undos, answers and standings. Their helpers' names go too. Their id
// stays, so that a phone which sends an old submission again is still recognised.
// Their game teams, which nobody else can see, are deleted with their history.
//
// It changes nothing, and returns an *UnsyncedError, while CheckForget does. It
// can be repeated, and can run beside any number of services. End the leader's
// access first, or their next award brings the name back.
func Forget(ctx context.Context, ledger Ledger, userID int64) error {
	for {
		if err := CheckForget(ctx, ledger, userID); err != nil {
			return err
		}
		if err := ledger.Commit(ctx, Change{Forget: userID}); !errors.Is(err, ErrStale) {
			return err
		}
	}
}

// CheckForget returns an *UnsyncedError if an award that the leader made or
// answered is neither applied nor discarded, or an undo of theirs is waiting.
func CheckForget(ctx context.Context, ledger Ledger, userID int64) error {
	if userID <= 0 {
		return invalid("userID", "must be positive")
	}
	// An undo that stops waiting may make an award, so the undos are read first.
	undoing, err := ledger.Awards(ctx, Filter{UndoWaiting: true})
	if err != nil {
		return err
	}
	unsynced, err := ledger.Awards(ctx, Filter{Statuses: UnsyncedStatuses()})
	if err != nil {
		return err
	}
	theirs := pick.Where(append(undoing, unsynced...), func(a Award) bool { return a.BlocksForget(userID) })
	if len(theirs) == 0 {
		return nil
	}
	slices.SortFunc(theirs, func(a, b Award) int { return cmp.Compare(a.Seq, b.Seq) })
	return &UnsyncedError{Awards: slices.CompactFunc(theirs, func(a, b Award) bool { return a.ID == b.ID })}
}

// BlocksForget reports whether the award keeps a leader from being forgotten. See [CheckForget].
func (a Award) BlocksForget(userID int64) bool {
	settled := a.Status == StatusApplied || a.Status == StatusDiscarded
	return !settled && (a.UserID == userID || a.Resolution.UserID == userID) || a.Undo.Waiting && a.Undo.UserID == userID
}

// LeaderNames returns, by user id, the latest name of each leader who has made, undone
// or answered an award, or saved the standings of a section that has awards. It is
// empty for one who is known only by a helper's awards. It reads the whole history.
func LeaderNames(ctx context.Context, ledger Ledger) (map[int64]string, error) {
	names, sections := map[int64]string{}, map[int64]bool{}
	note := func(userID int64, name string) {
		if userID != 0 && names[userID] == "" {
			names[userID] = name
		}
	}
	for next, more := (Filter{Limit: namesPage}), true; more; {
		page, err := ledger.Awards(ctx, next)
		if err != nil {
			return nil, err
		}
		more = len(page) == namesPage
		for _, a := range page {
			next.BeforeSeq, sections[a.SectionID] = a.Seq, true
			note(a.Resolution.UserID, a.Resolution.UserName)
			// An undo does not record that a helper asked for it, but a helper can undo only their own awards.
			if a.UserName != ForgottenName && (a.HelperID != "" || a.Undoes != "") {
				a.UserName, a.Undo.UserName = "", ""
			}
			note(a.Undo.UserID, a.Undo.UserName)
			note(a.UserID, a.UserName)
		}
	}
	for sectionID := range sections {
		saved, err := ledger.Standings(ctx, sectionID)
		if err != nil {
			return nil, err
		}
		for _, s := range saved {
			note(s.UserID, s.UserName)
		}
	}
	return names, nil
}

// BlankNote deletes the note of an award, for any leader of its section. The
// opposite award of an undo quotes that note, so the id of either blanks both. A
// repeat of the submission is still recognised, by its fingerprint.
//
// After an error other than ErrNotFound, *InvalidError or patrolcache.ErrNoAccess, repeat the call.
func (s *Service) BlankNote(ctx context.Context, userID int64, awardID string) error {
	award, _, err := s.awardFor(ctx, userID, awardID)
	if err != nil {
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
			blanked = undoNote(-award.Points, "")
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
