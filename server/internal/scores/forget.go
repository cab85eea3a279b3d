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

// SharedLinks returns the links of a leader's that another leader could take over, which are all but those to game teams.
func SharedLinks(ctx context.Context, db *bun.DB, userID int64) (links []Link, err error) {
	err = db.NewSelect().Model(&links).Where("user_id = ? AND section_id <> 0", userID).Order("created_at", "id").Scan(ctx)
	return links, err
}

// ForgetLinks ends the links that a leader made, and reports whether there were any.
func ForgetLinks(ctx context.Context, db *bun.DB, userID int64) (bool, error) {
	return sqldb.Changed(db.ExecContext(ctx, "DELETE FROM patrolsync_links WHERE user_id = ?", userID))
}
