package sections

import (
	"context"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/server/internal/leader/auth"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/push/bus"
)

// SettingsChange replaces the settings that it has, and leaves the others.
type SettingsChange struct {
	PatrolColors     map[string]Color `json:"patrolColors,omitempty" maxProperties:"200" doc:"All the colours, by patrol id."`
	ShowBetweenTerms *bool            `json:"showBetweenTerms,omitempty"`
}

// Path is the path of a section's routes.
type Path struct {
	SectionID int64 `path:"sectionId" doc:"The section's id in OSM, or 0 for the leader's game teams." example:"9001"`
}

type putInput struct {
	Path
	Body SettingsChange
}

// Register adds the operations to an API that admits only signed-in leaders.
func (s *Store) Register(signedIn huma.API) {
	const path = "/api/admin/sections/{sectionId}/settings"
	errs := httpapi.Errors{400: "`invalid_request`: the message names the field.", 403: "`forbidden`: the section is not the caller's."}
	huma.Register(signedIn, huma.Operation{
		OperationID: "getSettings", Method: http.MethodGet, Path: path, Tags: []string{"Settings"},
		Summary: "Get how a section is shown", Responses: errs.Responses(signedIn),
	}, s.get)
	huma.Register(signedIn, huma.Operation{
		OperationID: "putSettings", Method: http.MethodPut, Path: path, Tags: []string{"Settings"},
		Summary: "Set how a section is shown", Responses: errs.Responses(signedIn),
		Description: "The section's leaders share the settings. A field that is left out keeps its value.",
	}, s.put)
}

func (p Path) scope(ctx context.Context) (bus.Scope, error) {
	leader := auth.LeaderOf(ctx)
	return bus.ScopeOf(leader.UserID, p.SectionID), Check(leader.Account, p.SectionID)
}

func (s *Store) get(ctx context.Context, in *Path) (*httpapi.Body[Settings], error) {
	scope, err := in.scope(ctx)
	if err != nil {
		return nil, err
	}
	settings, err := s.Get(ctx, scope)
	return httpapi.Reply(settings), err
}

func (s *Store) put(ctx context.Context, in *putInput) (*httpapi.Body[Settings], error) {
	scope, err := in.scope(ctx)
	if err != nil {
		return nil, err
	}
	for key := range in.Body.PatrolColors {
		if id, err := strconv.ParseInt(key, 10, 64); err != nil || id <= 0 || strconv.FormatInt(id, 10) != key {
			return nil, httpapi.Invalid("patrolColors must have patrol ids as its keys")
		}
	}
	var settings Settings
	err = s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		settings, err = Update(ctx, tx, scope, func(settings *Settings) {
			if in.Body.PatrolColors != nil {
				settings.PatrolColors = in.Body.PatrolColors
			}
			if in.Body.ShowBetweenTerms != nil {
				settings.ShowBetweenTerms = *in.Body.ShowBetweenTerms
			}
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	s.events.Publish(bus.Event{Kind: bus.Scores, Scope: scope})
	return httpapi.Reply(settings), nil
}
