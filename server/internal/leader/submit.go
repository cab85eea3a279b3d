package leader

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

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

// UnmarshalJSON reads what is not a whole number as 0 and returns no error.
// Validation refuses the 0 later, and unlike this method can say which update it was in.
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

// Keyed is the idempotency key of a request that must have one.
type Keyed struct {
	Key         string `header:"X-Idempotency-Key" doc:"1 to 255 characters, new for each submission and the same for each resend. Required, under this name or the next."`
	StandardKey string `header:"Idempotency-Key" doc:"Another name for X-Idempotency-Key."`
}

func (k Keyed) key() (string, error) {
	key := cmp.Or(k.Key, k.StandardKey)
	switch {
	case key == "":
		return "", httpapi.Errorf(http.StatusBadRequest, "idempotency_key_required",
			"Send X-Idempotency-Key: a new value for each submission, and the same one when you resend it.")
	case k.StandardKey != "" && k.StandardKey != key:
		return "", httpapi.Invalid("X-Idempotency-Key and Idempotency-Key differ: send one of them")
	}
	return key, nil
}

type submitInput struct {
	InSection
	Keyed
	Sending
	Burst string `header:"X-Burst" doc:"Up to 255 characters that name a quick series of taps. Boards show its awards at once, and OSM gets them in one write when the series pauses. The reply does not wait for that."`
	Body  Submission
}

func (r Routes) registerSubmit(api huma.API) {
	registerAccepting(api, huma.Operation{
		OperationID: "submitAwards", Path: "/sections/{sectionId}/scores", Summary: "Award points",
		Description: "After a 200 or a 202 each award reaches OSM exactly once, or the history says why not. " +
			"After no reply, a 408, a 429 or a 5xx, send it again with the same key.",
	}, "Every award is in OSM's total.", "The awards are stored, and not all are in OSM yet.", httpapi.Errors{
		400: docInvalid + " `idempotency_key_required`: the key is missing.",
		403: docForbidden,
		413: docTooLarge,
		422: "`idempotency_key_reused`: the key was used for something else.",
	}, r.submit)
}

func (in *submitInput) submission(userID int64) (scoresync.Submission, error) {
	key, err := in.key()
	sub := scoresync.Submission{
		UserID: userID, SectionID: in.SectionID, Key: key, Background: in.background(), Burst: in.Burst,
		Age: seconds(in.Age), FirstAttemptAge: seconds(in.FirstAttemptAge),
		Updates: httpapi.List(in.Body.Updates, func(u Update) scoresync.Update {
			return scoresync.Update{PatrolID: int64(u.PatrolID), Points: u.Points, Note: u.Note}
		}),
	}
	return sub, cmp.Or(err, in.check())
}

// submit serves POST /api/admin/sections/{sectionId}/scores.
func (r Routes) submit(ctx context.Context, in *submitInput) (*receiptOutput, error) {
	leader := scores.LeaderOf(ctx)
	sub, err := in.submission(leader.UserID)
	if err == nil && leader.Pass != nil {
		sub, err = asHelper(sub, leader.Pass)
	}
	if err != nil {
		return nil, err
	}
	receipt, totals, err := r.Scores.Submit(ctx, sub)
	if err != nil {
		return nil, in.explain(ctx, err)
	}
	return r.reply(receipt, totals), nil
}

// asHelper makes a submission the helper's own, or refuses it if an award is over the pass's limit.
func asHelper(sub scoresync.Submission, pass *scores.Pass) (scoresync.Submission, error) {
	for i, u := range sub.Updates {
		if u.Points > pass.MaxPoints || u.Points < -pass.MaxPoints {
			return sub, httpapi.Errorf(http.StatusForbidden, "forbidden", "Your pass allows up to %d points at a time.", pass.MaxPoints).
				About(fmt.Sprintf("updates[%d].points", i))
		}
	}
	sub.Helper = pass.Helper()
	return sub, nil
}
