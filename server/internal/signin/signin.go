package signin

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const (
	home       = "/admin/"
	signInLife = 15 * time.Minute
)

// localPath matches what no browser reads as another site's address.
var localPath = regexp.MustCompile(`^/([\w-][\w./-]{0,200})?(\?[\w%&=+.~-]{0,200})?$`)

// oauthError matches an error code. Anything else in that parameter is kept out of the page and the log.
var oauthError = regexp.MustCompile(`^[a-z_]{1,40}$`)

// Register adds the routes that start and end a session.
func (s *Auth) Register(mux *http.ServeMux, api huma.API) {
	text := &huma.Schema{Type: huma.TypeString}
	for _, route := range []struct {
		id, path, summary, leadsTo string
		params                     []*huma.Param
		errs                       httpapi.Errors
		handler                    http.HandlerFunc
	}{
		{"login", "/admin/login", "Start signing in", "To OSM's sign-in page.", []*huma.Param{
			{Name: "next", In: "query", Description: "The path on this server to end at. The default is `/admin/`.", Schema: text},
		}, httpapi.Errors{400: "`invalid_request`: next is not a path on this server."}, s.login},
		{"finishLogin", CallbackPath, "Finish signing in, as OSM's redirect URI", "To `next`, with the session cookie.", []*huma.Param{
			{Name: "code", In: "query", Description: "OSM's code. It is absent if the leader declined.", Schema: text},
			{Name: "error", In: "query", Description: "Why OSM gave no code.", Schema: text},
			{Name: "state", In: "query", Required: true, Description: "The state that the sign-in began with.", Schema: text},
		}, httpapi.Errors{
			400: "`invalid_request`: the sign-in was not begun in this browser, or has expired.",
			403: "`access_denied`: the leader declined at OSM. `forbidden`: they are in none of the allowed groups, or have been removed.",
			429: "`rate_limited`: too many sign-ins from this address, or OSM is limiting the leader.",
			502: "`upstream_error`: OSM failed, or refused this server's request.",
			503: "`service_blocked`: OSM has blocked the application.",
		}, s.callback},
	} {
		mux.HandleFunc("GET "+route.path, route.handler)
		responses := route.errs.Responses(api)
		responses["302"] = &huma.Response{Description: route.leadsTo, Headers: map[string]*huma.Param{"Set-Cookie": {Schema: text}}}
		api.OpenAPI().AddOperation(&huma.Operation{
			OperationID: route.id, Method: http.MethodGet, Path: route.path, Tags: []string{"Session"}, Summary: route.summary,
			Description: "A browser is shown an error as a page.", Parameters: route.params, Responses: responses,
		})
	}
	huma.Register(s.SignedIn(api), huma.Operation{
		OperationID: "logout", Method: http.MethodPost, Path: "/admin/logout", Metadata: WithAnyProfile(), Tags: []string{"Session"},
		Summary: "End this session", Description: "The leader's other sessions go on, and their awards still reach OSM.",
	}, s.logout)
}

// signInCookie names the cookie of one sign-in, so that two tabs can each have one.
func signInCookie(state string) string { return "patrolsync_signin_" + derive("name", state)[:8] }

func (s *Auth) login(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	// A cookie set under another name for this server would not reach the
	// callback, so the browser is sent to the public address first. That happens
	// only once, since a proxy that rewrites the Host would otherwise cause a loop.
	if _, host, _ := strings.Cut(s.cfg.PublicURL, "://"); !strings.EqualFold(r.Host, host) && !query.Has("moved") {
		query.Set("moved", "1")
		http.Redirect(w, r, s.cfg.PublicURL+"/admin/login?"+query.Encode(), http.StatusFound)
		return
	}
	if next := query.Get("next"); next != "" && !localPath.MatchString(next) {
		s.showError(w, r, httpapi.Invalid("next must be a path on this server"))
		return
	}
	secret := rand.Text()
	state := derive("state", secret)
	http.SetCookie(w, s.cookie(signInCookie(state), CallbackPath, secret+"."+url.QueryEscape(query.Get("next")), signInLife))
	http.Redirect(w, r, s.cfg.AuthCodeURL(state, derive("verifier", secret)), http.StatusFound)
}

func (s *Auth) callback(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	name := signInCookie(query.Get("state"))
	var secret, next string
	if cookie, err := r.Cookie(name); err == nil {
		secret, next, _ = strings.Cut(cookie.Value, ".")
	}
	if secret == "" || derive("state", secret) != query.Get("state") {
		s.showError(w, r, httpapi.Invalid("state is not that of a sign-in begun in this browser in the last 15 minutes. Sign in again."))
		return
	}
	http.SetCookie(w, s.cookie(name, CallbackPath, "", -time.Second))
	if refusal := s.signIn(w, r, derive("verifier", secret)); refusal != nil {
		s.showError(w, r, refusal)
		return
	}
	if next, _ = url.QueryUnescape(next); !localPath.MatchString(next) {
		next = home
	}
	http.Redirect(w, r, next, http.StatusFound)
}

