package osmtest

import (
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/patrolsync/patrolsync/osmclient"
)

const (
	grantCode    = "authorization_code"
	grantRefresh = "refresh_token"
	grantOwner   = "client_credentials"
	codeLife     = 10 * time.Minute
)

// grant is what a code or a token stands for.
type grant struct {
	userID                int64
	revocations, expiries int       // the user's counts of these when it was issued
	expires               time.Time // zero for never
	used                  bool
	scopes                []string // nil allows everything
	challenge, redirect   string   // of a code
}

// allows reports whether the grant has a scope. The right to write includes reading.
func (g grant) allows(scope string) bool {
	return scope == "" || g.scopes == nil || slices.Contains(g.scopes, scope) ||
		slices.Contains(g.scopes, strings.Replace(scope, ":read", ":write", 1))
}

// Token signs a user in without a call, and returns their new pair, which has every scope.
func (f *Fake) Token(userID int64) osmclient.Token {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.issuePair(f.user(userID), nil)
}

// Auth is [Fake.Token] for a caller that needs no refresh token.
func (f *Fake) Auth(userID int64) osmclient.Auth {
	return osmclient.Auth{UserID: userID, AccessToken: f.Token(userID).AccessToken}
}

// Revoke ends all of a user's tokens. They can sign in again.
func (f *Fake) Revoke(userID int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.user(userID).revocations++
}

// ExpireTokens ends a user's access tokens early. Refresh tokens stay good.
func (f *Fake) ExpireTokens(userID int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.user(userID).expiries++
}

// Authorize signs a user in at authURL, as their browser would, and returns the
// address that it is sent back to, with the code and the state.
func (f *Fake) Authorize(authURL string, userID int64) (*url.URL, error) {
	page, err := url.Parse(authURL + "&user=" + strconv.FormatInt(userID, 10))
	if err != nil {
		return nil, err
	}
	r := f.signIn(&http.Request{Method: http.MethodGet, URL: page})
	if r.status != http.StatusFound {
		return nil, fmt.Errorf("osmtest: sign-in answered %d: %s", r.status, r.body)
	}
	return url.Parse(r.header.Get("Location"))
}

// issue returns the text of a new grant, which it adds to all.
func (f *Fake) issue(all map[string]grant, u *user, g grant) string {
	f.serial++
	text := fmt.Sprintf("%s%d-%d", TokenPrefix, u.id, f.serial)
	g.userID, g.revocations, g.expiries = u.id, u.revocations, u.expiries
	all[text] = g
	return text
}

func (f *Fake) issuePair(u *user, scopes []string) osmclient.Token {
	expiry := f.cfg.Now().Add(f.cfg.TokenLife)
	return osmclient.Token{
		AccessToken:  osmclient.NewSecret(f.issue(f.access, u, grant{expires: expiry, scopes: scopes})),
		RefreshToken: osmclient.NewSecret(f.issue(f.refresh, u, grant{scopes: scopes})),
		Expiry:       expiry,
	}
}

func (f *Fake) live(g grant) bool {
	u := f.users[g.userID]
	return u != nil && !g.used && g.revocations == u.revocations && (g.expires.IsZero() || f.cfg.Now().Before(g.expires))
}

// grants returns those among which the call's credential belongs.
func (f *Fake) grants(call request) map[string]grant {
	switch call.grantType {
	case grantCode:
		return f.codes
	case grantRefresh:
		return f.refresh
	default:
		return f.access
	}
}

