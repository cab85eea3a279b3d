package leader

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// PatrolColor is one patrol's colour.
type PatrolColor struct {
	Color  scores.Color            `json:"color,omitempty" doc:"Leave it out to give the patrol none."`
	Others map[string]scores.Color `json:"others,omitempty" maxProperties:"200" doc:"Colours by patrol id, stored only for patrols that have none. With them an app keeps the defaults that it shows from shifting."`
}

type putColorInput struct {
	InSection
	PatrolID int64 `path:"patrolId" minimum:"1" doc:"The patrol's id."`
	Body     PatrolColor
}

// PatrolEmblem is one patrol's emblem.
type PatrolEmblem struct {
	Emblem string `json:"emblem,omitempty" doc:"One emoji. Leave it out to give the patrol none." example:"🦊"`
}

type putEmblemInput struct {
	InSection
	PatrolID int64 `path:"patrolId" minimum:"1" doc:"The patrol's id."`
	Body     PatrolEmblem
}

func (r Routes) registerSettings(api huma.API) {
	const path = "/sections/{sectionId}/settings"
	errs := httpapi.Errors{400: "`invalid_request`: the message names the field.", 403: docForbidden}
	huma.Register(api, huma.Operation{
		OperationID: "getSettings", Method: http.MethodGet, Path: path, Tags: []string{"Settings"},
		Summary: "Get how a section is shown", Responses: errs.Responses(api),
	}, inScope(r.getSettings))
	huma.Register(api, huma.Operation{
		OperationID: "putSettings", Method: http.MethodPut, Path: path, Tags: []string{"Settings"},
		Summary: "Set how a section is shown", Responses: errs.Responses(api),
		Description: "The section's leaders share the settings. A field that is left out keeps its value.",
	}, inScope(r.putSettings))
	huma.Register(api, huma.Operation{
		OperationID: "putPatrolColor", Method: http.MethodPut, Path: path + "/colors/{patrolId}", Tags: []string{"Settings"},
		Summary: "Set one patrol's colour, and leave the others", Responses: errs.Responses(api),
	}, inScope(r.putColor))
	huma.Register(api, huma.Operation{
		OperationID: "putPatrolEmblem", Method: http.MethodPut, Path: path + "/emblems/{patrolId}", Tags: []string{"Settings"},
		Summary: "Set one patrol's emblem, and leave the others", Responses: errs.Responses(api),
	}, inScope(r.putEmblem))
}

func (r Routes) getSettings(ctx context.Context, _ *InSection, scope scores.Scope) (*httpapi.Body[scores.Settings], error) {
	settings, err := r.Settings.Get(ctx, scope)
	return httpapi.Reply(settings), err
}

func (r Routes) putSettings(ctx context.Context, in *sectionBody[scores.SettingsChange], scope scores.Scope) (*httpapi.Body[scores.Settings], error) {
	settings, err := r.Settings.Change(ctx, scope, in.Body)
	return httpapi.Reply(settings), err
}

func (r Routes) putColor(ctx context.Context, in *putColorInput, scope scores.Scope) (*httpapi.Body[scores.Settings], error) {
	settings, err := r.Settings.Paint(ctx, scope, in.PatrolID, in.Body.Color, in.Body.Others)
	return httpapi.Reply(settings), err
}

func (r Routes) putEmblem(ctx context.Context, in *putEmblemInput, scope scores.Scope) (*httpapi.Body[scores.Settings], error) {
	settings, err := r.Settings.SetEmblem(ctx, scope, in.PatrolID, in.Body.Emblem)
	return httpapi.Reply(settings), err
}

// colorSchema describes a scores.Color.
type colorSchema string

// Schema implements huma.SchemaProvider.
func (colorSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Enum: []any{"red", "green", "blue", "yellow", "cyan", "magenta", "orange", "white"}}
}
