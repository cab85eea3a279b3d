package app

import (
	"log/slog"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/uptrace/bun"
	"go.uber.org/fx"

	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/board/device"
	"github.com/patrolsync/patrolsync/server/internal/board/manage"
	"github.com/patrolsync/patrolsync/server/internal/board/pairing"
	"github.com/patrolsync/patrolsync/server/internal/operate/metrics"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

var boardsModule = fx.Provide(
	func(registry *prometheus.Registry) prometheus.Registerer { return registry },
	push.NewBus, push.NewHub, board.NewStore, board.NewDirectory, newPairing, newDevices, newBoardRoutes, signin.NewLive,
)

func newPairing(cfg Config, addresses Addresses, db *bun.DB, admit *signin.Auth,
	boards manage.Routes, registry prometheus.Registerer, log *slog.Logger,
) *pairing.Pairings {
	return pairing.NewPairings(db, pairing.Config{
		PublicURL: addresses.PublicURL, ClientIDs: cli.List(cfg.HTTP.DeviceClientIDs), Admit: admit.Admit, Boards: boards,
		Limits: cfg.HTTP.RequestLimits, Proxies: cfg.HTTP.Proxies, Registry: registry, Logger: log,
	})
}

func newDevices(cfg Config, store *board.Store, leaders *board.Directory, keeper scores.Keeper, access scores.Access, shown *scores.SettingsStore,
	links *scores.Grants[scores.Link], guard *ratelimit.Guard, sockets *push.Hub, events *push.Bus, m metrics.Metrics, log *slog.Logger,
) *device.Devices {
	m.Read("boards_paired", "Boards that are paired.", store.CountPaired)
	m.Read("boards_online", "Boards with a socket open on any replica.", store.CountOnline)
	return device.NewDevices(device.Config{
		Boards: store, Links: links, Leaders: leaders, Scores: keeper, Access: access, Settings: shown, Guard: guard, Hub: sockets, Events: events,
		Zone: cfg.OSM.Zone, Limits: cfg.HTTP.RequestLimits, Proxies: cfg.HTTP.Proxies, Registry: m.Registry, Logger: log,
	})
}

func newBoardRoutes(cfg Config, store *board.Store, leaders *board.Directory, settings *scores.SettingsStore, devices *device.Devices,
	keeper scores.Keeper, log *slog.Logger,
) (manage.Routes, error) {
	keys, err := cfg.Storage.Keys()
	return manage.Routes{Store: store, Leaders: leaders, Settings: settings, Results: devices.Results, Standings: keeper.OSM.Standings, Keys: keys, Zone: cfg.OSM.Zone, Logger: log}, err
}

// boardRoutes is the part of LISTEN_ADDR that is about boards and what they show.
type boardRoutes struct {
	fx.In
	Boards  manage.Routes
	Pairing *pairing.Pairings
	Devices *device.Devices
	Live    *signin.Live
}

func (r boardRoutes) register(mux *http.ServeMux, api, signedIn huma.API) {
	r.Boards.Register(signedIn)
	r.Pairing.Register(mux, api, signedIn)
	r.Devices.Register(mux, api)
	r.Live.Register(mux, api)
}
