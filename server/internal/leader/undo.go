package leader

import (
	"cmp"
	"context"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

type undoInput struct {
	OneAward
	Sending
	BelowZero bool `query:"belowZero" doc:"The leader has agreed to a negative total. Otherwise an undo fails if the total has since been set to zero in OSM, or lowered there and would become negative, with the reason below_zero."`
}

func (r Routes) registerUndo(api huma.API) {
	registerAccepting(api, huma.Operation{
		OperationID: "undoAward", Path: "/awards/{awardId}/undo", Summary: "Undo an award",
		Description: "It needs no key: any repeat, by any leader of the section, is the same undo. " +
			"An award that is not in OSM is discarded, and one that is gets an opposite award.",
	}, "The award and its undo net to nothing in OSM.", "The undo is stored, and OSM's total may still hold the award.", httpapi.Errors{
		400: docInvalid, 403: docForbidden, 404: docNoAward,
		409: "`not_undoable`: it is an undo, a correction or a reset, or the scores have been reset or its game team deleted since.",
	}, r.undo)
}

func (r Routes) undo(ctx context.Context, in *undoInput) (*receiptOutput, error) {
	if err := cmp.Or(in.check(), r.checkAward(ctx, in.OneAward)); err != nil {
		return nil, err
	}
	leader := scores.LeaderOf(ctx)
	receipt, totals, err := r.Scores.Undo(ctx, scoresync.UndoRequest{
		AwardID: in.AwardID, UserID: leader.UserID, Helper: leader.Pass.Helper(), Background: in.background(),
		Age: seconds(in.Age), FirstAttemptAge: seconds(in.FirstAttemptAge), BelowZero: in.BelowZero,
	})
	if err != nil {
		return nil, explain(err)
	}
	return r.reply(receipt, totals), nil
}
