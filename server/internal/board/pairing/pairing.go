// Package pairing gives a board its token, by the device flow of RFC 8628: the board
// shows a code, and a leader who is signed in approves it. It also takes the codes
// of invitations, since wrong codes of both kinds count towards one limit.
package pairing

import (
	"context"
	"embed"
	"log/slog"
	"net/http"
	"net/netip"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/server/internal/board/manage"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const (
	codeLife = 10 * time.Minute
	interval = 5 * time.Second
)

// The states of a request.
const (
	waiting  = "waiting"
	approved = "approved"
	denied   = "denied"
)

// request is a board that has asked to be paired.
type request struct {
	bun.BaseModel `bun:"table:patrolsync_pairings"`

	DeviceHash                     string `bun:",pk"`
	UserCode, ClientID, Address    string
	State, BoardID                 string
	PolledWithHeader               bool
	PolledAt, CreatedAt, ExpiresAt int64
}

//go:embed migrations
var migrations embed.FS

// Schema is the tables of pairings that are under way.
var Schema = sqldb.Schema{Name: "pairing", Files: migrations}

// Config configures NewPairings.
type Config struct {
	PublicURL string
	// ClientIDs are those that may pair. If there are none, any may.
	ClientIDs []string
	// Admit returns the leader who sent a request, or the reply that refuses it.
	Admit  func(http.ResponseWriter, *http.Request) (scores.Leader, *httpapi.Error)
	Boards manage.Routes
	// Limits turns on the limits on new codes and on wrong ones.
	Limits   bool
	Proxies  httpapi.Proxies
	Registry prometheus.Registerer
	Logger   *slog.Logger
}

// Pairings is how a board gets its token, and how a guest joins a board.
// It is safe for concurrent use. A nil one can be registered, to describe the routes.
type Pairings struct {
	cfg      Config
	db       *bun.DB
	log      *slog.Logger
	newCodes *httpapi.Limiter[netip.Addr]
	steps    *prometheus.CounterVec
}

// NewPairings returns a service on a migrated database.
func NewPairings(db *bun.DB, cfg Config) *Pairings {
	steps := promauto.With(cfg.Registry).NewCounterVec(prometheus.CounterOpts{Name: "board_pairings_total", Help: "Steps in the pairing of boards."}, []string{"step"})
	for _, step := range []string{"requested", approved, denied, "wrong_code"} {
		steps.WithLabelValues(step)
	}
	return &Pairings{
		cfg: cfg, db: db, log: cfg.Logger.With("component", "pairing"), steps: steps,
		newCodes: httpapi.NewLimiter[netip.Addr](cfg.Limits, time.Minute/30, 30),
	}
}

// Register adds the routes of boards and the page to mux and api, and the leaders' operation to signedIn.
func (s *Pairings) Register(mux *http.ServeMux, api, signedIn huma.API) {
	s.registerDevice(mux, api)
	s.registerPage(mux, api)
	s.registerPair(signedIn)
	s.registerJoin(signedIn)
}

// DeleteExpired removes the codes that have run out, the old counts of wrong
// ones, and the boards that were approved but never came for their tokens.
func (s *Pairings) DeleteExpired(ctx context.Context) error {
	for _, table := range []string{"patrolsync_pairings", "patrolsync_pairing_guesses"} {
		if _, err := s.db.ExecContext(ctx, "DELETE FROM ? WHERE expires_at <= ?", bun.Ident(table), time.Now().UnixMicro()); err != nil {
			return err
		}
	}
	_, err := s.db.ExecContext(ctx, "DELETE FROM patrolsync_boards WHERE token_hash IS NULL AND id NOT IN (SELECT board_id FROM patrolsync_pairings)")
	return err
}

func (s *Pairings) note(ctx context.Context, step string, attrs ...any) {
	s.steps.WithLabelValues(step).Inc()
	s.log.InfoContext(ctx, "pairing: "+step, append(attrs, "event", "pairing_"+step)...)
}

// device names a request in the log.
func (r request) device() slog.Attr { return slog.String("device", r.DeviceHash[:8]) }
