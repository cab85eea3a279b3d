package board

import (
	"context"
	"errors"
)

// AwaitConfirmation stops every board from showing scores until a manager confirms
// it, and withdraws its invitation. It is for a database that has been restored:
// a board may have been unpaired, or an invitation used, after the backup was taken.
func (s *Store) AwaitConfirmation(ctx context.Context) error {
	boards, err := s.read(ctx, "true")
	if err != nil {
		return err
	}
	for _, listed := range boards {
		_, err := s.Update(ctx, listed.ID, func(b *Board) error {
			b.Unconfirmed, b.Invitation = true, Invitation{}
			return nil
		})
		if err != nil && !errors.Is(err, ErrNoBoard) {
			return err
		}
	}
	return nil
}
