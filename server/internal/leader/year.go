package leader

import (
	"cmp"
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Sum says how standings were added up from others.
type Sum struct {
	By    scoresync.Method `json:"by" enum:"points,places"`
	Terms []SumTerm        `json:"terms" doc:"Oldest first."`
}

// SumTerm is one term's part in a sum.
type SumTerm struct {
	ID     string          `json:"id" doc:"The id of its standings, which may have been deleted since."`
	Name   string          `json:"name" example:"Autumn"`
	Scores map[int64]int64 `json:"scores" doc:"What it added to each score, by patrol id. A patrol that was not in it has no entry."`
}

// NewSum asks for standings to be added up.
type NewSum struct {
	Name  string           `json:"name" doc:"1 to 60 characters." example:"2026"`
	Terms []string         `json:"terms" doc:"The ids of 2 to 60 standings, none of which is a sum."`
	By    scoresync.Method `json:"by" enum:"points,places" doc:"By places, each term's winner scores as many as there are patrols, and each place below one fewer."`
}

type saveSumInput struct {
	InSection
	Keyed
	Body NewSum
}

func toSum(sum *scoresync.Sum) *Sum {
	if sum == nil {
		return nil
	}
	return &Sum{By: sum.By, Terms: httpapi.List(sum.Terms, func(term scoresync.SumTerm) SumTerm { return SumTerm(term) })}
}

func (r Routes) registerSums(api huma.API) {
	huma.Register(api, huma.Operation{
		OperationID: "addUpStandings", Method: http.MethodPost, Path: standingsPath + "/sums", Tags: []string{"History"}, DefaultStatus: http.StatusCreated,
		Summary:     "Add up some terms, as for a year",
		Description: "The result is saved as standings of its own. Each point counts once, whether or not the totals were reset between the terms.",
		Responses:   httpapi.Errors{400: docInvalidKeyed, 403: docForbidden, 413: docTooLarge, 422: docKeyReused}.Responses(api),
	}, inScope(r.saveSum))
}

func (r Routes) saveSum(ctx context.Context, in *saveSumInput, _ scores.Scope) (*httpapi.Body[Standings], error) {
	key, keyErr := in.key()
	name, nameErr := httpapi.Name("name", in.Body.Name)
	if err := cmp.Or(in.needStandings(), keyErr, nameErr); err != nil {
		return nil, err
	}
	sum, err := r.Scores.OSM.SaveSum(ctx, scoresync.SumRequest{
		UserID: scores.LeaderOf(ctx).UserID, SectionID: in.SectionID, Key: key, Name: name, IDs: in.Body.Terms, By: in.Body.By,
	})
	return httpapi.Reply(toStandings(sum)), err
}
