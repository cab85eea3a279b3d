package scores

import (
	"context"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
)

// ForgetPasses ends the passes that a leader made, and reports whether there were any.
func ForgetPasses(ctx context.Context, db *bun.DB, userID int64) (bool, error) {
	return sqldb.Changed(db.ExecContext(ctx, "DELETE FROM patrolsync_passes WHERE user_id = ?", userID))
}

// ForgetLinks ends the links that a leader made, and reports whether there were any.
func ForgetLinks(ctx context.Context, db *bun.DB, userID int64) (bool, error) {
	return sqldb.Changed(db.ExecContext(ctx, "DELETE FROM patrolsync_links WHERE user_id = ?", userID))
}

// ForgetGames deletes a leader's game teams with their history and settings, which nobody else can see. It reports whether there were any.
func ForgetGames(ctx context.Context, db *bun.DB, userID int64) (found bool, err error) {
	err = db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		for _, rows := range []string{
			// This row comes first, since every change to the teams locks it.
			"patrolsync_games WHERE user_id = ?",
			"patrolsync_game_teams WHERE user_id = ?",
			"patrolsync_game_entries WHERE user_id = ?",
			"patrolsync_section_settings WHERE section_id = 0 AND owner_id = ?",
		} {
			deleted, err := sqldb.Changed(tx.ExecContext(ctx, "DELETE FROM "+rows, userID))
			if found = found || deleted; err != nil {
				return err
			}
		}
		return nil
	})
	return found, err
}

// GameOwners returns the name of each leader who has game teams, by user id. It is empty unless they have awarded to one.
func GameOwners(ctx context.Context, db *bun.DB) (map[int64]string, error) {
	var owners []struct {
		UserID int64
		Name   string
	}
	err := db.NewRaw(`SELECT user_id, coalesce((SELECT user_name FROM patrolsync_game_entries AS entry
			WHERE entry.user_id = game.user_id AND helper_id = '' AND undoes = '' ORDER BY seq DESC LIMIT 1), '') AS name
		FROM patrolsync_games AS game`).Scan(ctx, &owners)
	names := make(map[int64]string, len(owners))
	for _, owner := range owners {
		names[owner.UserID] = owner.Name
	}
	return names, err
}
