package leader

import (
	"context"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

// Sending is the headers that a submission and an undo share.
type Sending struct {
	Mode            string  `header:"X-Sync-Mode" enum:"interactive,background" default:"interactive" doc:"Whether to sync now and wait for the result, or to let more awards share the write."`
	Age             float64 `header:"X-Award-Age" minimum:"0" doc:"How many seconds ago the leader did this. The history shows that time."`
	FirstAttemptAge float64 `header:"X-First-Attempt-Age" minimum:"0" doc:"On a resend: how many seconds ago this was first sent. It keeps a restored database from counting it twice."`
}

func (s Sending) background() bool { return strings.EqualFold(s.Mode, "background") }

// check stands in for huma's validation, which would refuse a mode in capitals.
func (s Sending) check() error {
	switch {
	case !s.background() && !strings.EqualFold(s.Mode, "interactive"):
		return httpapi.Invalid("X-Sync-Mode must be interactive or background")
	case s.Age < 0 || s.FirstAttemptAge < 0 || math.IsNaN(s.Age+s.FirstAttemptAge):
		return httpapi.Invalid("X-Award-Age and X-First-Attempt-Age must be seconds, and not negative")
	}
	return nil
}

// seconds caps an age before converting it, since a large one would overflow.
func seconds(age float64) time.Duration {
	return time.Duration(min(age, scoresync.MaxAge.Seconds()) * float64(time.Second))
}

// Receipt is the state of a stored submission or undo.
type Receipt struct {
	Success        bool            `json:"success" doc:"Always true: the awards are stored."`
	Status         string          `json:"status" enum:"applied,accepted" doc:"Whether every award is in OSM's total yet."`
	BatchID        string          `json:"batchId" doc:"The same for each replay."`
	EntriesCreated int             `json:"entriesCreated" doc:"How many awards the submission holds."`
	AwardIDs       []string        `json:"awardIds,omitempty" doc:"Their ids, in the order sent. For an undo, that of the opposite award, if it has needed one so far."`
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

type receiptOutput struct {
	Status   int
	Replayed string `header:"Idempotent-Replayed" doc:"Sent, as true, if this request had been accepted before."`
	Body     Receipt
}

func (r Routes) reply(receipt scoresync.Receipt, totals []scoresync.Score) *receiptOutput {
	out := &receiptOutput{Status: http.StatusOK, Body: Receipt{
		Success: true, Status: "applied", BatchID: receipt.BatchID, EntriesCreated: len(receipt.Awards),
		AwardIDs: httpapi.List(receipt.Awards, func(a scoresync.Award) string { return a.ID }),
		Patrols:  httpapi.List(totals, scores.ToPatrol), Pending: r.pending(receipt.Unapplied, receipt.Wait),
	}}
	if receipt.Unapplied > 0 {
		out.Status, out.Body.Status = http.StatusAccepted, "accepted"
	}
	if receipt.Replayed {
		out.Replayed = "true"
	}
	return out
}

// registerAccepting adds a POST that is stored without a call to OSM, and answered
// with a Receipt. done and waiting say what its 200 and its 202 mean.
func registerAccepting[In any](api huma.API, op huma.Operation, done, waiting string, errs httpapi.Errors, handler func(context.Context, *In) (*receiptOutput, error)) {
	op.Method, op.Tags, op.Metadata, op.Responses = http.MethodPost, []string{"Scores"}, signin.WithAnyProfile(), errs.Responses(api)
	op.SkipValidateParams = true // The handler validates the headers, with Sending.check.
	op.Responses["200"] = &huma.Response{Description: done}
	op.Responses["202"] = &huma.Response{Description: waiting, Content: httpapi.JSON[Receipt](api.OpenAPI())}
	huma.Register(api, op, handler)
	op.Responses["202"].Headers = op.Responses["200"].Headers
}
