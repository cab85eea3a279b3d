package scores

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// Passes is the store of passes, with the sessions that they start.
type Passes struct{ *Grants[Pass] }

// Redeem binds the pass that has a token to a session, once. A repeat with the
// same session is harmless. Otherwise it returns ErrNoGrant.
func (s Passes) Redeem(ctx context.Context, token, session string) (Pass, error) {
	pass, err := s.ByToken(ctx, token)
	if pass.SessionHash != "" && pass.SessionHash != HashSecret(session) {
		return Pass{}, ErrNoGrant
	}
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

// PassCookie returns the value of a helper's cookie. It has the pass's token as well as
// the session, since a restored database may be from before the pass was redeemed.
func PassCookie(session, token string) string { return session + "." + token }

// TokenEnd returns the last few characters of the token in a helper's cookie: enough to tell it from another, and not to use it.
func TokenEnd(cookie string) string {
	_, token, _ := strings.Cut(cookie, ".")
	return token[max(0, len(token)-6):]
}

// ByCookie returns the pass that a helper's cookie belongs to, or ErrNoGrant unless it works now.
// If a restore has undone its redeeming, and no other browser has redeemed it since, it is redeemed again.
func (s Passes) ByCookie(ctx context.Context, cookie string) (Pass, error) {
	session, token, _ := strings.Cut(cookie, ".")
	pass, err := s.working(ctx, "session_hash = ?", HashSecret(session))
	if token != "" && errors.Is(err, ErrNoGrant) && !errors.Is(err, ErrSuspended) {
		return s.Redeem(ctx, token, session)
	}
	return pass, err
}

// Helper returns who acts under a pass. With no pass it is the zero value, which means the leader.
func (p *Pass) Helper() scoresync.Helper {
	if p == nil {
		return scoresync.Helper{}
	}
	return scoresync.Helper{ID: p.ID, Name: p.Name}
}
