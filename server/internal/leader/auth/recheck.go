package auth

import "context"

// Recheck returns an admitted leader as they now are, or sessions.ErrNone. It
// is for a connection that outlasts its request, and does not prolong the session.
func (s *Service) Recheck(ctx context.Context, leader Leader) (_ Leader, err error) {
	if err = s.cfg.Sessions.Check(ctx, leader.sessionToken); err == nil {
		leader.Account, err = s.cfg.Logins.Account(ctx, leader.UserID)
	}
	return leader, err
}
