package leader

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

// Award is one leader's change of one patrol's points.
type Award struct {
	ID         string           `json:"id"`
	BatchID    string           `json:"batchId" doc:"Shared by the awards of one submission."`
	PatrolID   string           `json:"patrolId" example:"501"`
	PatrolName string           `json:"patrolName" doc:"Empty until the patrol has been seen in OSM." example:"Eagles"`
	Points     int64            `json:"points" example:"5"`
	Note       string           `json:"note" example:"Inspection"`
	UserID     int64            `json:"userId" example:"4101"`
	UserName   string           `json:"userName" example:"Test Leader"`
	Status     scoresync.Status `json:"status" enum:"pending,applied,auth_revoked,conflict,failed,discarded"`
	Reason     scoresync.Reason `json:"reason" doc:"A stable code for why the award is not applied. Empty if it is, or only waits its turn."`
	Message    string           `json:"message,omitempty" doc:"The reason in a leader's words. Absent once the award is applied."`
	NextTryAt  time.Time        `json:"nextTryAt,omitzero" doc:"When a pending award that has to wait is next tried."`
	Before     *int64           `json:"before" doc:"The patrol's total before an applied award, or before a conflict's write."`
	After      *int64           `json:"after" doc:"The patrol's total after an applied award."`
	CreatedAt  time.Time        `json:"createdAt" doc:"When the server accepted it."`
	AppliedAt  *time.Time       `json:"appliedAt"`

	WriteID    string `json:"writeId,omitempty" doc:"For a conflict: its write, to quote when resolving it."`
	Target     *int64 `json:"target,omitempty" doc:"For a conflict: the total that was sent."`
	Seen       *int64 `json:"seen,omitempty" doc:"For a conflict: the total that OSM showed afterwards."`
	ResolvedBy string `json:"resolvedBy,omitempty" doc:"The name of the leader who last resolved the award."`

	MadeAt       time.Time `json:"madeAt" doc:"When the leader made it, which is before createdAt if it waited on a phone. Show this time."`
	Burst        string    `json:"burst,omitempty" doc:"The X-Burst of its submission, or of the award that it takes back."`
	Undoes       string    `json:"undoes,omitempty" doc:"The id of the award that this one takes back."`
	UndoneBy     string    `json:"undoneBy,omitempty" doc:"The id of this award's undo. A row has that id only if an opposite award was needed. Absent again if that was discarded."`
	UndoneByName string    `json:"undoneByName,omitempty" doc:"The name of the leader who undid it."`
	UndoWaiting  bool      `json:"undoWaiting,omitempty" doc:"Its undo waits until it is known whether OSM has the award."`
	Undoable     bool      `json:"undoable,omitempty" doc:"Whether to offer Undo."`
	Correction   bool      `json:"correction,omitempty" doc:"No leader made it: it is the points that would mend a total after OSM applied an old write late. It starts as a conflict."`
	Reset        bool      `json:"reset,omitempty" doc:"It is part of a reset, and takes its patrol to zero."`
	SeenInOSM    bool      `json:"seenInOsm,omitempty" doc:"It is no award: the total was changed in OSM, and madeAt is when that was seen. Only with include=osm."`
}

func toAward(a scoresync.Award) Award {
	award := Award{
		ID: a.ID, BatchID: a.BatchID, PatrolID: strconv.FormatInt(a.PatrolID, 10), PatrolName: a.PatrolName,
		Points: a.Points, Note: a.Note, UserID: a.UserID, UserName: a.UserName,
		Status: a.Status, Reason: a.Reason, NextTryAt: a.NextTry.UTC(), Before: a.Before, After: a.After,
		CreatedAt: a.CreatedAt.UTC(), AppliedAt: httpapi.Time(a.AppliedAt),
		Target: a.Target, Seen: a.Seen, ResolvedBy: a.Resolution.UserName,
		MadeAt: a.MadeAt.UTC(), Burst: a.Burst, Undoes: a.Undoes, UndoneBy: a.Undo.ID, UndoneByName: a.Undo.UserName, UndoWaiting: a.Undo.Waiting,
		Undoable: a.CanUndo(), Correction: a.Correction, Reset: a.Reset, SeenInOSM: a.SeenInOSM,
	}
	if a.Status != scoresync.StatusApplied {
		award.Message = a.Message()
	}
	if a.Status == scoresync.StatusConflict {
		award.WriteID = a.WriteID
	}
	return award
}

