package app

import (
	"context"
	"database/sql"
	"log/slog"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/server/internal/app/config"
	"github.com/patrolsync/patrolsync/server/internal/board/boards"
	"github.com/patrolsync/patrolsync/server/internal/board/devices"
	"github.com/patrolsync/patrolsync/server/internal/board/pairing"
	"github.com/patrolsync/patrolsync/server/internal/leader/auth"
	"github.com/patrolsync/patrolsync/server/internal/leader/leaders"
	"github.com/patrolsync/patrolsync/server/internal/leader/live"
	"github.com/patrolsync/patrolsync/server/internal/operate/metrics"
	"github.com/patrolsync/patrolsync/server/internal/platform/settings"
	"github.com/patrolsync/patrolsync/server/internal/push/bus"
	"github.com/patrolsync/patrolsync/server/internal/push/hub"
	"github.com/patrolsync/patrolsync/server/internal/scores/games"
	"github.com/patrolsync/patrolsync/server/internal/scores/sections"
)

var boardsModule = fx.Provide(
	func(registry *prometheus.Registry) prometheus.Registerer { return registry },
	newBus, newHub, boards.New, sections.New, games.New, newPairing, newDevices, newBoardRoutes, newLive,
)

// newBus runs it here, so that it stops after everything that publishes.
func newBus(ctx context.Context, p *parts, db *sql.DB, registry prometheus.Registerer, log *slog.Logger) (*bus.Bus, error) {
	events, err := bus.New(ctx, db, registry, log)
	if err == nil {
		p.run(events.Run)
	}
	return events, err
}

func newHub(p *parts, events *bus.Bus, registry prometheus.Registerer) *hub.Hub {
	sockets := hub.New(events, registry)
	p.run(sockets.Run)
	return sockets
}

func newPairing(ctx context.Context, cfg config.Config, addresses Addresses, db *sql.DB, admit *auth.Service,
	store *boards.Store, registry prometheus.Registerer, log *slog.Logger,
) (*pairing.Service, error) {
	return pairing.New(ctx, db, pairing.Config{
		PublicURL: addresses.PublicURL, ClientIDs: settings.List(cfg.HTTP.DeviceClientIDs), Auth: admit, Boards: store,
		Zone: cfg.OSM.Zone, Limits: cfg.HTTP.RequestLimits, Proxies: cfg.HTTP.Proxies, Registry: registry, Logger: log,
	})
}

func newDevices(p *parts, cfg config.Config, store *boards.Store, scores leaders.Scorekeeper, shown *sections.Store,
	logins *credentials.Manager, guard *ratelimit.Guard, sockets *hub.Hub, events *bus.Bus, m metrics.Metrics, log *slog.Logger,
) *devices.Service {
	m.Read("boards_paired", "Boards that are paired.", store.CountPaired)
	m.Read("boards_online", "Boards with a socket open on any replica.", store.CountOnline)
	service := devices.New(devices.Config{
		Boards: store, Scores: scores, Settings: shown, Logins: logins, Guard: guard, Hub: sockets, Events: events,
		Zone: cfg.OSM.Zone, Limits: cfg.HTTP.RequestLimits, Registry: m.Registry, Logger: log,
	})
	p.run(service.Run)
	return service
}

func newBoardRoutes(cfg config.Config, store *boards.Store, logins *credentials.Manager, log *slog.Logger) boards.Routes {
	return boards.Routes{Store: store, Logins: logins, Zone: cfg.OSM.Zone, Logger: log}
}

func newLive(addresses Addresses, admit *auth.Service, sockets *hub.Hub, events *bus.Bus, log *slog.Logger) *live.Service {
	return live.New(live.Config{PublicURL: addresses.PublicURL, Auth: admit, Hub: sockets, Events: events, Logger: log})
}

// boardRoutes is the part of LISTEN_ADDR that is about boards and what they show.
type boardRoutes struct {
	fx.In
	Boards   boards.Routes
	Pairing  *pairing.Service
	Devices  *devices.Service
	Settings *sections.Store
	Games    *games.Service
	Live     *live.Service
}

func (r boardRoutes) register(mux *http.ServeMux, api, signedIn huma.API) {
	r.Settings.Register(signedIn)
	r.Games.Register(signedIn)
	r.Boards.Register(signedIn)
	r.Pairing.Register(mux, api, signedIn)
	r.Devices.Register(mux, api)
	r.Live.Register(mux, api)
}
