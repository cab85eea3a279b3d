// Package live is the WebSocket on which the leaders' app hears of changes.
package live

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/server/internal/leader/auth"
	"github.com/patrolsync/patrolsync/server/internal/leader/sessions"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/push/bus"
	"github.com/patrolsync/patrolsync/server/internal/push/hub"
)

const (
	// checkEvery bounds how long a socket outlives a session that ends with no event.
	checkEvery   = time.Minute
	checkTimeout = 10 * time.Second
)

// Config configures New.
type Config struct {
	PublicURL string
	Auth      *auth.Service
	Hub       *hub.Hub
	Events    *bus.Bus
	Logger    *slog.Logger
}

// Service is safe for concurrent use. A nil one can be registered, to describe the route.
type Service struct {
	cfg Config
	// checks has, by user, what makes each socket check its session.
	checks hub.Index[int64, chan struct{}]
}

// New returns a service.
func New(cfg Config) *Service {
	s := &Service{cfg: cfg}
	cfg.Events.Subscribe(s.hear)
	return s
}

// Register adds the route.
func (s *Service) Register(mux *http.ServeMux, api huma.API) {
	responses := httpapi.Errors{401: "`unauthorized`: there is no session.", 403: "`forbidden`: the page is from another origin."}.Responses(api)
	responses["101"] = &huma.Response{Description: "The socket is open."}
	mux.HandleFunc("GET /ws/admin", s.serve)
	api.OpenAPI().AddOperation(&huma.Operation{
		OperationID: "openLeaderSocket", Method: http.MethodGet, Path: "/ws/admin", Tags: []string{"Session"},
		Summary: "Hear of changes, by WebSocket", Security: []map[string][]string{{"session": {}}}, Responses: responses,
		Description: "It sends `" + hub.RefreshSection(9001) + "` for any of the leader's sections, 0 included, and `" + hub.RefreshBoards +
			"`. Each is sent once on connecting. It closes with code 1008 when the session ends.",
	})
}

func (s *Service) serve(w http.ResponseWriter, r *http.Request) {
	if !s.sameOrigin(r) {
		httpapi.Errorf(http.StatusForbidden, "forbidden", "Only this server's own pages may open this socket.").Write(w)
		return
	}
	leader, refusal := s.cfg.Auth.Admit(w, r)
	if refusal != nil {
		refusal.Write(w)
		return
	}
	s.cfg.Hub.Serve(w, r, hub.Leaders, func(socket *hub.Socket) func() {
		check, done := make(chan struct{}, 1), make(chan struct{})
		s.checks.Add(leader.UserID, check)
		ctx, cancel := context.WithCancel(context.Background())
		go func() {
			defer close(done)
			s.follow(ctx, socket, leader, check)
		}()
		return func() {
			s.checks.Remove(leader.UserID, check)
			cancel()
			<-done
		}
	})
}

// sameOrigin lets through a request with no Origin, which is not from a page.
func (s *Service) sameOrigin(r *http.Request) bool {
	origin := r.Header.Get("Origin")
	parsed, err := url.Parse(origin)
	return origin == "" || strings.EqualFold(origin, s.cfg.PublicURL) || err == nil && strings.EqualFold(parsed.Host, r.Host)
}

func (s *Service) hear(e bus.Event) {
	var checks []chan struct{}
	switch e.Kind {
	case bus.Session:
		checks = s.checks.Get(e.UserID)
	case bus.Missed:
		checks = s.checks.All()
	}
	for _, check := range checks {
		select {
		case check <- struct{}{}:
		default:
		}
	}
}

// follow keeps a socket on its leader's present sections, for as long as the session lasts.
func (s *Service) follow(ctx context.Context, socket *hub.Socket, leader auth.Leader, check <-chan struct{}) {
	var following []bus.Scope
	for {
		checking, cancel := context.WithTimeout(ctx, checkTimeout)
		current, err := s.cfg.Auth.Recheck(checking, leader)
		cancel()
		switch {
		case errors.Is(err, sessions.ErrNone):
			socket.Close(websocket.StatusPolicyViolation, "the session has ended")
			return
		case err == nil:
			leader = current
		case ctx.Err() == nil:
			s.cfg.Logger.Warn("could not check a socket's session", "component", "live", "event", "check_failed", "user_id", leader.UserID, "error", err)
		}
		if scopes := scopesOf(leader); !slices.Equal(scopes, following) {
			following = scopes
			socket.Follow(scopes...)
			// For whatever changed before the socket followed it.
			for _, scope := range scopes {
				socket.Send(hub.RefreshSection(scope.SectionID))
			}
			socket.Send(hub.RefreshBoards)
		}
		select {
		case <-ctx.Done():
			return
		case <-check:
		case <-time.After(checkEvery):
		}
	}
}

func scopesOf(leader auth.Leader) []bus.Scope {
	scopes := []bus.Scope{bus.ScopeOf(leader.UserID, bus.GameTeams)}
	for _, section := range leader.Sections {
		scopes = append(scopes, bus.ScopeOf(leader.UserID, section.ID))
	}
	return scopes
}
