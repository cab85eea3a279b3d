package pairing

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/board/manage"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

func (s *Pairings) registerJoin(signedIn huma.API) {
	huma.Register(signedIn, huma.Operation{
		OperationID: "joinScoreboard", Method: http.MethodPost, Path: manage.Path + "/join", Tags: []string{"Scoreboards"},
		Summary: "Accept an invitation to share a board", Description: "Wrong codes count with those of pairing.",
		Responses: httpapi.Errors{
			400: "`invalid_request`: the code is wrong, used or out of date.",
			403: "`forbidden`: the section is not the caller's.",
		}.Responses(signedIn),
	}, func(ctx context.Context, in *httpapi.Body[manage.Acceptance]) (*httpapi.Body[manage.Scoreboard], error) {
		b, err := s.join(ctx, scores.LeaderOf(ctx), in.Body)
		if err != nil {
			return nil, err
		}
		return s.cfg.Boards.Reply(ctx, b)
	})
}

func (s *Pairings) join(ctx context.Context, leader scores.Leader, in manage.Acceptance) (b board.Board, err error) {
	if err := signin.CheckSection(leader.Account, in.SectionID); err != nil {
		return b, httpapi.About("sectionId", err)
	}
	if err := s.countGuess(ctx, leader.UserID); err != nil {
		return b, err
	}
	if b, err = s.cfg.Boards.Join(ctx, leader, in); err != nil {
		return b, err
	}
	return b, s.forgiveGuess(ctx, leader.UserID)
}
