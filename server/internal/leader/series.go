package leader

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Step is a total, and the time from which it held.
type Step struct {
	At    time.Time `json:"at"`
	Total int64     `json:"total" example:"37"`
}

// Series is one patrol's total over a period.
type Series struct {
	ID      string `json:"id" example:"501"`
	Name    string `json:"name" example:"Eagles"`
	Opening int64  `json:"opening" doc:"The total at the start of the period." example:"32"`
	Steps   []Step `json:"steps" doc:"Oldest first. Over 600 are thinned to the lowest, the highest and the last of each short stretch of time."`
}

// SeriesList is a section's totals over a period.
type SeriesList struct {
	Patrols []Series `json:"patrols" doc:"Each patrol, and those since removed that had an award in the period."`
}

type seriesInput struct {
	InSection
	Dates
	Hours int `query:"hours" minimum:"0" maximum:"8784" doc:"Shortens the period to this many hours before its latest award." example:"12"`
}

func (r Routes) registerSeries(api huma.API) {
	huma.Register(api, huma.Operation{
		OperationID: "listSeries", Method: http.MethodGet, Path: "/sections/{sectionId}/series", Tags: []string{"History"},
		Summary: "List each patrol's totals over time", Responses: httpapi.Errors{400: docInvalid, 403: docForbidden}.Responses(api),
		Description: "An award counts from when it was made or, if it reached OSM after an edit or a reset, from that. Awards that are on their way count too.",
	}, inScope(r.listSeries))
}

func (r Routes) listSeries(ctx context.Context, in *seriesInput, scope scores.Scope) (*httpapi.Body[SeriesList], error) {
	req, err := r.historyRequest(ctx, in.InSection, Selection{Include: "osm", Dates: in.Dates})
	if err == nil && in.Hours > 0 {
		req.Period.From, err = r.hoursBeforeLatest(ctx, req, in.Hours)
	}
	if err != nil {
		return nil, err
	}
	all, err := r.Scores.OSM.Series(ctx, req.UserID, scope.LedgerSection(), req.Period)
	return httpapi.Reply(SeriesList{Patrols: httpapi.List(all, func(s scoresync.Series) Series {
		return Series{ID: strconv.FormatInt(s.PatrolID, 10), Name: s.Name, Opening: s.Opening, Steps: httpapi.List(s.Steps, func(step scoresync.Step) Step {
			return Step{At: step.At.UTC(), Total: step.Total}
		})}
	})}), err
}

// hoursBeforeLatest returns the start of the last hours of a request's period in which a total moved.
func (r Routes) hoursBeforeLatest(ctx context.Context, req scoresync.HistoryRequest, hours int) (time.Time, error) {
	page, err := r.Scores.History(ctx, req)
	from := req.Period.From
	for _, a := range page.Awards {
		if start := a.MadeAt.Add(-time.Duration(hours) * time.Hour); start.After(from) && (a.Status == scoresync.StatusApplied || a.Status.Owed()) {
			from = start
		}
	}
	return from, err
}
