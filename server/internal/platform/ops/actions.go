package ops

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/internal/oncall"
	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

// One request begins chunks of an action for actionSlice, and gives up on the last at
// actionTimeout, which leaves time to reply before the listener's timeout of a minute.
const (
	actionSlice   = 45 * time.Second
	actionTimeout = 55 * time.Second
)

func (o outboxRoutes) registerActions(api *API) {
	huma.Register(api.Operator, huma.Operation{
		OperationID: "triggerSync", Method: http.MethodPost, Path: "/sync/trigger", DefaultStatus: http.StatusAccepted,
		Summary: "Make this replica's worker look for due messages now",
	}, o.trigger)
	huma.Post(api.Admin, "/sync/redrive", o.redrive, Named("redriveMessages", "Deliver dead messages again"))
	huma.Post(api.Admin, "/sync/unclaim-stuck", o.unclaimStuck, Named("unclaimStuck", "Free the leases that expired a while ago"))
	for action, summary := range map[outbox.Action]string{
		outbox.ActionCancel:  "Delete pending messages",
		outbox.ActionDiscard: "Delete dead messages",
		outbox.ActionRetry:   "End the delay of pending messages",
		outbox.ActionReplay:  "Deliver acked messages again",
		outbox.ActionRelease: "Make held messages due",
	} {
		huma.Post(api.Admin, "/sync/"+string(action), func(ctx context.Context, in *change[Selection]) (*httpapi.Body[counted], error) {
			return o.apply(ctx, in.InTopic, action, in.Body)
		}, Named(string(action)+"Messages", summary))
	}
}

type triggered struct {
	Status string `json:"status"`
}

func (o outboxRoutes) trigger(context.Context, *struct{}) (*httpapi.Body[triggered], error) {
	o.Wake()
	return httpapi.Reply(triggered{Status: "triggered"}), nil
}

// change is the request of an action.
type change[T any] struct {
	InTopic
	Body T
}

type counted struct {
	Count int    `json:"count"`
	Next  string `json:"next,omitempty" doc:"The action stopped after 45 s. To go on, send it again with this as its cursor."`
}

// Selection is an [outbox.Selection], and the cursor of a long action. huma needs it exported to embed it.
type Selection struct {
	IDs    []string  `json:"ids,omitempty" doc:"The messages themselves. It goes with no other field."`
	Key    string    `json:"key,omitempty" doc:"Only this partition key."`
	Type   string    `json:"type,omitempty" doc:"Only this event type."`
	Reason string    `json:"reason,omitempty" doc:"Only those held or dead for this reason."`
	Since  time.Time `json:"since,omitzero" required:"false" doc:"Only those stored at this time or later."`
	All    bool      `json:"all,omitempty" doc:"Every message, unless another field narrows it."`
	Cursor string    `json:"cursor,omitempty" doc:"The next of the reply before, to go on with a long action."`
}

type redriveRequest struct {
	Selection
	AllDead bool `json:"allDlq,omitempty" doc:"The same as all."`
}

func (o outboxRoutes) redrive(ctx context.Context, in *change[redriveRequest]) (*httpapi.Body[counted], error) {
	in.Body.All = in.Body.All || in.Body.AllDead
	return o.apply(ctx, in.InTopic, outbox.ActionRedrive, in.Body.Selection)
}

func (o outboxRoutes) apply(ctx context.Context, in InTopic, action outbox.Action, s Selection) (*httpapi.Body[counted], error) {
	if i := slices.IndexFunc(s.IDs, func(id string) bool { return id == "" || !text.Storable(id) }); i >= 0 {
		return nil, httpapi.Invalid("ids[%d] is not a message's id", i)
	}
	selection := outbox.Selection{IDs: s.IDs, Key: s.Key, Type: s.Type, Reason: s.Reason, Since: s.Since, All: s.All}
	// The store remembers how far an action has come, for an hour or until the next long one. The cursor is when
	// the action began, so that even after that it leaves alone what it has done and what has come since.
	began := time.Now()
	if s.Cursor != "" {
		var err error
		if selection.Until, err = time.Parse(time.RFC3339Nano, s.Cursor); err != nil {
			return nil, httpapi.Invalid("cursor did not come from an earlier reply")
		}
		began = selection.Until
	}
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	end := time.Now().Add(actionSlice)
	count, more, err := oncall.ApplyWhile(ctx, o.Store.Subscription(o.subscription(in)), o.topic(in), action, selection, func() bool { return time.Now().Before(end) })
	result := counted{Count: count}
	if more {
		result.Next = began.UTC().Format(time.RFC3339Nano)
	}
	return o.changed(ctx, in, string(action), result, err)
}

type unclaimRequest struct {
	OlderThanSeconds int `json:"olderThanSeconds" minimum:"0" maximum:"31536000"`
}

func (o outboxRoutes) unclaimStuck(ctx context.Context, in *change[unclaimRequest]) (*httpapi.Body[counted], error) {
	count, err := o.Store.Subscription(o.subscription(in.InTopic)).UnclaimStuck(ctx, o.topic(in.InTopic), time.Duration(in.Body.OlderThanSeconds)*time.Second)
	return o.changed(ctx, in.InTopic, "unclaim_stuck", counted{Count: count}, err)
}

// changed answers an action, and logs it even if it failed part of the way.
func (o outboxRoutes) changed(ctx context.Context, in InTopic, event string, result counted, err error) (*httpapi.Body[counted], error) {
	if err == nil || result.Count > 0 {
		o.Logger.InfoContext(ctx, "an operator changed messages", "component", "ops", "event", event,
			"topic", o.topic(in), "subscription", o.subscription(in), "count", result.Count)
		o.Wake()
	}
	return httpapi.Reply(result), explain(err)
}
