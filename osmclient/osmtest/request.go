package osmtest

import (
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/internal/scope"
)

// request is a call that has been checked.
type request struct {
	Call
	// credential is the access token or, at the token endpoint, the refresh token or code.
	credential string
	// needs is the scope that the endpoint needs, if any.
	needs string
	// These are for an endpoint that the test added.
	added       *Endpoint
	query, form url.Values
	// The rest is for the token endpoint.
	scopes                                                []string
	grantType, clientID, clientSecret, verifier, redirect string
}

// params gives out each parameter once, and remembers what was wrong.
type params struct {
	values url.Values
	errs   []error
}

func parseParams(encoded string) *params {
	values, err := url.ParseQuery(encoded)
	return &params{values: values, errs: []error{err}}
}

func (p *params) require(ok bool, format string, args ...any) {
	if !ok {
		p.errs = append(p.errs, fmt.Errorf(format, args...))
	}
}

func (p *params) text(name string) string {
	value := p.values.Get(name)
	p.require(value != "" && len(p.values[name]) == 1, "%s must be given once", name)
	p.values.Del(name)
	return value
}

func (p *params) exactly(name, want string) {
	p.require(p.text(name) == want, "%s must be %s", name, want)
}

func (p *params) number(name string) int64 {
	digits := p.text(name)
	n, _ := strconv.ParseInt(digits, 10, 64)
	p.require(digits == strconv.FormatInt(n, 10), "%s must be a whole number", name)
	return n
}

func (p *params) id(name string) int64 {
	n := p.number(name)
	p.require(n > 0, "%s must be positive", name)
	return n
}

func (p *params) scopes() []string {
	scopes := strings.Fields(p.text("scope"))
	p.require(len(scopes) > 0, "scope must name one")
	for _, s := range scopes {
		p.errs = append(p.errs, scope.Check(s))
	}
	return scopes
}

// rest gives out all that is left.
func (p *params) rest() url.Values {
	values := p.values
	p.values = nil
	return values
}

// done also refuses the parameters that nobody asked for.
func (p *params) done() error {
	if len(p.values) > 0 {
		p.require(false, "unknown parameters %q", slices.Sorted(maps.Keys(p.values)))
	}
	return errors.Join(p.errs...)
}

func parseRequest(req *http.Request, body string, added *Endpoint) (request, error) {
	var r request
	query, form := parseParams(req.URL.RawQuery), parseParams(body)
	switch route := req.Method + " " + req.URL.Path; {
	case added != nil:
		r.Endpoint, r.needs, r.added, r.query, r.form = osmclient.Endpoint(added.Path), added.Scope, added, query.rest(), form.rest()
	case route == "POST /oauth/token":
		r = parseTokenRequest(form)
	case route == "GET /oauth/resource":
		r.Endpoint = osmclient.EndpointProfile
	case route == "GET /ext/members/patrols/":
		r.Endpoint, r.SectionID, r.TermID = osmclient.EndpointPatrols, query.id("sectionid"), query.id("termid")
		query.exactly("action", "getPatrolsWithPeople")
		query.exactly("include_no_patrol", "y")
		r.needs = "section:member:read"
	case route == "POST /ext/members/patrols/":
		r.Endpoint, r.SectionID = osmclient.EndpointSetPoints, query.id("sectionid")
		r.PatrolID, r.Total = form.id("patrolid"), form.number("points")
		query.exactly("action", "updatePatrolPoints")
		r.needs = "section:member:write"
	default:
		return r, errors.New("there is no such endpoint")
	}

	if req.Method == http.MethodPost {
		if mediaType, _, _ := mime.ParseMediaType(req.Header.Get("Content-Type")); mediaType != "application/x-www-form-urlencoded" {
			return r, errors.New("the body must be a form")
		}
	}
	agent, authorization := req.UserAgent(), req.Header.Get("Authorization")
	query.require(agent != "" && !strings.HasPrefix(agent, "Go-http-client"), "User-Agent must name the application")
	if r.Endpoint == osmclient.EndpointToken {
		query.require(authorization == "", "the client's id and secret belong in the form")
	} else {
		token, bearer := strings.CutPrefix(authorization, "Bearer ")
		query.require(bearer && token != "", "Authorization must hold a bearer token")
		r.credential = token
	}
	return r, errors.Join(query.done(), form.done())
}

func parseTokenRequest(form *params) request {
	r := request{
		Call:         Call{Endpoint: osmclient.EndpointToken},
		grantType:    form.text("grant_type"),
		clientID:     form.text("client_id"),
		clientSecret: form.text("client_secret"),
	}
	switch r.grantType {
	case grantCode:
		r.credential, r.verifier, r.redirect = form.text("code"), form.text("code_verifier"), form.text("redirect_uri")
		form.require(len(r.verifier) >= 43 && len(r.verifier) <= 128, "code_verifier must have 43 to 128 characters")
	case grantRefresh:
		r.credential = form.text("refresh_token")
	case grantOwner:
		r.scopes = form.scopes()
	default:
		form.require(false, "grant_type must be %s, %s or %s", grantCode, grantRefresh, grantOwner)
	}
	return r
}
