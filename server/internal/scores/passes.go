package scores

import (
	"cmp"
	"context"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// Passes is the store of passes, with the sessions that they start.
type Passes struct{ *Grants[Pass] }

// Redeem binds the pass that has a token to a session, once. A repeat with the
// same session is harmless. Otherwise it returns ErrNoGrant.
func (s Passes) Redeem(ctx context.Context, token, session string) (Pass, error) {
	pass, err := s.ByToken(ctx, token)
	if err != nil {
		return pass, err
	}
	pass.SessionHash = HashSecret(session)
	bound, err := sqldb.Changed(s.db.NewUpdate().Model(&pass).Column("session_hash").WherePK().
		Where("session_hash IS NULL OR session_hash = ?", pass.SessionHash).Exec(ctx))
	if !bound {
		return pass, cmp.Or(err, ErrNoGrant)
	}
	s.changed(pass.Grant)
	return pass, nil
}

// BySession returns the pass that a helper's cookie belongs to, or ErrNoGrant.
func (s Passes) BySession(ctx context.Context, session string) (Pass, error) {
	return s.one(ctx, "session_hash = ?", HashSecret(session))
}

// Helper returns who acts under a pass. With no pass it is the zero value, which means the leader.
func (p *Pass) Helper() scoresync.Helper {
	if p == nil {
		return scoresync.Helper{}
	}
	return scoresync.Helper{ID: p.ID, Name: p.Name}
}
