package osmclient

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const tokenPath = "/oauth/token"

// defaultTokenLife is assumed when a reply does not say how long a token lasts.
const defaultTokenLife = time.Hour

// oauth builds the library's settings for each use. They hold the secret as plain
// text, which fmt could print if they were kept in a field.
func (c *HTTP) oauth() *oauth2.Config {
	return &oauth2.Config{
		ClientID:     c.cfg.ClientID,
		ClientSecret: c.cfg.ClientSecret.Reveal(),
		RedirectURL:  c.cfg.RedirectURL,
		Scopes:       c.cfg.Scopes,
		Endpoint: oauth2.Endpoint{
			AuthURL:  c.cfg.BaseURL + "/oauth/authorize",
			TokenURL: c.cfg.BaseURL + tokenPath,
			// Left to guess the style, x/oauth2 sends a refused request twice.
			AuthStyle: oauth2.AuthStyleInParams,
		},
	}
}

// NewVerifier returns a random PKCE verifier, for one sign-in.
func NewVerifier() string { return oauth2.GenerateVerifier() }

// AuthCodeURL is the page of OSM at which a leader signs in. OSM sends them
// back to the RedirectURL with state, and a code for Exchange.
func (c *HTTP) AuthCodeURL(state, verifier string) string {
	return c.oauth().AuthCodeURL(state, oauth2.S256ChallengeOption(verifier))
}

// Exchange implements [Client].
func (c *HTTP) Exchange(ctx context.Context, code, verifier string) (Token, Meta, error) {
	if code == "" || verifier == "" {
		return Token{}, Meta{}, invalid(EndpointToken, "the code or the verifier is empty")
	}
	return c.token(ctx, true, func(ctx context.Context) (*oauth2.Token, error) {
		return c.oauth().Exchange(ctx, code, oauth2.VerifierOption(verifier))
	})
}

// Refresh implements [Client].
func (c *HTTP) Refresh(ctx context.Context, _ int64, refresh Secret) (Token, Meta, error) {
	if refresh.IsZero() {
		return Token{}, Meta{}, invalid(EndpointToken, "the refresh token is empty")
	}
	return c.token(ctx, true, func(ctx context.Context) (*oauth2.Token, error) {
		return c.oauth().TokenSource(ctx, &oauth2.Token{RefreshToken: refresh.Reveal()}).Token()
	})
}

var _ OwnerAuth = (*HTTP)(nil)

// ClientCredentials implements [OwnerAuth].
func (c *HTTP) ClientCredentials(ctx context.Context, _ int64) (Token, Meta, error) {
	cfg := c.oauth()
	token, meta, err := c.token(ctx, false, (&clientcredentials.Config{
		ClientID: cfg.ClientID, ClientSecret: cfg.ClientSecret, Scopes: cfg.Scopes,
		TokenURL: cfg.Endpoint.TokenURL, AuthStyle: cfg.Endpoint.AuthStyle,
	}).Token)
	// The id and the secret are the whole of this grant, so there is no login to revoke.
	if e, ok := errors.AsType[*Error](err); ok && errors.Is(e.Kind, ErrRevoked) {
		e.Kind = ErrInvalidClient
	}
	return token, meta, err
}

// token lets x/oauth2 write the request and read the pair, but judges the reply
// itself: the library hides headers, and its errors quote the body.
func (c *HTTP) token(ctx context.Context, needsRefresh bool, retrieve func(context.Context) (*oauth2.Token, error)) (Token, Meta, error) {
	trip := &tokenTrip{client: c}
	got, err := retrieve(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: trip}))
	r := trip.reply
	if trip.err != nil {
		return Token{}, r.meta, trip.err
	}
	failure := r.failure()
	var token Token
	switch {
	case err == nil && (got.RefreshToken != "" || !needsRefresh):
		life := defaultTokenLife
		if seconds, _ := r.fields.number("expires_in"); seconds > 0 {
			life = time.Duration(min(seconds, math.MaxInt32)) * time.Second
		}
		token = Token{NewSecret(got.AccessToken), NewSecret(got.RefreshToken), r.at.Add(life)}
	case failure == nil:
		failure = r.misread(errors.New("$ is not a pair of tokens"))
	}
	return token, r.meta, failure
}

// tokenTrip carries one request of x/oauth2, and keeps what came of it.
type tokenTrip struct {
	client *HTTP
	reply  reply
	err    error
}

func (t *tokenTrip) RoundTrip(req *http.Request) (*http.Response, error) {
	form, err := io.ReadAll(req.Body)
	if t.err = errors.Join(err, req.Body.Close()); t.err != nil {
		return nil, t.err
	}
	t.reply, t.err = t.client.send(req.Context(), request{endpoint: EndpointToken, path: tokenPath, post: true, form: string(form), needsForm: true})
	if t.err != nil {
		return nil, t.err
	}
	// With no headers there is no redirect to follow, and the body is read as JSON.
	return &http.Response{
		StatusCode: t.reply.meta.Status,
		Header:     http.Header{},
		Body:       io.NopCloser(bytes.NewReader(t.reply.body)),
	}, nil
}
