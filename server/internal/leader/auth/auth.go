// Package auth signs leaders in with OSM, and admits their requests.
package auth

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/server/internal/leader/sessions"
	"github.com/patrolsync/patrolsync/server/internal/platform/limits"
)

// CallbackPath follows PUBLIC_URL in the redirect URI that is registered with OSM.
const CallbackPath = "/admin/callback"

const sessionCookie = "patrolsync_session"

// Config configures New. Its zero value serves only to describe the routes.
type Config struct {
	PublicURL string
	// AuthCodeURL returns OSM's sign-in page.
	AuthCodeURL func(state, verifier string) string
	OSM         osmclient.Client
	Logins      *credentials.Manager
	Sessions    *sessions.Store
	// OnSession is called after a user has signed in or out.
	OnSession func(userID int64)
	// Limits turns on the limits on request rates.
	Limits  bool
	Proxies limits.Proxies
	Logger  *slog.Logger
}

// Service is safe for concurrent use.
type Service struct {
	cfg          Config
	requests     *limits.Limiter[int64]
	signIns      *limits.Limiter[netip.Addr]
	profileReads *limits.Limiter[int64]
}

// New returns a service.
func New(cfg Config) *Service {
	return &Service{
		cfg:          cfg,
		requests:     limits.New[int64](cfg.Limits, time.Second/20, 500),
		signIns:      limits.New[netip.Addr](cfg.Limits, time.Minute/30, 30),
		profileReads: limits.New[int64](true, 10*time.Minute, 1),
	}
}

// Leader is whoever sent a request.
type Leader struct {
	credentials.Account
	CSRFToken string

	sessionToken string
}

type leaderKey struct{}

// LeaderOf returns the caller of an operation under Service.SignedIn.
func LeaderOf(ctx context.Context) Leader { return ctx.Value(leaderKey{}).(Leader) }

// derive makes a token for one purpose from a cookie's secret. It needs no
// storage, is the same on every replica, and does not give the secret away.
func derive(purpose, secret string) string {
	sum := sha256.Sum256([]byte(purpose + "\x00" + secret))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// cookie returns a cookie to set, or to delete if life is negative.
func (s *Service) cookie(name, path, value string, life time.Duration) *http.Cookie {
	return &http.Cookie{
		Name: name, Value: value, Path: path, MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(s.cfg.PublicURL, "https:"),
	}
}

func (s *Service) log() *slog.Logger { return s.cfg.Logger.With("component", "auth") }
