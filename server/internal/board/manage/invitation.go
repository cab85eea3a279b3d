package manage

import (
	"cmp"
	"context"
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
		b.Invitation = board.Invitation{Code: board.NewCode(), From: from.UserID, ExpiresAt: now.Add(invitationLife).UTC().Truncate(time.Second)}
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
	code, _ := board.ParseCode(in.Code)
	b, err = r.Store.UpdateInvited(ctx, code, func(b *board.Board) error {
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
