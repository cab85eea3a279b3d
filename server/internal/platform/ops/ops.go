// Package ops is the operator's listener of both programs: health, metrics, and
// the outbox's operator API and console. It knows nothing of OSM.
package ops

import (
	"log/slog"
	"net"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

// Config configures New. Every field but Subscription is required.
type Config struct {
	Settings cli.Ops
	// Addr is the address that was bound for Settings.OpsAddr.
	Addr  net.Addr
	Store outbox.Admin
	// Topic and Subscription are what this program delivers, and the default of the routes.
	Topic, Subscription string
	// Wake makes this process's worker look for messages now.
	Wake     func()
	Checks   []Check
	Gatherer prometheus.Gatherer
	Logger   *slog.Logger
}

// API is the operator's routes. A program may add its own to either group.
type API struct {
	http.Handler
	// Operator is under /api/v1, behind OPS_TOKEN or else on loopback only.
	Operator huma.API
	// Admin is the part of Operator that is 404 without INTERNAL_ADMIN_ENABLED.
	Admin huma.API
}

// New builds the routes.
func New(cfg Config) *API {
	mux := http.NewServeMux()
	root := httpapi.New(mux, huma.Info{Title: "patrolsync operator API", Version: "1"})
	RegisterHealth(root, cfg.Checks, cfg.Logger)
	mux.Handle("GET /metrics", cfg.metrics())
	mux.Handle("/console/{$}", cfg.console())

	operator := huma.NewGroup(root, "/api/v1")
	operator.UseMiddleware(httpapi.Guard(cfg.admit))
	admin := huma.NewGroup(operator)
	admin.UseMiddleware(httpapi.Guard(func(http.ResponseWriter, *http.Request) *httpapi.Error {
		if !cfg.Settings.AdminEnabled {
			return httpapi.NotFound("route unless INTERNAL_ADMIN_ENABLED is true")
		}
		return nil
	}))
	documentGroups(operator, admin)
	api := &API{Handler: httpapi.Handler(mux, cfg.Logger), Operator: operator, Admin: admin}
	outboxRoutes{cfg}.register(api)
	return api
}
