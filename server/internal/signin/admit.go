package signin

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const (
	// undoWait is how long an undo waits for the cache, which is as long as a submission does.
	undoWait = 200 * time.Millisecond
)

// SignedIn returns a part of api whose operations need a session and, unless
// they are GETs, its CSRF token. A sectionId in the path must be the caller's.
func (s *Auth) SignedIn(api huma.API) huma.API {
	schemes := api.OpenAPI().Components.SecuritySchemes
	schemes["session"] = &huma.SecurityScheme{Type: "apiKey", In: "cookie", Name: sessionCookie, Description: "The session cookie, from `/admin/login`."}
	schemes["csrf"] = &huma.SecurityScheme{Type: "apiKey", In: "header", Name: "X-CSRF-Token", Description: "The session's `csrfToken`, as `X-CSRF-Token`."}

	group := huma.NewGroup(api)
	group.UseSimpleModifier(func(op *huma.Operation) { document(api, op) })
	group.UseMiddleware(func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		leader, refusal := s.admit(w, r, ctx.Operation())
		if refusal != nil {
			refusal.Write(w)
			return
		}
		if id, err := strconv.ParseInt(r.PathValue("sectionId"), 10, 64); err == nil && !leader.Lists(id) {
			httpapi.AsError(r.Context(), Forbidden()).Write(w)
			return
		}
		ctx = huma.WithContext(ctx, scores.WithLeader(ctx.Context(), leader))
		next(ctx)
		if mayHaveMadeLastingChange(ctx.Operation(), ctx.Status()) {
			s.cfg.OnLastingChange(r.Context())
		}
	})
	return group
}

func mayHaveMadeLastingChange(op *huma.Operation, status int) bool {
	refused := status >= http.StatusBadRequest && status < http.StatusInternalServerError
	return !refused && (needsFreshProfile(op, op.Method == http.MethodGet) || op.OperationID == "logout")
}

// document adds to an operation's OpenAPI description what admit requires and how it refuses.
func document(api huma.API, op *huma.Operation) {
	op.Security = []map[string][]string{{"session": {}}}
	errs := httpapi.Errors{401: "`unauthorized`: there is no session.", 429: "`rate_limited`: wait for `Retry-After`."}
	if op.Method != http.MethodGet {
		op.Security[0]["csrf"] = []string{}
		errs[403] = "`csrf_invalid`: get the session again, and resend."
	}
	if needsFreshProfile(op, op.Method == http.MethodGet) {
		errs[403] += " `auth_revoked`: OSM has ended the login, and its profile is over a minute old."
	} else if op.Metadata[anyProfile] == nil {
		errs[403] = strings.TrimSpace(errs[403] + " `auth_revoked`: OSM has ended the login, and its profile is over 10 minutes old.")
	}
	for status, response := range errs.Responses(api) {
		// huma runs a modifier twice for each operation.
		if own := op.Responses[status]; own == nil {
			op.Responses[status] = response
		} else if !strings.Contains(own.Description, response.Description) {
			own.Description += " " + response.Description
		}
	}
}

// Admit returns the leader who sent r, or the reply that refuses it, for a route
// outside the API. It refuses helpers: people who award under a leader's login,
// with a pass from that leader.
func (s *Auth) Admit(w http.ResponseWriter, r *http.Request) (scores.Leader, *httpapi.Error) {
	return s.admit(w, r, &huma.Operation{})
}

// admit returns who sent r, if they may call the operation. For a helper, that
// is the leader who gave the pass, with Pass set.
func (s *Auth) admit(w http.ResponseWriter, r *http.Request, op *huma.Operation) (scores.Leader, *httpapi.Error) {
	leader, err := s.identify(w, r)
	if err != nil {
		return leader, notAdmitted(r.Context(), err)
	}
	reading := r.Method == http.MethodGet || r.Method == http.MethodHead
	if !reading && subtle.ConstantTimeCompare([]byte(r.Header.Get("X-CSRF-Token")), []byte(leader.CSRFToken)) != 1 {
		return leader, httpapi.Errorf(http.StatusForbidden, "csrf_invalid", "X-CSRF-Token is missing or not this session's. Take csrfToken from /api/admin/session.")
	}
	// Each helper has a rate of their own, so that they cannot use up their leader's.
	if wait, ok := s.requests.Take(requester{leader.UserID, leader.Pass.Helper().ID}); !ok {
		return leader, httpapi.RateLimited("You are sending more than 20 requests a second.", wait)
	}
	if leader.Pass != nil {
		if refusal := checkHelper(r, leader.Pass, op.OperationID); refusal != nil {
			return leader, refusal
		}
	}
	// These may call OSM and the cache, and an award or an undo must be accepted
	// while either is down. An undo can be of anyone's award, so it asks the cache briefly.
	if reading || op.Metadata[anyProfile] == nil {
		return s.checkProfile(r.Context(), leader, op, reading)
	}
	if op.OperationID == "undoAward" {
		ctx, cancel := context.WithTimeout(r.Context(), undoWait)
		defer cancel()
		s.cfg.Access.SetRefusedAside(ctx, &leader)
	}
	return leader, nil
}

// notAdmitted returns the reply to a caller who could not be identified.
func notAdmitted(ctx context.Context, err error) *httpapi.Error {
	switch {
	case errors.Is(err, scores.ErrSuspended):
		return OnHold("pass", err)
	case errors.Is(err, http.ErrNoCookie), errors.Is(err, errNoSession):
		return httpapi.Errorf(http.StatusUnauthorized, "unauthorized", "You are not signed in. Open /admin/login.").About("Cookie")
	}
	return httpapi.Internal(ctx, err)
}

// checkOrigin refuses a request from another site's page. One with no Origin is not from a page.
func (s *Auth) checkOrigin(r *http.Request) *httpapi.Error {
	origin := r.Header.Get("Origin")
	parsed, err := url.Parse(origin)
	if origin == "" || strings.EqualFold(origin, s.cfg.PublicURL) || err == nil && strings.EqualFold(parsed.Host, r.Host) {
		return nil
	}
	return httpapi.Errorf(http.StatusForbidden, "forbidden", "Only this server's own pages may do that.")
}
