package signin

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// CallbackPath follows PUBLIC_URL in the redirect URI that is registered with OSM.
const CallbackPath = "/admin/callback"

const sessionCookie = "patrolsync_session"

// AuthConfig configures NewAuth. Its zero value serves only to describe the routes.
type AuthConfig struct {
	PublicURL string
	// AuthCodeURL returns OSM's sign-in page.
	AuthCodeURL func(state, verifier string) string
	// Contact returns how to reach whoever runs the server, if they have said.
	Contact func(context.Context) string
	// SignIn is as that of the SDK.
	SignIn   func(ctx context.Context, code, verifier string) (osmclient.Profile, error)
	Access   scores.Access
	Passes   scores.Passes
	Sessions *Sessions
	// OnSession is called after a user has signed in or out.
	OnSession func(userID int64)
	// OnLastingChange is called before the reply to a sign-out, or to any change that outlasts the evening.
	OnLastingChange func(context.Context)
	// Limits turns on the limits on request rates.
	Limits  bool
	Proxies httpapi.Proxies
	Logger  *slog.Logger
}

// requester is whose rate a request counts against. passID is empty for the leader.
type requester struct {
	userID int64
	passID string
}

// Auth signs leaders and helpers in, and admits their requests. It is safe for concurrent use.
type Auth struct {
	cfg      AuthConfig
	requests *httpapi.Limiter[requester]
	signIns  *httpapi.Limiter[netip.Addr]
}

// NewAuth returns a service.
func NewAuth(cfg AuthConfig) *Auth {
	return &Auth{
		cfg:      cfg,
		requests: httpapi.NewLimiter[requester](cfg.Limits, time.Second/20, 500),
		signIns:  httpapi.NewLimiter[netip.Addr](cfg.Limits, time.Minute/30, 30),
	}
}

// derive makes a token for one purpose from a cookie's secret. It needs no
// storage, is the same on every replica, and does not give the secret away.
func derive(purpose, secret string) string {
	sum := sha256.Sum256([]byte(purpose + "\x00" + secret))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// cookie returns a cookie to set, or to delete if life is negative.
func (s *Auth) cookie(name, path, value string, life time.Duration) *http.Cookie {
	return &http.Cookie{
		Name: name, Value: value, Path: path, MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(s.cfg.PublicURL, "https:"),
	}
}

func (s *Auth) log() *slog.Logger { return s.cfg.Logger.With("component", "auth") }
