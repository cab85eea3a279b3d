package signin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// helperOperations are all that a helper may call. One that names a section must name the pass's.
var helperOperations = []string{"getSession", "listSections", "getScores", "submitAwards", "undoAward", "logout", "openLeaderSocket"}

// Redeem starts a helper's session, and returns its cookie. With the same key, which is
// optional, the same browser can ask again after a lost reply.
func (s *Auth) Redeem(ctx context.Context, r *http.Request, token, key string) (helper scores.Leader, _ *http.Cookie, _ error) {
	// Another site could otherwise replace a leader's session with a pass of its own.
	if refusal := s.checkOrigin(r); refusal != nil {
		return helper, nil, refusal
	}
	if wait, ok := s.signIns.Take(s.cfg.Proxies.Caller(r)); !ok {
		return helper, nil, httpapi.RateLimited("There have been too many sign-ins from this address.", wait)
	}
	token = strings.ToUpper(strings.TrimSpace(token))
	session := derive("pass", token+"\x00"+cmp.Or(key, rand.Text()))
	pass, err := s.cfg.Passes.Redeem(ctx, token, session)
	if errors.Is(err, scores.ErrSuspended) {
		return helper, nil, OnHold("pass", err)
	}
	if errors.Is(err, scores.ErrNoGrant) {
		return helper, nil, httpapi.Errorf(http.StatusUnauthorized, "unauthorized", "This pass has ended, or has been used on another phone. Ask a leader for a new one.").About("token")
	}
	if err != nil {
		return helper, nil, err
	}
	if old, err := r.Cookie(sessionCookie); err == nil && !strings.HasPrefix(old.Value, session) {
		if err := s.endSession(ctx, old.Value); err != nil {
			return helper, nil, err
		}
	}
	value := scores.PassCookie(session, token)
	helper, err = s.caller(ctx, value, pass.UserID, &pass)
	if err != nil {
		return helper, nil, err
	}
	s.log().InfoContext(ctx, "a helper redeemed a pass", "event", "pass_redeemed", "pass_id", pass.ID, "user_id", pass.UserID)
	cookie := s.cookie(sessionCookie, "/", value, time.Until(time.UnixMicro(pass.ExpiresAt))+time.Second)
	return helper, cookie, nil
}

// OnHold is the reply to a "pass" or a "link" whose error is scores.ErrSuspended. It names
// no field, which tells a client that the refusal is not final: it keeps its awards, and asks again.
func OnHold(what string, err error) *httpapi.Error {
	if errors.Is(err, scores.ErrWaiting) {
		return httpapi.Errorf(http.StatusUnauthorized, "unauthorized", "The server was restored from a backup, so a leader must confirm this %s in their app.", what)
	}
	return httpapi.Errorf(http.StatusUnauthorized, "unauthorized", "This %s is suspended while its maker's group is not allowed on this server.", what)
}

// checkHelper refuses what a pass does not cover.
func checkHelper(r *http.Request, pass *scores.Pass, operation string) *httpapi.Error {
	section := r.PathValue("sectionId")
	if slices.Contains(helperOperations, operation) && (section == "" || section == strconv.FormatInt(pass.SectionID, 10)) {
		return nil
	}
	return httpapi.Errorf(http.StatusForbidden, "forbidden", "A helper's pass does not cover that. Ask a leader.")
}
