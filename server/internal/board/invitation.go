package board

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

const invitationLife = 7 * 24 * time.Hour

// invitation lets one leader bring one section to a board as a guest.
type invitation struct {
	Code      string    `json:"code"`
	From      int64     `json:"from"`
	ExpiresAt time.Time `json:"expiresAt"`
	// AcceptedFor is the section that has used it. It is kept so that a repeated acceptance succeeds.
	AcceptedFor int64 `json:"acceptedFor,omitempty"`
}

func (i invitation) open() bool { return i.Code != "" && i.AcceptedFor == 0 }

// invite opens an invitation, or withdraws the open one. One that has lapsed
// gets a new code, since the leader who left still knows the old one.
func (b *Board) invite(open bool, from access, now time.Time) {
	if open && !from.invitationStands {
		b.Invitation = invitation{Code: newUserCode(), From: from.UserID, ExpiresAt: now.Add(invitationLife).UTC().Truncate(time.Second)}
	} else if !open && b.Invitation.open() {
		b.Invitation = invitation{}
	}
}

// Acceptance accepts an invitation to a board.
type Acceptance struct {
	Code      string `json:"code" doc:"In any case, with or without spaces and the dash." example:"BDWP-HQTK"`
	SectionID int64  `json:"sectionId" minimum:"1" doc:"The caller's section that becomes a guest." example:"9002"`
}

var errWrongInvitation = errors.New("wrong invitation")

func (s *Pairings) registerJoin(signedIn huma.API) {
	huma.Register(signedIn, huma.Operation{
		OperationID: "joinScoreboard", Method: http.MethodPost, Path: Path + "/join", Tags: []string{"Scoreboards"},
		Summary: "Accept an invitation to share a board", Description: "Wrong codes count with those of pairing.",
		Responses: httpapi.Errors{
			400: "`invalid_request`: the code is wrong, used or out of date.",
			403: "`forbidden`: the section is not the caller's.",
		}.Responses(signedIn),
	}, func(ctx context.Context, in *httpapi.Body[Acceptance]) (*httpapi.Body[Scoreboard], error) {
		b, err := s.join(ctx, scores.LeaderOf(ctx), in.Body)
		if errors.Is(err, errWrongInvitation) || errors.Is(err, errNoBoard) {
			err = about("code", httpapi.Invalid("No invitation has that code. Each works once, for 7 days, so check it or ask for a new one."))
		}
		if err != nil {
			return nil, err
		}
		return s.cfg.Boards.reply(ctx, b)
	})
}

func (s *Pairings) join(ctx context.Context, leader scores.Leader, in Acceptance) (b Board, err error) {
	if err := signin.CheckSections(leader.Account, in.SectionID); err != nil {
		return b, about("sectionId", err)
	}
	if err := s.countGuess(ctx, leader.UserID); err != nil {
		return b, err
	}
	code, _ := parseUserCode(in.Code)
	b, err = s.cfg.Boards.Store.update(ctx, "invitation = ?", code, func(b *Board) error {
		onBoard := slices.Contains(b.sections(), in.SectionID)
		if b.Invitation.AcceptedFor == in.SectionID && onBoard {
			return nil
		}
		if a, err := s.cfg.Boards.Leaders.access(ctx, leader.Account, *b); err != nil || !a.invitationStands {
			return cmp.Or(err, errWrongInvitation)
		}
		if !onBoard {
			b.Guests, b.Invitation.AcceptedFor = append(b.Guests, in.SectionID), in.SectionID
			b.noteAdded(in.SectionID, leader.UserID)
		}
		return nil
	})
	if err != nil {
		return b, err
	}
	s.cfg.Boards.log(ctx, "a section joined a board as a guest", "board_joined", b)
	return b, s.forgiveGuess(ctx, leader.UserID)
}
