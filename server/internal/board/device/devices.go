// Package device is the API that paired boards and read-only links call: the scores, and the socket.
package device

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/patrolsync/patrolsync/internal/keyed"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Config configures NewDevices.
type Config struct {
	Boards   *board.Store
	Links    *scores.Grants[scores.Link]
	Leaders  *board.Directory
	Scores   scores.Keeper
	Access   scores.Access
	Settings *scores.SettingsStore
	Guard    *ratelimit.Guard
	Hub      *push.Hub
	Events   *push.Bus
	// Zone is the time zone of schedules.
	Zone *time.Location
	// Limits turns on the limits on boards' and links' requests.
	Limits   bool
	Proxies  httpapi.Proxies
	Registry prometheus.Registerer
	Logger   *slog.Logger
}

// Devices is the API that paired boards and read-only links call. It is safe for concurrent use. A nil one can be registered, to describe the routes.
type Devices struct {
	cfg     Config
	log     *slog.Logger
	replies *prometheus.CounterVec
	served  prometheus.Counter

	boardRequests *httpapi.Limiter[string]
	linkRequests  *httpapi.Limiter[linkUse]

	tokens board.Recent[string, holder]
	views  board.Recent[viewKey, *view]

	// connections has this replica's sockets, by board.
	connections push.Index[string, *connection]
	// A board's presence is written when one of its sockets opens or closes, and by Run for all boards at once.
	// recording keeps two writes for one board in order, and renewing keeps them apart from Run's.
	recording keyed.Mutex[string]
	renewing  sync.RWMutex
	stopped   bool

	mu sync.Mutex
	// changed has the boards that Run is to read again, and signedIn the leaders whose boards it is to refresh.
	changed  map[string]struct{}
	signedIn []int64
	wake     chan struct{}
}

// NewDevices returns a service, whose sockets follow their boards only while Run runs.
func NewDevices(cfg Config) *Devices {
	s := &Devices{
		cfg: cfg, log: cfg.Logger.With("component", "devices"),
		boardRequests: httpapi.NewLimiter[string](cfg.Limits, time.Second/boardPerSecond, boardBurst),
		linkRequests:  httpapi.NewLimiter[linkUse](cfg.Limits, time.Second/linkPerSecond, linkBurst),
		replies: promauto.With(cfg.Registry).NewCounterVec(prometheus.CounterOpts{
			Name: "board_requests_total", Help: "Boards' requests for scores, by ok or the error's code.",
		}, []string{"result"}),
		tokens:  board.Recent[string, holder]{Life: tokenLife},
		views:   board.Recent[viewKey, *view]{Life: push.Delay, OnlyIfShared: true},
		changed: map[string]struct{}{}, wake: make(chan struct{}, 1),
	}
	s.served = s.replies.WithLabelValues("ok")
	cfg.Events.Subscribe(s.hear)
	return s
}

// Register adds the routes. They are plain handlers, since huma would encode each reply anew.
func (s *Devices) Register(mux *http.ServeMux, api huma.API) {
	api.OpenAPI().Components.SecuritySchemes["board"] = &huma.SecurityScheme{Type: "http", Scheme: "bearer", Description: "A board's token, from `/device/token`. A link's token can get the scores too."}
	add := func(op huma.Operation, errs httpapi.Errors, replies map[string]*huma.Response, handler http.HandlerFunc) {
		errs[401] = "`unauthorized`: the token is unknown, the board was unpaired, or the link has ended."
		op.Method, op.Tags, op.Security, op.Responses = http.MethodGet, []string{"Devices"}, []map[string][]string{{"board": {}}}, errs.Responses(api)
		for status, reply := range replies {
			op.Responses[status] = reply
		}
		api.OpenAPI().AddOperation(&op)
		mux.HandleFunc("GET "+op.Path, handler)
	}
	text := &huma.Schema{Type: huma.TypeString}
	add(huma.Operation{
		OperationID: "getBoardScores", Path: "/api/v1/patrols", Summary: "Get what a board shows",
		Description: "All of a section's boards share one read of OSM. It uses the login of the leader who put the section on the board " +
			"or, if that fails, of any other leader of the section, and leaves each login's last 10 requests for awards.",
		Parameters: []*huma.Param{{Name: "If-None-Match", In: "header", Description: "The ETag of an earlier reply.", Schema: text}},
	}, httpapi.Errors{
		400: "`section_not_configured`: no section is chosen. `section_not_found`: its group is not allowed, or no leader with a login has it and there are no scores to fall back on.",
		403: "`blocked`: no leader of the section has a live login, and there are no scores to fall back on. `not_confirmed`: no manager has confirmed the board since the server was restored from a backup.",
		409: "`not_in_term`: the section is between terms.",
		429: "`rate_limited`: the board asks too often, or OSM is limiting its leaders and there are no scores to fall back on.",
		502: "`upstream_error`: OSM failed, and there are no scores to fall back on.",
		503: "`service_blocked`: OSM has blocked the application, and there are no scores to fall back on.",
	}, map[string]*huma.Response{
		"200": {Description: "The scores.", Content: httpapi.JSON[BoardScores](api.OpenAPI()), Headers: map[string]*huma.Param{"ETag": {Schema: text}}},
		"304": {Description: "The earlier reply still holds, its cache_expires_at too."},
	}, s.servePatrols)
	add(huma.Operation{
		OperationID: "openBoardSocket", Path: "/ws/device", Summary: "Hear of changes and the timer, by WebSocket",
		Description: "A browser offers the subprotocols `patrolsync` and `bearer.<token>` in place of the header. Each frame is JSON with a `type`: " +
			"`refresh-scores`, `timer-start` (with `duration` in seconds), `timer-pause`, `timer-resume`, `timer-reset` or `disconnect` (with `reason`). " +
			"Timer frames also have `nowMs`, and `endsAtMs` or `remainingMs`. A `ping` with `sentMs` gets a `pong` with that and `nowMs`.",
	}, httpapi.Errors{429: "`rate_limited`: the board asks too often."}, map[string]*huma.Response{"101": {Description: "The socket is open."}}, s.serveSocket)
}

func (s *Devices) hear(e push.Event) {
	switch e.Kind {
	case push.ScoresChanged:
		s.views.Forget()
	case push.SessionChanged:
		// A sign-in mends a revoked login, and may bring other sections. The end of a link is announced so too.
		s.tokens.Forget()
		s.views.Forget()
		s.wakeFor(func() { s.signedIn = append(s.signedIn, e.UserID) })
	case push.BoardChanged:
		s.tokens.Forget()
		s.readAgain(e.BoardID)
	case push.Missed:
		s.tokens.Forget()
		s.readAgain(s.connections.Keys()...)
	}
}

// warn logs the failure of something that a later round makes good.
func (s *Devices) warn(event string, err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		s.log.Warn("a board's state is behind for now", "event", event, "error", err)
	}
}
