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
	if errors.Is(err, scores.ErrNoGrant) {
		return helper, nil, httpapi.Errorf(http.StatusUnauthorized, "unauthorized", "This pass has ended, or has been used on another phone. Ask a leader for a new one.").About("token")
	}
	if err != nil {
		return helper, nil, err
	}
	if old, err := r.Cookie(sessionCookie); err == nil && old.Value != session {
		if err := s.endSession(ctx, old.Value); err != nil {
			return helper, nil, err
		}
	}
	helper, err = s.caller(ctx, session, pass.UserID, &pass)
	if err != nil {
		return helper, nil, err
	}
	s.log().InfoContext(ctx, "a helper redeemed a pass", "event", "pass_redeemed", "pass_id", pass.ID, "user_id", pass.UserID)
	cookie := s.cookie(sessionCookie, "/", session, time.Until(time.UnixMicro(pass.ExpiresAt))+time.Second)
	return helper, cookie, nil
}

// checkHelper refuses what a pass does not cover.
func checkHelper(r *http.Request, pass *scores.Pass, operation string) *httpapi.Error {
	section := r.PathValue("sectionId")
	if slices.Contains(helperOperations, operation) && (section == "" || section == strconv.FormatInt(pass.SectionID, 10)) {
		return nil
	}
	return httpapi.Errorf(http.StatusForbidden, "forbidden", "A helper's pass does not cover that. Ask a leader.")
}
