package leader

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Submission is the awards of one request.
type Submission struct {
	Updates []Update `json:"updates" maxItems:"100" doc:"A patrol may appear twice. Awards of 0 are dropped, and at least one must be left."`
}

// Update asks for one award.
type Update struct {
	PatrolID patrolID `json:"patrolId"`
	Points   int64    `json:"points" minimum:"-1000" maximum:"1000" example:"5"`
	Note     string   `json:"note,omitempty" doc:"At most 200 characters, once space around it is dropped." example:"Inspection"`
}

// patrolID is an id sent as a string or a number.
type patrolID int64

// UnmarshalJSON makes 0 of anything else, which is then refused with the field's full name.
func (p *patrolID) UnmarshalJSON(data []byte) error {
	id, err := strconv.ParseInt(strings.Trim(string(data), `" `), 10, 64)
	if err != nil {
		id = 0
	}
	*p = patrolID(id)
	return nil
}

func (patrolID) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: huma.TypeString}, {Type: huma.TypeInteger, Format: "int64"}}, Examples: []any{"501"}}
}

// Receipt is the state of a stored submission.
type Receipt struct {
	Success        bool            `json:"success" doc:"Always true: the awards are stored."`
	Status         string          `json:"status" enum:"applied,accepted" doc:"Whether every award is in OSM's total yet."`
	BatchID        string          `json:"batchId" doc:"The same for each replay."`
	EntriesCreated int             `json:"entriesCreated" doc:"How many awards the submission holds."`
	Patrols        []scores.Patrol `json:"patrols" doc:"The section's scores now. Empty if OSM has not been read yet."`
	Pending        *Pending        `json:"pending,omitempty" doc:"Present with a 202."`
}

// Pending says why awards are not in OSM yet.
type Pending struct {
	Count   int              `json:"count"`
	Message string           `json:"message" doc:"Why, and until when, in a leader's words."`
	Reason  scoresync.Reason `json:"reason,omitempty" doc:"As an award's reason."`
	Until   time.Time        `json:"until,omitzero" doc:"The next try. Absent if that is now, or waits for a person."`
}

func (r Routes) pending(count int, wait scoresync.Wait) *Pending {
	if count == 0 {
		return nil
	}
	pending := &Pending{Count: count, Message: wait.Reason.Message(), Reason: wait.Reason, Until: wait.Until.UTC()}
	if !wait.Until.IsZero() {
		pending.Message += " Next try at " + wait.Until.In(r.Zone).Format("15:04:05 MST") + "."
	}
	return pending
}

type submitInput struct {
	InSection
	Key         string `header:"X-Idempotency-Key" doc:"1 to 255 characters, new for each submission and the same for each resend. Required, under this name or the next."`
	StandardKey string `header:"Idempotency-Key" doc:"Another name for X-Idempotency-Key."`
	Mode        string `header:"X-Sync-Mode" enum:"interactive,background" default:"interactive" doc:"Whether to sync now and wait for the result, or to let more awards share the write."`
	Body        Submission
}

type submitOutput struct {
	Status   int
	Replayed string `header:"Idempotent-Replayed" doc:"Sent, as true, if the key had been used for this submission before."`
	Body     Receipt
}

func (r Routes) registerSubmit(api huma.API) {
	responses := httpapi.Errors{
		400: docInvalid + " `idempotency_key_required`: the key is missing.",
		403: docForbidden,
		413: docTooLarge,
		422: "`idempotency_key_reused`: the key was used for something else.",
	}.Responses(api)
	responses["200"] = &huma.Response{Description: "Every award is in OSM's total."}
	responses["202"] = &huma.Response{Description: "The awards are stored, and not all are in OSM yet.", Content: httpapi.JSON[Receipt](api.OpenAPI())}
	huma.Register(api, huma.Operation{
		OperationID: "submitAwards", Method: http.MethodPost, Path: "/sections/{sectionId}/scores", Tags: []string{"Scores"},
		Summary: "Award points", Metadata: withAnyProfile(), Responses: responses,
		Description: "After a 200 or a 202 each award reaches OSM exactly once, or the history says why not. " +
			"After no reply, a 408, a 429 or a 5xx, send it again with the same key.",
		// The mode is checked by hand, in any case of letters.
		SkipValidateParams: true,
	}, r.submit)
	responses["202"].Headers = responses["200"].Headers
}

func (in *submitInput) submission(userID int64) (scoresync.Submission, error) {
	sub := scoresync.Submission{
		UserID: userID, SectionID: in.SectionID, Key: cmp.Or(in.Key, in.StandardKey), Background: strings.EqualFold(in.Mode, "background"),
		Updates: httpapi.List(in.Body.Updates, func(u Update) scoresync.Update {
			return scoresync.Update{PatrolID: int64(u.PatrolID), Points: u.Points, Note: u.Note}
		}),
	}
	switch {
	case sub.Key == "":
		return sub, httpapi.Errorf(http.StatusBadRequest, "idempotency_key_required",
			"Send X-Idempotency-Key: a new value for each submission, and the same one when you resend it.")
	case in.StandardKey != "" && in.StandardKey != sub.Key:
		return sub, httpapi.Invalid("X-Idempotency-Key and Idempotency-Key differ: send one of them")
	case !sub.Background && !strings.EqualFold(in.Mode, "interactive"):
		return sub, httpapi.Invalid("X-Sync-Mode must be interactive or background")
	}
	return sub, nil
}

func (r Routes) submit(ctx context.Context, in *submitInput) (*submitOutput, error) {
	sub, err := in.submission(scores.LeaderOf(ctx).UserID)
	if err != nil {
		return nil, err
	}
	receipt, totals, err := r.Scores.Submit(ctx, sub)
	if err != nil {
		return nil, explain(err)
	}
	out := &submitOutput{Status: http.StatusOK, Body: Receipt{
		Success: true, Status: "applied", BatchID: receipt.BatchID, EntriesCreated: len(receipt.Awards),
		Patrols: httpapi.List(totals, scores.ToPatrol), Pending: r.pending(receipt.Unapplied, receipt.Wait),
	}}
	if receipt.Unapplied > 0 {
		out.Status, out.Body.Status = http.StatusAccepted, "accepted"
	}
	if receipt.Replayed {
		out.Replayed = "true"
	}
	return out, nil
}
