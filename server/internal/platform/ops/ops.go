// Package ops is the operator's listener of both programs: health, metrics and
// the outbox's operator API. It knows nothing of OSM.
package ops

import (
	"crypto/sha256"
	"crypto/subtle"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

// Config configures New. Every field is required.
type Config struct {
	Settings cli.Ops
	// Addr is the address that was bound for Settings.OpsAddr.
	Addr  net.Addr
	Store outbox.Admin
	Topic string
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
	mux.Handle("GET /metrics", promhttp.HandlerFor(cfg.Gatherer, promhttp.HandlerOpts{
		// The other series matter most while the database is down.
		ErrorHandling: promhttp.ContinueOnError,
		ErrorLog:      slog.NewLogLogger(cfg.Logger.With("component", "ops", "event", "metrics_failed").Handler(), slog.LevelWarn),
	}))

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

func (cfg Config) admit(w http.ResponseWriter, r *http.Request) *httpapi.Error {
	if token := cfg.Settings.OpsToken; token != "" {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		// Hashed, so that the comparison does not give away the length.
		want, got := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(strings.TrimSpace(given)))
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(want[:], got[:]) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			return httpapi.Errorf(http.StatusUnauthorized, "unauthorized", "Send OPS_TOKEN as a bearer token.")
		}
		return nil
	}
	// As a POST, since reads are private too and the check lets any GET pass.
	asWrite := &http.Request{Method: http.MethodPost, Host: r.Host, Header: r.Header, URL: r.URL}
	if !loopback(cfg.Addr.String()) || !loopback(r.Host) || new(http.CrossOriginProtection).Check(asWrite) != nil {
		return httpapi.Errorf(http.StatusForbidden, "forbidden",
			"Without OPS_TOKEN, this is served only on a loopback OPS_ADDR, to a loopback Host, and not to other sites' pages.")
	}
	return nil
}

func loopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}
