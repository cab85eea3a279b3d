package leader

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// helperOperations are all that a helper may call. One that names a section must name the pass's.
var helperOperations = []string{"getSession", "listSections", "getScores", "submitAwards", "undoAward", "logout", "openLeaderSocket"}

// Redemption asks to start a helper's session.
type Redemption struct {
	Token string `json:"token" maxLength:"100" doc:"What follows #pass= in the pass's url."`
}

type redeemInput struct {
	Key  string `header:"X-Idempotency-Key" maxLength:"255" doc:"Optional. A random value, with which the same browser can ask again after a lost reply."`
	Body Redemption

	request *http.Request
}

// Resolve implements huma.Resolver, to keep the request for its cookie, origin and address.
func (in *redeemInput) Resolve(ctx huma.Context) []error {
	in.request, _ = humago.Unwrap(ctx)
	return nil
}

type redeemOutput struct {
	Cookie string `header:"Set-Cookie" doc:"The session cookie."`
	Body   Session
}

func (s *Auth) registerRedeem(api huma.API) {
	huma.Register(api, huma.Operation{
		OperationID: "redeemPass", Method: http.MethodPost, Path: "/api/admin/passes/redeem", Tags: []string{"Passes and links"},
		Summary:     "Start a helper's session",
		Description: "A pass is redeemed once. Any session that this browser had ends.",
		Responses: httpapi.Errors{
			401: "`unauthorized`: the pass has ended, has been used, or never was.",
			403: "`forbidden`: the page is from another origin.",
			429: "`rate_limited`: too many sign-ins from this address.",
		}.Responses(api),
	}, s.redeem)
}

func (s *Auth) redeem(ctx context.Context, in *redeemInput) (*redeemOutput, error) {
	// Another site could otherwise replace a leader's session with a pass of its own.
	if refusal := s.checkOrigin(in.request); refusal != nil {
		return nil, refusal
	}
	if wait, ok := s.signIns.Take(s.cfg.Proxies.Caller(in.request)); !ok {
		return nil, httpapi.RateLimited("There have been too many sign-ins from this address.", wait)
	}
	token := strings.ToUpper(strings.TrimSpace(in.Body.Token))
	session := derive("pass", token+"\x00"+cmp.Or(in.Key, rand.Text()))
	pass, err := s.cfg.Passes.Redeem(ctx, token, session)
	if errors.Is(err, scores.ErrNoGrant) {
		return nil, httpapi.Errorf(http.StatusUnauthorized, "unauthorized", "This pass has ended, or has been used on another phone. Ask a leader for a new one.").About("token")
	}
	if err != nil {
		return nil, err
	}
	if old, err := in.request.Cookie(sessionCookie); err == nil && old.Value != session {
		if err := s.endSession(ctx, old.Value); err != nil {
			return nil, err
		}
	}
	helper, err := s.caller(ctx, session, pass.UserID, &pass)
	if err != nil {
		return nil, err
	}
	s.log().InfoContext(ctx, "a helper redeemed a pass", "event", "pass_redeemed", "pass_id", pass.ID, "user_id", pass.UserID)
	cookie := s.cookie(sessionCookie, "/", session, time.Until(time.UnixMicro(pass.ExpiresAt))+time.Second)
	return &redeemOutput{Cookie: cookie.String(), Body: toSession(helper)}, nil
}

// checkHelper refuses what a pass does not cover.
func checkHelper(r *http.Request, pass *scores.Pass, operation string) *httpapi.Error {
	section := r.PathValue("sectionId")
	if slices.Contains(helperOperations, operation) && (section == "" || section == strconv.FormatInt(pass.SectionID, 10)) {
		return nil
	}
	return httpapi.Errorf(http.StatusForbidden, "forbidden", "A helper's pass does not cover that. Ask a leader.")
}

// asHelper makes a submission the helper's own, or refuses it if an award is over the pass's limit.
func asHelper(sub scoresync.Submission, pass *scores.Pass) (scoresync.Submission, error) {
	for i, u := range sub.Updates {
		if u.Points > pass.MaxPoints || u.Points < -pass.MaxPoints {
			return sub, httpapi.Errorf(http.StatusForbidden, "forbidden", "Your pass allows up to %d points at a time.", pass.MaxPoints).
				About(fmt.Sprintf("updates[%d].points", i))
		}
	}
	sub.Helper = helperOf(pass)
	return sub, nil
}

// helperOf returns who acts under a pass. With no pass it is the zero value, which means the leader.
func helperOf(pass *scores.Pass) scoresync.Helper {
	if pass == nil {
		return scoresync.Helper{}
	}
	return scoresync.Helper{ID: pass.ID, Name: pass.Name}
}
