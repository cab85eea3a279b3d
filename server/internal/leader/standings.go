package leader

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Standings are a section's totals as they were at one time.
type Standings struct {
	ID        string     `json:"id" doc:"Also the batchId of a reset's awards."`
	Name      string     `json:"name" example:"Autumn"`
	SavedAt   time.Time  `json:"savedAt"`
	SavedBy   string     `json:"savedBy" doc:"The leader's name. Empty if automatic." example:"Test Leader"`
	Reset     bool       `json:"reset" doc:"Whether every total was then taken to zero."`
	Automatic bool       `json:"automatic" doc:"Nobody ended the term, so these are its last totals seen, under its name."`
	TermID    int64      `json:"termId,omitempty" example:"301"`
	Patrols   []Standing `json:"patrols" doc:"Highest first."`
	Winners   []string   `json:"winners" doc:"The names of the patrols in first place. There are none if nobody had any points."`
	Sum       *Sum       `json:"sum,omitempty" doc:"Present if they were added up from other standings."`
	Pending   *Pending   `json:"pending,omitempty" doc:"Present with a 202."`
}

// Standing is one patrol's result.
type Standing struct {
	ID      string `json:"id" example:"501"`
	Name    string `json:"name" example:"Eagles"`
	Score   int64  `json:"score" example:"37"`
	Place   int    `json:"place" doc:"From 1. Patrols with equal scores share one." example:"1"`
	Carried int64  `json:"carried,omitempty" doc:"The part of the score that came from earlier terms, because nobody reset it."`
}

// StandingsList is a section's saved standings.
type StandingsList struct {
	Standings []Standings `json:"standings" doc:"Newest first."`
	TermToEnd string      `json:"termToEnd,omitempty" doc:"The name to offer for standings that are saved now. Early in a term it can be the last term's." example:"Spring"`
}

// NewStandings asks for the standings to be saved.
type NewStandings struct {
	Name      string `json:"name" doc:"1 to 60 characters." example:"Autumn"`
	Reset     bool   `json:"reset,omitempty" doc:"Whether to take every total to zero as well."`
	IfCertain bool   `json:"ifCertain,omitempty" doc:"Save nothing if OSM cannot be read, or an award needs an answer."`
}

// StandingsChange gives standings another name.
type StandingsChange struct {
	Name string `json:"name" doc:"1 to 60 characters." example:"Autumn 2026"`
}

const (
	standingsPath   = "/sections/{sectionId}/standings"
	docInvalidKeyed = docInvalid + " `idempotency_key_required`: the key is missing."
	docKeyReused    = "`idempotency_key_reused`: the key was used for something else."
)

type saveStandingsInput struct {
	InSection
	Keyed
	FirstAttemptAge float64 `header:"X-First-Attempt-Age" minimum:"0" doc:"On a resend: how many seconds ago this was first sent. It keeps a restored database from resetting twice."`
	Body            NewStandings
}

// OneStandings is the path of the routes of saved standings.
type OneStandings struct {
	InSection
	StandingsID string `path:"standingsId" doc:"The id of the standings."`
}

type renameStandingsInput struct {
	OneStandings
	Body StandingsChange
}

type standingsOutput struct {
	Status   int
	Replayed string `header:"Idempotent-Replayed" doc:"Sent, as true, if this request had been accepted before."`
	Body     Standings
}

func toStandings(s scoresync.Standings) Standings {
	return Standings{
		ID: s.ID, Name: s.Name, SavedAt: s.SavedAt.UTC(), SavedBy: s.UserName, Reset: s.Reset, Automatic: s.UserID == 0, TermID: s.TermID,
		Patrols: httpapi.List(s.Patrols, func(p scoresync.Standing) Standing {
			return Standing{ID: strconv.FormatInt(p.PatrolID, 10), Name: p.Name, Score: p.Total, Place: p.Place, Carried: p.Carried}
		}),
		Winners: httpapi.List(s.Winners(), func(p scoresync.Standing) string { return p.Name }), Sum: toSum(s.Sum),
	}
}