func (s *Auth) signIn(w http.ResponseWriter, r *http.Request, verifier string) *httpapi.Error {
	ctx, code := r.Context(), r.URL.Query().Get("code")
	if code == "" {
		return s.explainNoCode(ctx, r.URL.Query().Get("error"))
	}
	// Too many requests with bad codes could get the whole application blocked.
	if wait, ok := s.signIns.Take(s.cfg.Proxies.Caller(r)); !ok {
		return httpapi.RateLimited("There have been too many sign-ins from this address.", wait)
	}
	profile, err := s.cfg.SignIn(ctx, code, verifier)
	if err != nil {
		return s.explainSignIn(ctx, err)
	}
	if old, err := r.Cookie(sessionCookie); err == nil {
		if err := s.endSession(ctx, old.Value); err != nil {
			return httpapi.Internal(ctx, err)
		}
	}
	token, err := s.cfg.Sessions.Start(ctx, profile.UserID)
	if err != nil {
		return httpapi.Internal(ctx, err)
	}
	http.SetCookie(w, s.cookie(sessionCookie, "/", token, s.cfg.Sessions.lifetime))
	http.SetCookie(w, s.whoSignedIn(r.URL.Query().Get("state"), profile))
	s.cfg.OnSession(profile.UserID)
	s.log().InfoContext(ctx, "a leader signed in", "event", "signed_in", "user_id", profile.UserID)
	return nil
}

// explainNoCode words the error that OSM sent in place of a code (RFC 6749, section 4.1.2.1).
func (s *Auth) explainNoCode(ctx context.Context, osmError string) *httpapi.Error {
	if osmError == "" || osmError == "access_denied" {
		return httpapi.Errorf(http.StatusForbidden, "access_denied", "OSM did not sign you in. Try again, and allow this application when OSM asks.")
	}
	if !oauthError.MatchString(osmError) {
		osmError = "unknown"
	}
	s.log().ErrorContext(ctx, "OSM refused to begin a sign-in", "event", "sign_in_refused", "osm_error", osmError)
	advice := "OSM refused this server's request to sign you in (%s). Whoever runs the server must check its settings in OSM."
	switch osmError {
	case "invalid_scope":
		advice = "OSM does not allow the permissions that this server asks for (%s). Whoever runs the server must check its settings in OSM."
	case "server_error", "temporarily_unavailable":
		advice = "OSM could not sign you in just now (%s). Try again shortly."
	}
	return httpapi.Errorf(http.StatusBadGateway, "upstream_error", advice, osmError)
}

func (s *Auth) explainSignIn(ctx context.Context, err error) *httpapi.Error {
	reply := ExplainOSM(err)
	switch {
	case errors.Is(err, sdk.ErrOtherGroup):
		return httpapi.Errorf(http.StatusForbidden, "forbidden", "This server belongs to another Scout group, or OSM lists none of its "+
			"sections for you. Nothing of yours has been kept. If you lead there, ask for permission to change its members in OSM.")
	case errors.Is(err, sdk.ErrRemoved):
		return httpapi.Errorf(http.StatusForbidden, "forbidden", "You have been removed from this server. If that is a mistake, ask whoever runs it.")
	case reply == nil:
		return httpapi.Internal(ctx, err)
	case errors.Is(err, osmclient.ErrInvalidClient):
		s.log().ErrorContext(ctx, "OSM refuses OSM_CLIENT_ID and OSM_CLIENT_SECRET", "event", "invalid_client")
		return reply
	case errors.Is(err, osmclient.ErrRevoked):
		reply = httpapi.Invalid("code was refused by OSM, as an old or used one is. Sign in again.")
	}
	s.log().WarnContext(ctx, "a sign-in failed", "event", "sign_in_failed", "error", err)
	return reply
}

type loggedOut struct {
	Cookie string `header:"Set-Cookie" doc:"Deletes the session cookie."`
}

func (s *Auth) logout(ctx context.Context, _ *struct{}) (*loggedOut, error) {
	leader := scores.LeaderOf(ctx)
	if err := s.endSession(ctx, leader.Session.Reveal()); err != nil {
		return nil, err
	}
	s.cfg.OnSession(leader.UserID)
	s.log().InfoContext(ctx, "a leader signed out", "event", "signed_out", "user_id", leader.UserID)
	return &loggedOut{Cookie: s.cookie(sessionCookie, "/", "", -time.Second).String()}, nil
}
