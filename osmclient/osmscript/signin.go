package osmscript

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/internal/kv/kvjson"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/ratelimit"
)

const (
	// signInTimeout keeps a scheduled run from waiting for ever for nobody.
	signInTimeout = 10 * time.Minute
	// signInLockTTL is short, since people often interrupt a sign-in and run again.
	signInLockTTL = 5 * time.Second
	// signInLimitKey holds the end of the last 429 that a sign-in met.
	signInLimitKey = "sign-in-limited-until"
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

	// The guard keeps limits by user, and only the end of a sign-in says who that
	// is. So a 429 before then is kept here, and holds back every sign-in.
	until, err := kvjson.Get[time.Time](ctx, p.file, signInLimitKey)
	if err != nil {
		return osmclient.Profile{}, err
	}
	if p.cfg.OSM.Now().Before(until) {
		return osmclient.Profile{}, fmt.Errorf("sign in to OSM: %w",
			&osmclient.Error{Endpoint: osmclient.EndpointToken, Kind: osmclient.ErrRateLimited, Until: until, Unsent: true})
	}
	profile, err := p.newLogin(ctx)
	if until, limited := osmclient.RetryAt(err); limited {
		_, saveErr := kvjson.Update(context.WithoutCancel(ctx), p.file, signInLimitKey,
			func(time.Time) (time.Time, time.Duration) { return until, max(until.Sub(p.cfg.OSM.Now()), time.Second) })
		err = errors.Join(err, saveErr)
	}
	return profile, err
}

func (p *parts) newLogin(ctx context.Context) (osmclient.Profile, error) {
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

// asPerson spends a refresh token only once the file has proved that it can be
// saved. A server keeps new tokens in memory until its store is back, but a script
// ends, and on a full disk its login would end with it.
type asPerson struct {
	*ratelimit.Guard
	file *file
}

func (p asPerson) Refresh(ctx context.Context, userID int64, refresh osmclient.Secret) (osmclient.Token, osmclient.Meta, error) {
	if err := p.file.checkWritable(ctx); err != nil {
		return osmclient.Token{}, osmclient.Meta{}, err
	}
	return p.Guard.Refresh(ctx, userID, refresh)
}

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
