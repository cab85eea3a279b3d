package app

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/server/internal/app/config"
	"github.com/patrolsync/patrolsync/server/internal/leader/auth"
	"github.com/patrolsync/patrolsync/server/internal/leader/leaders"
	"github.com/patrolsync/patrolsync/server/internal/leader/sessions"
	"github.com/patrolsync/patrolsync/server/internal/platform/apidoc"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/platform/ops"
	"github.com/patrolsync/patrolsync/server/internal/push/bus"
	"github.com/patrolsync/patrolsync/server/internal/scores/games"
	"github.com/patrolsync/patrolsync/server/web"
)

// drainMargin is what a stopping server allows a request beyond its wait for OSM.
const drainMargin = 5 * time.Second

var httpModule = fx.Options(
	fx.Provide(listen, newAuth, newScorekeeper, newLeaders, newChecks),
	fx.Invoke(serveOps, servePublic),
)

type listeners struct{ public, ops net.Listener }

func listen(cfg config.Config, p *parts) (l listeners, addresses Addresses, err error) {
	if l.public, err = httpapi.Listen("LISTEN_ADDR", cfg.HTTP.ListenAddr); err != nil {
		return l, addresses, err
	}
	p.onClose(func() { _ = l.public.Close() })
	if l.ops, err = httpapi.Listen("OPS_ADDR", cfg.Ops.OpsAddr); err != nil {
		return l, addresses, err
	}
	p.onClose(func() { _ = l.ops.Close() })
	local := fmt.Sprintf("http://localhost:%d", l.public.Addr().(*net.TCPAddr).Port)
	return l, Addresses{PublicURL: cmp.Or(cfg.HTTP.PublicURL, local), Listen: l.public.Addr(), Ops: l.ops.Addr()}, nil
}

func newAuth(cfg config.Config, addresses Addresses, client *osmclient.HTTP, guard *ratelimit.Guard,
	logins *credentials.Manager, store *sessions.Store, events *bus.Bus, log *slog.Logger,
) *auth.Service {
	return auth.New(auth.Config{
		PublicURL: addresses.PublicURL, AuthCodeURL: client.AuthCodeURL, OSM: guard, Logins: logins, Sessions: store,
		Limits: cfg.HTTP.RequestLimits, Proxies: cfg.HTTP.Proxies, Logger: log,
		OnSession: func(userID int64) { events.Publish(bus.Event{Kind: bus.Session, UserID: userID}) },
	})
}

func newScorekeeper(service *scoresync.Service, teams *games.Service, log *slog.Logger) leaders.Scorekeeper {
	return leaders.Split{OSM: leaders.Synced{Service: service, Logger: log}, Games: teams}
}

func newLeaders(cfg config.Config, scores leaders.Scorekeeper, service *scoresync.Service, logins *credentials.Manager) leaders.Routes {
	return leaders.Routes{Scores: scores, Sync: service, Logins: logins, Zone: cfg.OSM.Zone}
}

// newChecks leaves out OSM and Redis: awards are accepted without either.
func newChecks(db *sql.DB) []ops.Check { return []ops.Check{{Name: "database", Ping: db.PingContext}} }

// routes is what LISTEN_ADDR serves.
type routes struct {
	fx.In
	Auth    *auth.Service
	Leaders leaders.Routes
	Boards  boardRoutes
	Checks  []ops.Check
	Logger  *slog.Logger
}

func (r routes) register(mux *http.ServeMux) (*huma.OpenAPI, error) {
	api := httpapi.New(mux, huma.Info{
		Title: "patrolsync API", Version: "1",
		Description: "Leaders award points to patrols, and each award reaches Online Scout Manager (OSM) exactly once.",
	})
	ops.RegisterHealth(api, r.Checks, r.Logger)
	r.Auth.Register(mux, api)
	signedIn := r.Auth.SignedIn(api)
	r.Leaders.Register(signedIn)
	r.Boards.register(mux, api, signedIn)
	web.Register(mux)
	return api.OpenAPI(), apidoc.Complete(api.OpenAPI())
}

func servePublic(p *parts, cfg config.Config, l listeners, r routes) error {
	mux := http.NewServeMux()
	doc, err := r.register(mux)
	if err != nil {
		return err
	}
	if err := apidoc.Register(mux, doc); err != nil {
		return err
	}
	// The slowest reply waits for a token, a profile and a read, or for a sync.
	replyTimeout := 30*time.Second + 3*cfg.OSM.Timeout + cfg.Sync.InteractiveWait
	p.run(func(ctx context.Context) error {
		return httpapi.Serve(ctx, l.public, httpapi.Handler(mux, r.Logger), r.Logger, replyTimeout, cfg.Sync.InteractiveWait+drainMargin)
	})
	return nil
}

func serveOps(p *parts, cfg config.Config, l listeners, store *sqlstore.Store, service *scoresync.Service,
	guard *ratelimit.Guard, checks []ops.Check, registry *prometheus.Registry, log *slog.Logger,
) {
	api := ops.New(ops.Config{
		Settings: cfg.Ops, Addr: l.ops.Addr(), Store: store, Topic: scoresync.Topic, Wake: service.Wake,
		Checks: checks, Gatherer: registry, Logger: log,
	})
	registerBlock(api, guard, service)
	p.run(func(ctx context.Context) error { return httpapi.Serve(ctx, l.ops, api, log, time.Minute, time.Second) })
}
