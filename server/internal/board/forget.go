package board

import (
	"context"
	"errors"
	"maps"
	"slices"
)

// Forget takes a leader off the boards, and reports whether they were on any. A
// board belongs to its sections, so it stays paired and reads with another
// leader's login. It is unpaired only if it is left with nothing of anyone else's.
func (s *Store) Forget(ctx context.Context, userID int64) (found bool, err error) {
	// No index has the sender of an invitation, and boards are few.
	boards, err := s.read(ctx, "true")
	if err != nil {
		return false, err
	}
	errUnchanged, errAbandoned := errors.New("the leader is not on the board"), errors.New("the board was the leader's alone")
	for _, listed := range boards {
		b, err := s.Update(ctx, listed.ID, func(b *Board) error {
			changed := b.forget(userID)
			switch {
			case b.UserID == userID && len(b.Targets())+len(b.Sections()) == 0:
				return errAbandoned
			case !changed:
				return errUnchanged
			}
			return nil
		})
		if errors.Is(err, errAbandoned) {
			err = s.Delete(ctx, b)
		}
		if err != nil && !errors.Is(err, errUnchanged) && !errors.Is(err, ErrNoBoard) {
			return found, err
		}
		found = found || err == nil
	}
	return found, nil
}

// forget reports whether it changed the board. UserID stays, since the column needs a value and an id is all that it is.
func (b *Board) forget(userID int64) bool {
	changed, added := b.ShowsTeamsOf(userID), len(b.AddedBy)
	b.Drop(func(t Target) bool { return t.OwnerID == userID })
	maps.DeleteFunc(b.AddedBy, func(_, by int64) bool { return by == userID })
	if b.Invitation.From == userID {
		b.Invitation, changed = Invitation{}, true
	}
	if b.UserID == userID && len(b.Homes()) == 0 && len(b.Guests) > 0 {
		// Nobody else manages the board, so its guest sections become its home ones.
		b.Displaced, changed = slices.Clone(b.Guests), true
	}
	return changed || len(b.AddedBy) < added
}
