package signin

import (
	"context"
	"errors"
	"net/http"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// identify returns whose cookie r has, or errNoSession. It counts as a use of a leader's session.
func (s *Auth) identify(w http.ResponseWriter, r *http.Request) (scores.Leader, error) {
	cookie, err := r.Cookie(sessionCookie)
	if err != nil {
		return scores.Leader{}, err
	}
	found, extended, err := s.cfg.Sessions.use(r.Context(), cookie.Value)
	if extended {
		http.SetCookie(w, s.cookie(sessionCookie, "/", cookie.Value, s.cfg.Sessions.lifetime))
	}
	leader, err := s.leaderOrHelper(r.Context(), cookie.Value, found.userID, err)
	if err == nil && found.restored && s.shouldSignIn(r.Context(), leader.Account) {
		err = errors.Join(errNoSession, s.cfg.Sessions.End(r.Context(), cookie.Value))
		s.cfg.OnSession(found.userID)
	}
	return leader, err
}

// shouldSignIn is false while OSM is found not to answer. At a camp nobody can sign in,
// so a session from a backup is all that lets them keep score there.
func (s *Auth) shouldSignIn(ctx context.Context, account credentials.Account) bool {
	// A caller who could cut the read short could make it pass for an outage.
	_, err := s.cfg.Access.Logins.Current(context.WithoutCancel(ctx), account, scores.FreshProfile)
	return err == nil || errors.Is(err, osmclient.ErrRevoked) || errors.Is(err, osmclient.ErrForbidden) || errors.Is(err, credentials.ErrUndecryptable)
}

// recheck returns an admitted caller as they now are, or errNoSession. It
// is for a connection that outlasts its request, and does not prolong the session.
func (s *Auth) recheck(ctx context.Context, leader scores.Leader) (scores.Leader, error) {
	session := leader.Session.Reveal()
	_, err := s.cfg.Sessions.find(ctx, session)
	leader, err = s.leaderOrHelper(ctx, session, leader.UserID, err)
	s.cfg.Access.SetRefusedAside(ctx, &leader)
	return leader, err
}

// leaderOrHelper takes the result of looking a cookie up among leaders' sessions,
// and looks among the passes if it was not there.
func (s *Auth) leaderOrHelper(ctx context.Context, session string, userID int64, err error) (scores.Leader, error) {
	var pass *scores.Pass
	if errors.Is(err, errNoSession) {
		pass = &scores.Pass{}
		*pass, err = s.cfg.Passes.ByCookie(ctx, session)
		userID = pass.UserID
	}
	var leader scores.Leader
	if err == nil {
		leader, err = s.caller(ctx, session, userID, pass)
	}
	if errors.Is(err, scores.ErrNoGrant) || errors.Is(err, credentials.ErrNotFound) {
		err = errors.Join(errNoSession, err)
	}
	return leader, err
}

func (s *Auth) caller(ctx context.Context, session string, userID int64, pass *scores.Pass) (scores.Leader, error) {
	account, err := s.cfg.Access.Account(ctx, userID)
	return scores.Leader{Account: account, Pass: pass, CSRFToken: derive("csrf", session), Session: osmclient.NewSecret(session)}, err
}

// endSession ends a leader's session or a helper's pass, whichever the cookie is of.
func (s *Auth) endSession(ctx context.Context, session string) error {
	pass, err := s.cfg.Passes.ByCookie(ctx, session)
	switch {
	case err == nil, errors.Is(err, scores.ErrWaiting):
		return s.cfg.Passes.End(ctx, pass)
	case errors.Is(err, scores.ErrNoGrant):
		return s.cfg.Sessions.End(ctx, session)
	}
	return err
}
