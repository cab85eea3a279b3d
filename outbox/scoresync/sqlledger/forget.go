package sqlledger

import (
	"context"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// forget carries out Change.Forget.
func forget(ctx context.Context, tx bun.Tx, userID int64) error {
	// The record of the game teams goes first, since every change to them locks it.
	for _, rows := range []string{"score_terms WHERE section_id = ?", "score_awards WHERE section_id = ?", "score_batches WHERE user_id = ?"} {
		if _, err := tx.ExecContext(ctx, "DELETE FROM "+rows, scoresync.GameSection(userID)); err != nil {
			return err
		}
	}
	// Raising the revision stops a writer that has read an award from putting the name back.
	// It is left alone for an undo, which is outside it and may be on an award that is being written.
	for _, statement := range []string{
		"UPDATE score_awards SET user_name = ?1, revision = revision + 1 WHERE user_id = ?0 AND user_name <> ?1",
		"UPDATE score_awards SET resolved_user_name = ?1, revision = revision + 1 WHERE resolved_user_id = ?0 AND resolved_user_name <> ?1",
		"UPDATE score_awards SET undo_user_name = ?1 WHERE undo_user_id = ?0",
		"UPDATE score_standings SET user_name = ?1 WHERE user_id = ?0",
	} {
		if _, err := tx.ExecContext(ctx, statement, userID, scoresync.ForgottenName); err != nil {
			return err
		}
	}
	// The check comes last, when the rows are locked and cannot change under it.
	var needed bool
	err := tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM score_awards WHERE
		status NOT IN ('applied', 'discarded') AND ?0 IN (user_id, resolved_user_id) OR undo_waiting AND undo_user_id = ?0)`, userID).Scan(&needed)
	if needed {
		return scoresync.ErrStale
	}
	return err
}
