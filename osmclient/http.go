package osmclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/osmclient/internal/scope"
)

// ProductionURL is the address of the real OSM.
const ProductionURL = "https://www.onlinescoutmanager.co.uk"

// Config configures [New].
type Config struct {
	// BaseURL is [ProductionURL] or a fake's address. It is required, so that a
	// test that forgets it cannot reach the real service.
	BaseURL string
	// ClientID and ClientSecret identify the application. Both are required.
	ClientID     string
	ClientSecret Secret
	// RedirectURL is where OSM sends a leader after sign-in, as registered there.
	RedirectURL string
	// Scopes are the rights to ask for, such as "section:event:read". OSM hides a
	// section from a user who lacks any of them, so ask for no more than is needed.
	// The default is "section:member:write", which reads and writes patrols.
	//
	// A scope is section:<area>:<read or write>. The areas are attendance, badge, event,
	// flexirecord, member, programme, quartermaster, administration and finance.
	// The last two also have the level admin.
	Scopes []string
	// Timeout bounds each call, from dialling to the reply's last byte. The default is 10 s.
	Timeout time.Duration
	// Transport carries requests. The default is that of [NewTransport]. Any other
	// must never resend a request, nor let its bytes leave after its context has
	// ended. http.DefaultTransport breaks the second rule.
	Transport http.RoundTripper
	// UserAgent should name the application. The default names patrolsync.
	UserAgent string
	// Now is the clock. The default is time.Now.
	Now func() time.Time
}

// HTTP is the [Client] that calls OSM. It never follows a redirect and never
// retries a write. It is safe for concurrent use.
type HTTP struct{ cfg Config }

var _ Client = (*HTTP)(nil)

// New checks cfg and returns a client. It makes no request.
func New(cfg Config) (*HTTP, error) {
	cfg.ClientID, cfg.ClientSecret = strings.TrimSpace(cfg.ClientID), NewSecret(strings.TrimSpace(cfg.ClientSecret.Reveal()))
	cfg.RedirectURL = strings.TrimSpace(cfg.RedirectURL)
	cfg.BaseURL = strings.TrimRight(strings.TrimSpace(cfg.BaseURL), "/")
	base, err := url.Parse(cfg.BaseURL)
	switch {
	case err != nil || base.Host == "" || base.User != nil || strings.ContainsAny(cfg.BaseURL, "?#") ||
		(base.Scheme != "https" && base.Scheme != "http"):
		return nil, errors.New("osmclient: BaseURL must be an http or https address with no user or query, such as " + ProductionURL)
	case cfg.ClientID == "" || cfg.ClientSecret.IsZero():
		return nil, errors.New("osmclient: ClientID and ClientSecret are required")
	case cfg.Timeout < 0:
		return nil, errors.New("osmclient: Timeout must not be negative")
	}
	if cfg.Scopes, err = scope.Clean(cfg.Scopes); err != nil {
		return nil, fmt.Errorf("osmclient: %w", err)
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, 10*time.Second)
	cfg.UserAgent = cmp.Or(cfg.UserAgent, "patrolsync (+https://github.com/patrolsync/patrolsync)")
	if cfg.Transport == nil {
		cfg.Transport = NewTransport(TransportConfig{})
	}
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	return &HTTP{cfg: cfg}, nil
}

// Profile implements [Client].
func (c *HTTP) Profile(ctx context.Context, auth Auth) (Profile, Meta, error) {
	r, err := c.call(ctx, EndpointProfile, auth, "/oauth/resource", "")
	if err != nil {
		return Profile{}, r.meta, err
	}
	profile, err := parseProfile(r.fields["data"])
	return profile, r.meta, r.misread(err)
}

// Patrols implements [Client].
func (c *HTTP) Patrols(ctx context.Context, auth Auth, sectionID, termID int64) ([]Patrol, Meta, error) {
	if sectionID <= 0 || termID <= 0 {
		return nil, Meta{}, invalid(EndpointPatrols, "the ids of the section and the term must be positive")
	}
	r, err := c.call(ctx, EndpointPatrols, auth, fmt.Sprintf(
		"/ext/members/patrols/?action=getPatrolsWithPeople&sectionid=%d&termid=%d&include_no_patrol=y", sectionID, termID), "")
	if err != nil {
		return nil, r.meta, err
	}
	patrols, err := parsePatrols(r.fields)
	return patrols, r.meta, r.misread(err)
}

// SetPoints implements [Client].
func (c *HTTP) SetPoints(ctx context.Context, auth Auth, sectionID, patrolID, total int64) (Meta, error) {
	if sectionID <= 0 || patrolID <= 0 {
		return Meta{}, invalid(EndpointSetPoints, "the ids of the section and the patrol must be positive")
	}
	r, err := c.call(ctx, EndpointSetPoints, auth,
		fmt.Sprintf("/ext/members/patrols/?action=updatePatrolPoints&sectionid=%d", sectionID),
		fmt.Sprintf("patrolid=%d&points=%d", patrolID, total))
	if err == nil && len(r.fields) > 0 {
		err = r.misread(errors.New("$ is not empty"))
	}
	return r.meta, err
}

// call is for the typed calls, whose replies are objects. It sends form as a
// POST, or a GET if that is empty.
func (c *HTTP) call(ctx context.Context, endpoint Endpoint, auth Auth, path, form string) (reply, error) {
	r, err := c.authorized(ctx, auth, request{endpoint: endpoint, path: path, post: form != "", form: form, needsForm: true})
	if err == nil && r.fields == nil {
		err = r.misread(errors.New("$ is not an object"))
	}
	return r, err
}

// authorized sends req for a user, and returns a reply that is not one of OSM's errors.
func (c *HTTP) authorized(ctx context.Context, auth Auth, req request) (reply, error) {
	if auth.AccessToken.IsZero() {
		return reply{}, invalid(req.endpoint, "the access token is empty")
	}
	req.bearer = auth.AccessToken
	r, err := c.send(ctx, req)
	if err != nil {
		return r, err
	}
	return r, r.failure()
}

func invalid(endpoint Endpoint, detail string) error {
	return &Error{Endpoint: endpoint, Kind: ErrInvalidRequest, Unsent: true, Detail: detail}
}
