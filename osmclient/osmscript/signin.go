package osmscript

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/ratelimit"
)

const (
	// signInTimeout keeps a scheduled run from waiting for ever for nobody.
	signInTimeout = 10 * time.Minute
	// signInLockTTL is short, since people often interrupt a sign-in and run again.
	signInLockTTL = 5 * time.Second
)

// signIn gets and stores a new login, unless another run does so first.
func (p *parts) signIn(ctx context.Context) (osmclient.Profile, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, signInTimeout, errors.New("nobody signed in within 10 minutes"))
	defer cancel()
	_, unlock, err := p.locker.TryLock(ctx, p.login.key, signInLockTTL)
	if errors.Is(err, outbox.ErrLocked) {
		p.say("Waiting for another run to sign in to OSM.")
		_, unlock, err = p.locker.Lock(ctx, p.login.key, signInLockTTL)
	}
	if err != nil {
		return osmclient.Profile{}, err
	}
	defer unlock()
	if profile, err := p.resume(ctx); !needsSignIn(err) {
		return profile, err
	}

	token, err := p.newToken(ctx)
	if err != nil {
		return osmclient.Profile{}, fmt.Errorf("sign in to OSM: %w", err)
	}
	profile, _, err := p.guard.Profile(ctx, osmclient.Auth{AccessToken: token.AccessToken})
	if err != nil {
		return osmclient.Profile{}, err
	}
	return profile, p.logins.SignIn(ctx, token, profile)
}

func (p *parts) newToken(ctx context.Context) (osmclient.Token, error) {
	if p.cfg.OSM.RedirectURL == "" {
		token, _, err := asOwner{p.guard}.Refresh(ctx, 0, osmclient.Secret{})
		return token, err
	}
	// Nobody should be sent to sign in if the code could not then be exchanged.
	if err := p.guard.Check(ctx, 0, osmclient.EndpointToken); err != nil {
		return osmclient.Token{}, err
	}
	state, verifier := rand.Text(), osmclient.NewVerifier()
	code, err := p.awaitCode(ctx, p.client.AuthCodeURL(state, verifier), state)
	if err != nil {
		return osmclient.Token{}, err
	}
	token, _, err := p.guard.Exchange(ctx, code, verifier)
	return token, err
}

func (p *parts) say(format string, args ...any) { _, _ = fmt.Fprintf(p.cfg.Out, format+"\n", args...) }

// asOwner lets a credentials.Manager keep a token of the client-credentials
// grant, which is renewed by asking for another.
type asOwner struct{ *ratelimit.Guard }

func (o asOwner) Refresh(ctx context.Context, userID int64, _ osmclient.Secret) (osmclient.Token, osmclient.Meta, error) {
	token, meta, err := o.ClientCredentials(ctx, userID)
	if !token.AccessToken.IsZero() {
		// The manager tells one login from the next by its refresh token. This one is never sent.
		token.RefreshToken = osmclient.NewSecret(rand.Text())
	}
	return token, meta, err
}