func (f *Fake) token(call request) response {
	if call.clientID != f.cfg.ClientID || call.clientSecret != f.cfg.ClientSecret {
		return answerAs(InvalidClient)
	}
	if call.grantType == grantOwner {
		owner := f.users[f.cfg.Owner]
		if owner == nil {
			return answerAs(InvalidClient)
		}
		return f.tokenReply(osmclient.Token{AccessToken: f.issuePair(owner, call.scopes).AccessToken})
	}
	g := f.grants(call)[call.credential]
	if !f.live(g) {
		if call.grantType == grantRefresh {
			return answer(http.StatusUnauthorized, `{"error":"invalid_request","message":"The refresh token is invalid."}`)
		}
		return answerAs(InvalidGrant)
	}
	g.used = true
	f.grants(call)[call.credential] = g
	if call.grantType == grantCode && (call.redirect != g.redirect || oauth2.S256ChallengeFromVerifier(call.verifier) != g.challenge) {
		return answerAs(InvalidGrant)
	}
	return f.tokenReply(f.issuePair(f.users[g.userID], g.scopes))
}

func (f *Fake) tokenReply(token osmclient.Token) response {
	fields := map[string]any{"token_type": "Bearer", "expires_in": int64(f.cfg.TokenLife / time.Second), "access_token": token.AccessToken.Reveal()}
	if !token.RefreshToken.IsZero() {
		fields["refresh_token"] = token.RefreshToken.Reveal()
	}
	return answerJSON(fields)
}

func (f *Fake) signIn(req *http.Request) response {
	query := parseParams(req.URL.RawQuery)
	choice := query.values.Get("user")
	query.values.Del("user")
	query.require(req.Method == http.MethodGet, "the method must be GET")
	query.exactly("response_type", "code")
	query.exactly("client_id", f.cfg.ClientID)
	query.exactly("code_challenge_method", "S256")
	scopes := query.scopes()
	state, challenge, redirect := query.text("state"), query.text("code_challenge"), query.text("redirect_uri")
	back, err := url.Parse(redirect)
	query.require(err == nil && back.Host != "" && matches(f.cfg.RedirectURL, redirect), "redirect_uri must be the registered one")
	if err := query.done(); err != nil {
		return f.violation(req, err)
	}

	result := back.Query()
	result.Set("state", state)
	switch choice {
	case "":
		return f.signInPage(req.URL.Query())
	case "none":
		result.Set("error", "access_denied")
	default:
		code, ok := f.issueCode(choice, grant{scopes: scopes, challenge: challenge, redirect: redirect, expires: f.cfg.Now().Add(codeLife)})
		if !ok {
			return answer(http.StatusNotFound, `{"status":false,"error":"There is no such user."}`)
		}
		result.Set("code", code)
	}
	back.RawQuery = result.Encode()
	r := answer(http.StatusFound, "")
	r.header.Set("Location", back.String())
	return r
}

func (f *Fake) issueCode(userID string, g grant) (code string, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	id, _ := strconv.ParseInt(userID, 10, 64)
	if f.users[id] == nil {
		return "", false
	}
	return f.issue(f.codes, f.users[id], g), true
}

var signInTemplate = template.Must(template.New("").Parse(`<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in to the fake OSM</title>
<style>
body { font: 1.1rem system-ui, sans-serif; max-width: 26rem; margin: 3rem auto; padding: 0 1rem }
a { display: block; margin: .75rem 0; padding: 1rem; border: 1px solid; border-radius: .5rem }
</style>
<h1>Sign in to the fake OSM</h1>
<p>This is not Online Scout Manager, and it needs no password. Choose a leader.</p>
{{range .}}<a href="{{.Link}}">{{.Name}}</a>
{{end}}</html>
`))

func (f *Fake) signInPage(query url.Values) response {
	type choice struct{ Name, Link string }
	choose := func(name, user string) choice {
		query.Set("user", user)
		return choice{name, "?" + query.Encode()}
	}
	var choices []choice
	for _, u := range f.Users() {
		choices = append(choices, choose(u.Name, strconv.FormatInt(u.UserID, 10)))
	}
	var page strings.Builder
	if err := signInTemplate.Execute(&page, append(choices, choose("Cancel", "none"))); err != nil {
		return answer(http.StatusInternalServerError, refusal)
	}
	return answer(http.StatusOK, page.String())
}
