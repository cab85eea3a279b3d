package leader

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Dates is the query parameters that choose a period.
type Dates struct {
	From string `query:"from" doc:"The first day, as 2026-09-01 in OSM_TIMEZONE, or the first instant, in RFC 3339. It goes by madeAt."`
	To   string `query:"to" doc:"The last day, or the first instant that is left out."`
	Term string `query:"term" doc:"A term's id, or current, in place of from and to."`
}

// Selection is the query parameters that the history and the export share.
type Selection struct {
	Include string `query:"include" doc:"With osm, the changes of totals that were seen in OSM are listed too, and an export ends with the totals brought forward."`
	Dates
}

// Term is one of a section's terms in OSM.
type Term struct {
	ID      int64  `json:"id" example:"301"`
	Name    string `json:"name" example:"Autumn"`
	Start   string `json:"start" doc:"Its first day, in OSM_TIMEZONE." example:"2026-09-01"`
	End     string `json:"end" doc:"Its last day." example:"2026-12-18"`
	Current bool   `json:"current" doc:"It is the running term or, between terms, the last."`
}

// TermList is the terms that have started.
type TermList struct {
	Terms []Term `json:"terms" doc:"Newest first."`
}

func (r Routes) registerTerms(api huma.API) {
	huma.Register(api, huma.Operation{
		OperationID: "listTerms", Method: http.MethodGet, Path: "/sections/{sectionId}/terms", Tags: []string{"History"},
		Summary: "List the terms that have started", Responses: httpapi.Errors{400: docInvalid, 403: docForbidden}.Responses(api),
	}, inScope(r.listTerms))
}

func (r Routes) listTerms(ctx context.Context, in *InSection, _ scores.Scope) (*httpapi.Body[TermList], error) {
	terms, current, err := r.terms(ctx, *in)
	started := slices.DeleteFunc(slices.Clone(terms), func(t osmclient.Term) bool {
		starts, _, valid := t.Span(r.Zone)
		return !valid || starts.After(time.Now())
	})
	slices.SortFunc(started, func(a, b osmclient.Term) int { return cmp.Or(cmp.Compare(b.Start, a.Start), cmp.Compare(b.ID, a.ID)) })
	return httpapi.Reply(TermList{Terms: httpapi.List(started, func(t osmclient.Term) Term {
		return Term{ID: t.ID, Name: t.Name, Start: t.Start, End: t.End, Current: t.ID == current}
	})}), err
}

// terms returns a section's terms, and the id of the running one or else the last.
func (r Routes) terms(ctx context.Context, in InSection) (terms []osmclient.Term, current int64, err error) {
	if in.SectionID != scores.GameTeams {
		terms, err = r.Access.Cache.TermsOf(ctx, scores.LeaderOf(ctx).UserID, in.SectionID)
	}
	latest, _ := osmclient.Section{Terms: terms}.LatestTerm(time.Now(), r.Zone)
	return terms, latest.ID, err
}

// historyRequest returns the caller's request for the selected part of a section's history.
func (r Routes) historyRequest(ctx context.Context, in InSection, sel Selection) (req scoresync.HistoryRequest, err error) {
	include, term := strings.ToLower(strings.TrimSpace(sel.Include)), strings.ToLower(strings.TrimSpace(sel.Term))
	req = scoresync.HistoryRequest{UserID: scores.LeaderOf(ctx).UserID, SectionID: in.SectionID, SeenInOSM: include == "osm"}
	switch {
	case include != "" && !req.SeenInOSM:
		err = httpapi.Invalid("include must be osm, or be left out").About("include")
	case term == "":
		req.Period, err = r.between(sel.From, sel.To)
	case sel.From+sel.To != "":
		err = httpapi.Invalid("term cannot be given together with from or to").About("term")
	default:
		req.Period, err = r.termPeriod(ctx, in, term)
	}
	return req, err
}

func (r Routes) termPeriod(ctx context.Context, in InSection, wanted string) (scoresync.Period, error) {
	terms, current, err := r.terms(ctx, in)
	if err != nil {
		return scoresync.Period{}, err
	}
	for _, t := range terms {
		if from, to, valid := t.Span(r.Zone); valid && (wanted == strconv.FormatInt(t.ID, 10) || wanted == "current" && t.ID == current) {
			return scoresync.Period{From: from, To: to}, nil
		}
	}
	return scoresync.Period{}, httpapi.Invalid("term must be current or the id of a term, and this section has no such term").About("term")
}

func (r Routes) between(from, to string) (scoresync.Period, error) {
	start, fromErr := r.instant("from", from, 0)
	end, toErr := r.instant("to", to, 1)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return scoresync.Period{}, err
	}
	if !end.IsZero() && !start.Before(end) {
		return scoresync.Period{}, httpapi.Invalid("to must not be before from").About("to")
	}
	return scoresync.Period{From: start, To: end}, nil
}

// instant reads one end of a period. A day stands for the midnight that is daysOn after its start.
func (r Routes) instant(field, text string, daysOn int) (time.Time, error) {
	if text = strings.TrimSpace(text); text == "" {
		return time.Time{}, nil
	}
	at, err := time.ParseInLocation(time.DateOnly, text, r.Zone)
	if at = at.AddDate(0, 0, daysOn); err != nil {
		// The + of an offset arrives as a space unless the client escaped it.
		at, err = time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(text, " ", "+", 1)))
	}
	if err != nil || at.IsZero() {
		return at, httpapi.Invalid("%s must be a day such as 2026-09-01, or an instant such as 2026-09-01T19:30:00Z", field).About(field)
	}
	return at, nil
}
