package app

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/server/internal/caretaker"
	"github.com/patrolsync/patrolsync/server/internal/leader"
	"github.com/patrolsync/patrolsync/server/internal/operate"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/platform/ops"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
	"github.com/patrolsync/patrolsync/server/web"
)

// drainMargin is what a stopping server allows a request beyond its wait for OSM.
const drainMargin = 5 * time.Second

var httpModule = fx.Provide(listen, newAuth, newLeaderRoutes, newChecks, serveOps, servePublic)

// The jobs that answer on OPS_ADDR and on LISTEN_ADDR.
type (
	operatorListener job
	publicListener   job
)

type listeners struct{ public, ops net.Listener }

func listen(cfg Config, opened *closers) (l listeners, addresses Addresses, err error) {
	if l.public, err = httpapi.Listen("LISTEN_ADDR", cfg.HTTP.ListenAddr); err != nil {
		return l, addresses, err
	}
	opened.add(func() { _ = l.public.Close() })
	if l.ops, err = httpapi.Listen("OPS_ADDR", cfg.Ops.OpsAddr); err != nil {
		return l, addresses, err
	}
	opened.add(func() { _ = l.ops.Close() })
	local := fmt.Sprintf("http://localhost:%d", l.public.Addr().(*net.TCPAddr).Port)
	return l, Addresses{PublicURL: cmp.Or(cfg.HTTP.PublicURL, local), Listen: l.public.Addr(), Ops: l.ops.Addr()}, nil
}

func newAuth(cfg Config, addresses Addresses, client *osmclient.HTTP, s *sdk.SDK, caretakers caretaker.Routes,
	access scores.Access, passes scores.Passes, store *signin.Sessions, events *push.Bus, log *slog.Logger,
) *signin.Auth {
	return signin.NewAuth(signin.AuthConfig{
		PublicURL: addresses.PublicURL, AuthCodeURL: client.AuthCodeURL, SignIn: caretakers.SignIn, Contact: caretakers.Contact,
		Access: access, Passes: passes, Sessions: store, OnLastingChange: s.OutdateCopies,
		Limits: cfg.HTTP.RequestLimits, Proxies: cfg.HTTP.Proxies, Logger: log,
		OnSession: func(userID int64) { events.Publish(push.Event{Kind: push.SessionChanged, UserID: userID}) },
	})
}

func newLeaderRoutes(cfg Config, addresses Addresses, keeper scores.Keeper, settings *scores.SettingsStore, passes scores.Passes,
	links *scores.Grants[scores.Link], access scores.Access, caretakers caretaker.Routes,
) leader.Routes {
	return leader.Routes{Scores: keeper, Settings: settings, Passes: passes, Links: links, PublicURL: addresses.PublicURL, Access: access, Care: caretakers.Summary, Zone: cfg.OSM.Zone}
}

// newChecks leaves out OSM and Redis: awards are accepted without either.
func newChecks(db *sql.DB) []ops.Check { return []ops.Check{{Name: "database", Ping: db.PingContext}} }

// routes is what LISTEN_ADDR serves.
type routes struct {
	fx.In
	Auth    *signin.Auth
	Leaders leader.Routes
	Boards  boardRoutes
	Care    caretaker.Routes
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
	leader.RegisterRedeem(api, r.Auth)
	signedIn := r.Auth.SignedIn(api)
	r.Leaders.Register(signedIn)
	r.Care.Register(signedIn)
	r.Boards.register(mux, api, signedIn)
	web.Register(mux)
	return api.OpenAPI(), httpapi.CompleteDocument(api.OpenAPI())
}

func servePublic(cfg Config, l listeners, r routes) (publicListener, error) {
	mux := http.NewServeMux()
	doc, err := r.register(mux)
	if err != nil {
		return nil, err
	}
	if err := httpapi.ServeDocument(mux, doc); err != nil {
		return nil, err
	}
	// The slowest reply waits for a token, a profile and a read, or for a sync.
	replyTimeout := 30*time.Second + 3*cfg.OSM.Timeout + cfg.Sync.InteractiveWait
	return func(ctx context.Context) error {
		return httpapi.Serve(ctx, l.public, httpapi.Handler(mux, r.Logger), r.Logger, replyTimeout, cfg.Sync.InteractiveWait+drainMargin)
	}, nil
}

func serveOps(cfg Config, l listeners, store *sqlstore.Store, service *scoresync.Service,
	guard *ratelimit.Guard, checks []ops.Check, registry *prometheus.Registry, log *slog.Logger,
) operatorListener {
	// Only here: a replica whose worker cannot claim can still accept awards, so it stays in the load balancer.
	checks = append(slices.Clone(checks), ops.Check{Name: "worker", Ping: func(context.Context) error { return service.Health() }})
	api := ops.New(ops.Config{
		Settings: cfg.Ops, Addr: l.ops.Addr(), Store: store, Topic: scoresync.Topic, Wake: service.Wake,
		Checks: checks, Gatherer: registry, Logger: log,
	})
	operate.RegisterBlock(api, guard, service)
	return func(ctx context.Context) error { return httpapi.Serve(ctx, l.ops, api, log, time.Minute, time.Second) }
}
