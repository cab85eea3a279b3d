package manage

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const invitationLife = 7 * 24 * time.Hour

// invite opens an invitation, or withdraws the open one. One that has lapsed
// gets a new code, since the leader who left still knows the old one.
func invite(b *board.Board, open bool, from access, now time.Time) {
	if open && !from.invitationStands {
		b.Invitation = board.Invitation{Seed: rand.Text(), From: from.UserID, ExpiresAt: now.Add(invitationLife).UTC().Truncate(time.Second)}
	} else if !open && b.Invitation.Open() {
		b.Invitation = board.Invitation{}
	}
}

// Acceptance accepts an invitation to a board.
type Acceptance struct {
	Code      string `json:"code" doc:"In any case, with or without spaces and the dash." example:"BDWP-HQTK"`
	SectionID int64  `json:"sectionId" minimum:"1" doc:"The caller's section that becomes a guest." example:"9002"`
}

var errWrongInvitation = errors.New("wrong invitation")

// Join makes a section of the leader's a guest of the board that has the invitation. The caller checks the section, and counts wrong codes.
func (r Routes) Join(ctx context.Context, leader scores.Leader, in Acceptance) (b board.Board, err error) {
	invited, err := r.findInvited(ctx, in.Code)
	if err != nil {
		return b, err
	}
	b, err = r.Store.Update(ctx, invited.ID, func(b *board.Board) error {
		if b.Invitation.Seed != invited.Invitation.Seed {
			return errWrongInvitation
		}
		onBoard := slices.Contains(b.Sections(), in.SectionID)
		if b.Invitation.AcceptedFor == in.SectionID && onBoard {
			return nil
		}
		if a, err := r.access(ctx, leader.Account, *b); err != nil || !a.invitationStands {
			return cmp.Or(err, errWrongInvitation)
		}
		if !onBoard {
			b.Guests, b.Invitation.AcceptedFor = append(b.Guests, in.SectionID), in.SectionID
			b.NoteAdded(in.SectionID, leader.UserID)
		}
		return nil
	})
	if errors.Is(err, errWrongInvitation) || errors.Is(err, board.ErrNoBoard) {
		err = httpapi.Invalid("No invitation has that code. Each works once, for 7 days, so check it or ask for a new one.").About("code")
	}
	if err != nil {
		return b, err
	}
	r.log(ctx, "a section joined a board as a guest", "board_joined", b)
	return b, nil
}

// findInvited returns the board whose invitation has the code, or else one with no id.
func (r Routes) findInvited(ctx context.Context, typed string) (board.Board, error) {
	code, valid := board.ParseCode(typed)
	boards, err := r.Store.Inviting(ctx)
	for _, b := range boards {
		if valid && slices.ContainsFunc(r.Keys, func(key []byte) bool { return b.Invitation.Code(key) == code }) {
			return b, nil
		}
	}
	return board.Board{}, err
}
