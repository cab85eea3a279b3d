package signin

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/coder/websocket"
	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const (
	// checkEvery bounds how long a socket outlives a session that ends with no event.
	checkEvery   = time.Minute
	checkTimeout = 10 * time.Second
)

// Live is safe for concurrent use. A nil one can be registered, to describe the route.
type Live struct {
	auth *Auth
	hub  *push.Hub
	// checks has, by user, what makes each socket check its session.
	checks push.Index[int64, chan struct{}]
}

// NewLive returns a service.
func NewLive(auth *Auth, hub *push.Hub, events *push.Bus) *Live {
	s := &Live{auth: auth, hub: hub}
	events.Subscribe(s.hear)
	return s
}

// Register adds the route.
func (s *Live) Register(mux *http.ServeMux, api huma.API) {
	responses := httpapi.Errors{401: "`unauthorized`: there is no session.", 403: "`forbidden`: the page is from another origin."}.Responses(api)
	responses["101"] = &huma.Response{Description: "The socket is open."}
	mux.HandleFunc("GET /ws/admin", s.serve)
	api.OpenAPI().AddOperation(&huma.Operation{
		OperationID: "openLeaderSocket", Method: http.MethodGet, Path: "/ws/admin", Tags: []string{"Session"},
		Summary: "Hear of changes, by WebSocket", Security: []map[string][]string{{"session": {}}}, Responses: responses,
		Description: "It sends `" + push.RefreshSection(9001) + "` for any of the leader's sections, 0 included, and `" + push.RefreshBoards +
			"`. Each is sent once on connecting. It closes with code 1008 when the session ends. A `ping` with `sentMs` gets a `pong` with that and `nowMs`.",
	})
}

func (s *Live) serve(w http.ResponseWriter, r *http.Request) {
	var leader scores.Leader
	refusal := s.auth.checkOrigin(r)
	if refusal == nil {
		leader, refusal = s.auth.admit(w, r, &huma.Operation{OperationID: "openLeaderSocket"})
	}
	if refusal != nil {
		refusal.Write(w)
		return
	}
	s.hub.Serve(w, r, push.Leaders, leader.CSRFToken, func(socket *push.Socket) func() {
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

func (s *Live) hear(e push.Event) {
	var checks []chan struct{}
	switch e.Kind {
	case push.SessionChanged:
		checks = s.checks.Get(e.UserID)
	case push.Missed:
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
func (s *Live) follow(ctx context.Context, socket *push.Socket, leader scores.Leader, check <-chan struct{}) {
	var following []scores.Scope
	for {
		checking, cancel := context.WithTimeout(ctx, checkTimeout)
		current, err := s.auth.recheck(checking, leader)
		cancel()
		switch {
		case errors.Is(err, errNoSession):
			socket.Close(websocket.StatusPolicyViolation, "the session has ended")
			return
		case err == nil:
			leader = current
		case ctx.Err() == nil:
			s.auth.cfg.Logger.Warn("could not check a socket's session", "component", "live", "event", "check_failed", "user_id", leader.UserID, "error", err)
		}
		if scopes := scopesOf(leader); !slices.Equal(scopes, following) {
			following = scopes
			socket.Follow(scopes...)
			// For whatever changed before the socket followed it.
			for _, scope := range scopes {
				socket.Send(push.RefreshSection(scope.SectionID))
			}
			socket.Send(push.RefreshBoards)
		}
		select {
		case <-ctx.Done():
			return
		case <-check:
		case <-time.After(checkEvery):
		}
	}
}

func scopesOf(leader scores.Leader) []scores.Scope {
	if leader.Pass != nil {
		return []scores.Scope{leader.Pass.Scope()}
	}
	scopes := []scores.Scope{scores.ScopeOf(leader.UserID, scores.GameTeams)}
	for _, section := range leader.Sections {
		scopes = append(scopes, scores.ScopeOf(leader.UserID, section.ID))
	}
	return scopes
}
