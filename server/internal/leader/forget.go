package leader

import (
	"context"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
)

// ForgetSessions signs a leader out everywhere, and reports whether they were signed in.
func ForgetSessions(ctx context.Context, db *bun.DB, userID int64) (bool, error) {
	return sqldb.Changed(db.ExecContext(ctx, "DELETE FROM patrolsync_sessions WHERE user_id = ?", userID))
}
