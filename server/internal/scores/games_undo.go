package scores

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// undo takes back one of the leader's own game awards, once however often it is
// asked. It returns scoresync.ErrNotFound if no such award has the id.
func (s *Games) undo(ctx context.Context, req scoresync.UndoRequest) (receipt scoresync.Receipt, after []scoresync.Score, err error) {
	// Most undos are of awards in OSM, and those should lock nothing here.
	found, err := readEntry(ctx, s.db, req.UserID, req.AwardID)
	if err != nil {
		return receipt, nil, err
	}
	if req.Helper.ID != "" && req.Helper.ID != found.HelperID {
		return receipt, nil, scoresync.ErrNotOwn
	}
	account, err := s.logins.Account(ctx, req.UserID)
	if err != nil {
		return receipt, nil, err
	}
	err = s.change(ctx, req.UserID, func(g *game) error {
		original, err := readEntry(ctx, g.tx, req.UserID, req.AwardID)
		if err != nil {
			return err
		}
		if receipt.Replayed = original.UndoneBy != ""; !receipt.Replayed {
			if err := g.takeBack(ctx, &original, cmp.Or(req.Helper.Name, account.Name), min(req.Age, scoresync.MaxAge)); err != nil {
				return err
			}
		}
		opposite, err := readEntry(ctx, g.tx, req.UserID, original.UndoneBy)
		receipt.BatchID, receipt.Awards, receipt.Undone, after = opposite.ID, []scoresync.Award{opposite.award()}, new(original.award()), totals(g.teams)
		return err
	})
	return receipt, after, err
}

// takeBack makes the opposite of an award, and links the two.
func (g *game) takeBack(ctx context.Context, original *entry, by string, age time.Duration) error {
	reset, err := lastReset(ctx, g.tx, g.userID)
	if err := cmp.Or(err, original.undoRefusal(g.teams, reset)); err != nil {
		return err
	}
	opposite, err := g.apply(ctx, entry{Undoes: original.ID, UserName: by}, age, []scoresync.Update{
		{PatrolID: original.TeamID, Points: -original.Points, Note: scoresync.UndoNote(original.Points, original.Note)},
	})
	if err != nil {
		return err
	}
	original.UndoneBy = opposite[0].ID
	_, err = g.tx.ExecContext(ctx, "UPDATE patrolsync_game_entries SET undone_by = ? WHERE user_id = ? AND seq = ?", original.UndoneBy, g.userID, original.Seq)
	return err
}

// undoRefusal says why the entry cannot be undone, or is nil if it can. reset is from lastReset.
func (e entry) undoRefusal(teams []team, reset int64) error {
	switch {
	case e.Undoes != "":
		return scoresync.ErrNotUndoable
	case e.Seq <= reset:
		return scoresync.ErrBeforeReset
	case !slices.ContainsFunc(teams, func(t team) bool { return t.ID == e.TeamID }):
		return &TeamDeletedError{Name: e.TeamName}
	}
	return nil
}

func readEntry(ctx context.Context, db bun.IDB, userID int64, id string) (e entry, err error) {
	parsed, err := uuid.Parse(id)
	if err != nil {
		return e, scoresync.ErrNotFound
	}
	err = db.NewSelect().Model(&e).Where("user_id = ? AND id = ?", userID, parsed.String()).Scan(ctx)
	if errors.Is(err, sql.ErrNoRows) {
		err = scoresync.ErrNotFound
	}
	return e, err
}

// ofResets selects a leader's entries that resets made: those that came neither from a submission nor from an undo.
const ofResets = "user_id = ? AND idempotency_key = '' AND undoes = ''"

// lastReset returns the seq of the last entry of the leader's latest reset, or 0.
func lastReset(ctx context.Context, db bun.IDB, userID int64) (seq int64, err error) {
	err = db.QueryRowContext(ctx, "SELECT coalesce(max(seq), 0) FROM patrolsync_game_entries WHERE "+ofResets, userID).Scan(&seq)
	return seq, err
}