// AwardPage is part of a section's history.
type AwardPage struct {
	Awards []Award `json:"awards" doc:"Newest first."`
	Next   *string `json:"next" doc:"The cursor of the next page, or null on the last."`
}

type historyInput struct {
	InSection
	Statuses []scoresync.Status `query:"status" enum:"pending,applied,auth_revoked,conflict,failed,discarded" doc:"Only awards with one of these statuses, with commas between."`
	Limit    int                `query:"limit" minimum:"1" maximum:"500" default:"50" doc:"The size of the page."`
	Cursor   string             `query:"cursor" doc:"The next of the page before."`
	Selection
}

func (r Routes) registerHistory(api huma.API) {
	huma.Register(api, huma.Operation{
		OperationID: "listAwards", Method: http.MethodGet, Path: "/sections/{sectionId}/awards", Tags: []string{"History"},
		Summary:   "List a section's awards",
		Responses: httpapi.Errors{400: docInvalid, 403: docForbidden}.Responses(api),
	}, r.history)
	huma.Register(api, huma.Operation{
		OperationID: "blankNote", Method: http.MethodDelete, Path: "/awards/{awardId}/note", Tags: []string{"History"},
		Summary: "Delete an award's note", Description: "Its undo, which quotes the note, loses it too.", DefaultStatus: http.StatusNoContent,
		Responses: httpapi.Errors{400: "`invalid_request`: it is a correction or a reset.", 403: docForbidden, 404: docNoAward}.Responses(api),
	}, r.blankNote)
}

func (r Routes) history(ctx context.Context, in *historyInput) (*httpapi.Body[AwardPage], error) {
	req, err := r.historyRequest(ctx, in.InSection, in.Selection)
	if err != nil {
		return nil, in.explain(ctx, err)
	}
	req.Statuses, req.Limit, req.Cursor = in.Statuses, in.Limit, in.Cursor
	page, err := r.page(ctx, req)
	if err != nil {
		return nil, in.explain(ctx, err)
	}
	return httpapi.Reply(AwardPage{Awards: httpapi.List(page.Awards, toAward), Next: httpapi.OrNull(page.Next)}), nil
}

func (r Routes) blankNote(ctx context.Context, in *OneAward) (*struct{}, error) {
	if err := r.checkAward(ctx, *in); err != nil {
		return nil, err
	}
	return nil, explain(r.Scores.OSM.BlankNote(ctx, scores.LeaderOf(ctx).UserID, in.AwardID))
}

// page returns the part of a page of history that the caller may see. A leader whom
// OSM has refused the section keeps only their own unsynced awards, since the
// history is where they learn that those have failed.
func (r Routes) page(ctx context.Context, req scoresync.HistoryRequest) (scoresync.Page, error) {
	leader := scores.LeaderOf(ctx)
	if !leader.IsRefused(req.SectionID) {
		if err := signin.CheckSection(leader.Account, req.SectionID); err != nil {
			return scoresync.Page{}, err
		}
		return r.Scores.History(ctx, req)
	}
	wanted := req.Statuses
	req.Statuses = scoresync.UnsyncedStatuses()
	page, err := r.Scores.History(ctx, req)
	page.Awards = slices.DeleteFunc(page.Awards, func(a scoresync.Award) bool {
		return a.UserID != leader.UserID || len(wanted) > 0 && !slices.Contains(wanted, a.Status)
	})
	return page, err
}

// checkAward refuses a leader whom OSM has refused the award's section, unless the
// award is their own and not applied. It leaves any other refusal to the library.
func (r Routes) checkAward(ctx context.Context, in OneAward) error {
	leader := scores.LeaderOf(ctx)
	if len(leader.Refused) == 0 {
		return nil
	}
	award, err := r.Scores.OSM.Award(ctx, in.AwardID)
	if errors.Is(err, scoresync.ErrNotFound) {
		return nil
	}
	if err != nil || award.UserID == leader.UserID && award.Status != scoresync.StatusApplied {
		return err
	}
	if leader.IsRefused(award.SectionID) {
		return signin.Forbidden()
	}
	return nil
}