func (r Routes) registerStandings(api huma.API) {
	const path = standingsPath
	huma.Register(api, huma.Operation{
		OperationID: "listStandings", Method: http.MethodGet, Path: path, Tags: []string{"History"},
		Summary: "List a section's saved standings", Responses: httpapi.Errors{400: docInvalid, 403: docForbidden}.Responses(api),
	}, inScope(r.listStandings))

	responses := httpapi.Errors{
		400: docInvalidKeyed,
		403: docForbidden,
		409: "`unsettled`: a write, a conflict or another reset must end first. `already_reset`: another reset came first. `not_in_term`: no term has started. " +
			"`uncertain`: with ifCertain, the message says why the totals may be wrong.",
		413: docTooLarge,
		422: docKeyReused,
		502: "`upstream_error`: OSM could not be read. Nothing was stored.",
		503: "`service_blocked`: OSM has blocked the application. Nothing was stored.",
	}.Responses(api)
	responses["201"] = &huma.Response{Description: "The standings are saved, and any reset is in OSM."}
	responses["202"] = &huma.Response{Description: "The standings are saved, and not all of the reset is in OSM yet.", Content: httpapi.JSON[Standings](api.OpenAPI())}
	huma.Register(api, huma.Operation{
		OperationID: "saveStandings", Method: http.MethodPost, Path: path, Tags: []string{"History"}, DefaultStatus: http.StatusCreated,
		Summary: "Save a section's standings, and perhaps reset its totals", Responses: responses,
		Description: "A reset reads OSM, and makes an award for each total that takes it to zero. Nothing from before it can be undone. " +
			"After no reply or a 5xx, send it again with the same key.",
	}, r.saveStandings)
	responses["202"].Headers = responses["201"].Headers

	r.registerSums(api)

	huma.Register(api, huma.Operation{
		OperationID: "renameStandings", Method: http.MethodPatch, Path: path + "/{standingsId}", Tags: []string{"History"}, DefaultStatus: http.StatusNoContent,
		Summary:   "Rename saved standings",
		Responses: httpapi.Errors{400: docInvalid, 403: docForbidden, 404: "`not_found`: the section has no standings with this id.", 413: docTooLarge}.Responses(api),
	}, inScope(r.renameStandings))
	huma.Register(api, huma.Operation{
		OperationID: "deleteStandings", Method: http.MethodDelete, Path: path + "/{standingsId}", Tags: []string{"History"}, DefaultStatus: http.StatusNoContent,
		Summary: "Delete saved standings", Description: "No total changes. Standings that are gone already are no error.",
		Responses: httpapi.Errors{400: docInvalid, 403: docForbidden}.Responses(api),
	}, r.deleteStandings)
}

func (r Routes) listStandings(ctx context.Context, in *InSection, _ scores.Scope) (*httpapi.Body[StandingsList], error) {
	if in.SectionID == scores.GameTeams {
		return httpapi.Reply(StandingsList{Standings: []Standings{}}), nil
	}
	userID := scores.LeaderOf(ctx).UserID
	list, err := r.Scores.OSM.Standings(ctx, userID, in.SectionID)
	if err != nil {
		return nil, err
	}
	termToEnd, err := r.Scores.OSM.TermToEnd(ctx, userID, in.SectionID)
	return httpapi.Reply(StandingsList{Standings: httpapi.List(list, toStandings), TermToEnd: termToEnd}), err
}

// needStandings refuses the game teams.
func (in InSection) needStandings() error {
	if in.SectionID == scores.GameTeams {
		return httpapi.Invalid("Game teams have no standings. Reset them with POST /api/admin/adhoc/patrols/reset.").About("sectionId")
	}
	return nil
}

func (r Routes) saveStandings(ctx context.Context, in *saveStandingsInput) (*standingsOutput, error) {
	_, forbidden := in.scope(ctx)
	key, keyErr := in.key()
	name, nameErr := httpapi.Name("name", in.Body.Name)
	if err := cmp.Or(in.needStandings(), forbidden, keyErr, nameErr); err != nil {
		return nil, err
	}
	saved, receipt, err := r.Scores.OSM.SaveStandings(ctx, scoresync.StandingsRequest{
		UserID: scores.LeaderOf(ctx).UserID, SectionID: in.SectionID, Key: key, Name: name, Reset: in.Body.Reset,
		IfCertain: in.Body.IfCertain, FirstAttemptAge: seconds(in.FirstAttemptAge),
	})
	if errors.Is(err, osmclient.ErrForbidden) {
		err = patrolcache.ErrNoAccess
	}
	if err != nil {
		return nil, in.explain(ctx, err)
	}
	out := &standingsOutput{Status: http.StatusCreated, Body: toStandings(saved)}
	if out.Body.Pending = r.pending(receipt.Unapplied, receipt.Wait); out.Body.Pending != nil {
		out.Status = http.StatusAccepted
	}
	if receipt.Replayed {
		out.Replayed = "true"
	}
	return out, nil
}

func (r Routes) renameStandings(ctx context.Context, in *renameStandingsInput, _ scores.Scope) (*struct{}, error) {
	name, nameErr := httpapi.Name("name", in.Body.Name)
	if err := cmp.Or(in.needStandings(), nameErr); err != nil {
		return nil, err
	}
	return nil, r.Scores.OSM.RenameStandings(ctx, scores.LeaderOf(ctx).UserID, in.SectionID, in.StandingsID, name)
}

func (r Routes) deleteStandings(ctx context.Context, in *OneStandings) (*struct{}, error) {
	_, err := in.scope(ctx)
	if err == nil && in.SectionID != scores.GameTeams {
		err = r.Scores.OSM.DeleteStandings(ctx, scores.LeaderOf(ctx).UserID, in.SectionID, in.StandingsID)
	}
	return nil, in.explain(ctx, err)
}
