// Package osmscript sets up a script for one person in one call. [Open] returns
// a client that keeps within OSM's limits and is signed in.
//
// The login, the hourly budget and any block are kept in a private file, so the
// next run remembers them. Runs may overlap: they take turns to sign in and to
// refresh, so a refresh token is spent once.
//
// # The file
//
//   - Its mode is 0600; on Windows it has its folder's permissions. The tokens in it
//     are encrypted, and the user's name and sections are not.
//   - Each set of scopes has its own login in it. So a person is asked to sign in at the
//     first run, after OSM has revoked the login, and after a change of scopes or secret.
//   - While it cannot be saved, Open fails without calling OSM.
//   - A file with any other content is refused and left as it is. A link is followed.
//   - A 429 during a sign-in holds back every sign-in, since the user is not known yet.
//   - If the clock is put back by over a minute, the budget and a 429 are forgotten.
//
// # Testing a script
//
// Serve an osmtest.Fake with httptest.NewServer, and give its ClientConfig to Open.
// Empty the RedirectURL to act as the owner, or pass the page that Open prints to
// the fake's Authorize, which signs in as a browser would.
package osmscript

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/internal/scope"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/kvlimit"
)

// Config configures [Open].
type Config struct {
	// OSM is required. With an https RedirectURL, which need not lead anywhere, a
	// person signs in and pastes the address at which their browser ends. Without
	// one, the script acts as the account that made the application, by the
	// client-credentials grant.
	OSM osmclient.Config
	// File is required. It is created, with its folder, for its owner alone, and
	// the tokens in it are encrypted under the client's secret. Scripts that use
	// one application should share one file, since they share its limits.
	File string
	// Paste asks for the address even if RedirectURL is an http address on loopback,
	// where Open would otherwise wait for the browser. OSM may refuse such an address.
	Paste bool
	// In and Out are for talking to the person who signs in. They default to
	// standard input and standard error.
	In  io.Reader
	Out io.Writer
	// Logger defaults to none.
	Logger *slog.Logger
}

// Open signs in, unless the file has a login that OSM still accepts, and reads
// the user's profile. It starts nothing that needs closing. If ctx ends while it
// waits for a pasted address, one read of In stays pending. It gives up on a sign-in
// after 10 minutes, or when In ends.
func Open(ctx context.Context, cfg Config) (*Session, error) {
	p, err := assemble(cfg)
	if err != nil {
		return nil, err
	}
	// If a block could not be saved, every later run would call OSM again.
	if err := p.file.checkWritable(ctx); err != nil {
		return nil, err
	}
	profile, err := p.resume(ctx)
	if needsSignIn(err) {
		profile, err = p.signIn(ctx)
	}
	if errors.Is(err, osmclient.ErrBlocked) {
		return nil, fmt.Errorf("%w; once OSM has agreed, osmscript.Unblock lifts the block that %s remembers", err, cfg.File)
	}
	if err != nil {
		return nil, err
	}
	return &Session{Profile: profile, Guard: p.guard, logins: p.logins, now: p.cfg.OSM.Now}, nil
}

// Unblock forgets that OSM has blocked the application. Call it only once OSM
// has lifted the block, since calling on can make a block permanent.
func Unblock(ctx context.Context, cfg Config) error {
	p, err := assemble(cfg)
	if err != nil {
		return err
	}
	return p.guard.Unblock(ctx)
}

// SignOut forgets the login that [Open] would use with cfg, so that someone else can sign in.
// The budget and any block stay.
func SignOut(ctx context.Context, cfg Config) error {
	p, err := assemble(cfg)
	for gone := false; err == nil && !gone; {
		var stored []byte
		if _, stored, err = p.login.load(ctx); err == nil {
			gone, err = p.file.CompareAndSwap(ctx, p.login.key, stored, nil, 0)
		}
	}
	return err
}

// parts is the SDK, assembled on the file.
type parts struct {
	cfg    Config
	client *osmclient.HTTP
	file   *file
	guard  *ratelimit.Guard
	login  loginStore
	logins *credentials.Manager
	locker outbox.Locker
}

func assemble(cfg Config) (*parts, error) {
	if cfg.File == "" {
		return nil, errors.New("osmscript: File is required")
	}
	client, err := osmclient.New(cfg.OSM)
	if err != nil {
		return nil, err
	}
	path, err := locate(cfg.File)
	if err != nil {
		return nil, fmt.Errorf("osmscript: the login file %s: %w", cfg.File, err)
	}
	if cfg.OSM.Now == nil {
		cfg.OSM.Now = time.Now
	}
	cfg.OSM.RedirectURL = strings.TrimSpace(cfg.OSM.RedirectURL)
	cfg.In, cfg.Out = cmp.Or[io.Reader](cfg.In, os.Stdin), cmp.Or[io.Writer](cfg.Out, os.Stderr)

	// Each application has its own limits, and a token never goes to another server.
	application := digest(strings.TrimRight(strings.TrimSpace(cfg.OSM.BaseURL), "/"), cfg.OSM.ClientID)
	store := &file{path: path, prefix: hex.EncodeToString(application[:8]) + ":", now: cfg.OSM.Now}
	p := &parts{cfg: cfg, client: client, file: store, locker: kv.NewLocker(store)}
	p.guard, err = ratelimit.New(ratelimit.Config{
		Client: client, Cache: kvlimit.New(store), Blocks: kvlimit.NewBlocks(store), Logger: cfg.Logger, Now: cfg.OSM.Now,
	})
	if err != nil {
		return nil, err
	}

	// Each set of scopes has its own login, so a script never gets more or less than it asked for.
	var osm osmclient.Client = asPerson{p.guard, store}
	grant := "code"
	if cfg.OSM.RedirectURL == "" {
		osm, grant = asOwner{p.guard}, "owner"
	}
	scopes, _ := scope.Clean(cfg.OSM.Scopes) // osmclient.New has checked them.
	p.login = loginStore{store, "login:" + grant + ":" + strings.Join(scopes, ",")}
	p.logins, err = credentials.New(credentials.Config{
		Store: p.login, OSM: osm, Keys: [][]byte{digest("patrolsync/osmscript/1", cfg.OSM.ClientSecret.Reveal())},
		Locker: p.locker, Logger: cfg.Logger, Now: cfg.OSM.Now,
	})
	return p, err
}

// digest hashes settings, leaving out the space round them as osmclient does.
func digest(settings ...string) []byte {
	hash := sha256.New()
	for _, setting := range settings {
		_, _ = io.WriteString(hash, strings.TrimSpace(setting)+"\x00")
	}
	return hash.Sum(nil)
}

// resume reads the profile with the stored login, which also proves that it works.
func (p *parts) resume(ctx context.Context) (osmclient.Profile, error) {
	record, _, err := p.login.load(ctx)
	if err != nil {
		return osmclient.Profile{}, err
	}
	account, err := p.logins.ReadProfile(ctx, record.UserID)
	return account.Profile, err
}

// needsSignIn is true too for a login that was saved under another client secret.
func needsSignIn(err error) bool {
	return errors.Is(err, osmclient.ErrRevoked) || errors.Is(err, credentials.ErrUndecryptable)
}
