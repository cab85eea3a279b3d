package ops

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

// actionSlice is how long one request works on an action, which leaves time to
// reply before the listener's timeout of a minute.
const actionSlice = 45 * time.Second

func (o outboxRoutes) registerActions(api *API) {
	huma.Register(api.Operator, huma.Operation{
		OperationID: "triggerSync", Method: http.MethodPost, Path: "/sync/trigger", DefaultStatus: http.StatusAccepted,
		Summary: "Make this replica's worker look for due messages now",
	}, o.trigger)
	huma.Post(api.Admin, "/sync/redrive", o.redrive, Named("redriveMessages", "Deliver dead messages again"))
	huma.Post(api.Admin, "/sync/discard", o.discard, Named("discardMessages", "Delete dead messages"))
	huma.Post(api.Admin, "/sync/unclaim-stuck", o.unclaimStuck, Named("unclaimStuck", "Free the leases that expired a while ago"))
	for action, summary := range map[outbox.Action]string{
		outbox.ActionCancel:  "Delete pending messages",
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
	Count int  `json:"count"`
	More  bool `json:"more,omitempty" doc:"The action stopped after 45 s. Send it again to go on."`
}

// Selection is an [outbox.Selection]. huma needs it exported to embed it.
type Selection struct {
	IDs    []string `json:"ids,omitempty" doc:"The messages themselves. It goes with no other field."`
	Key    string   `json:"key,omitempty" doc:"Only this partition key."`
	Type   string   `json:"type,omitempty" doc:"Only this event type."`
	Reason string   `json:"reason,omitempty" doc:"Only those held or dead for this reason."`
	All    bool     `json:"all,omitempty" doc:"Every message, unless another field narrows it."`
}

type redriveRequest struct {
	Selection
	AllDead bool `json:"allDlq,omitempty" doc:"The same as all."`
}

func (o outboxRoutes) redrive(ctx context.Context, in *change[redriveRequest]) (*httpapi.Body[counted], error) {
	in.Body.All = in.Body.All || in.Body.AllDead
	return o.apply(ctx, in.InTopic, outbox.ActionRedrive, in.Body.Selection)
}

// discardRequest has a type of its own because generated clients know it by this name.
type discardRequest Selection

func (o outboxRoutes) discard(ctx context.Context, in *change[discardRequest]) (*httpapi.Body[counted], error) {
	return o.apply(ctx, in.InTopic, outbox.ActionDiscard, Selection(in.Body))
}

func (o outboxRoutes) apply(ctx context.Context, in InTopic, action outbox.Action, s Selection) (*httpapi.Body[counted], error) {
	if i := slices.IndexFunc(s.IDs, func(id string) bool { return id == "" || !text.Storable(id) }); i >= 0 {
		return nil, httpapi.Invalid("ids[%d] is not a message's id", i)
	}
	slice, cancel := context.WithTimeout(ctx, actionSlice)
	defer cancel()
	count, err := outbox.Apply(slice, o.Store, o.topic(in), action, outbox.Selection(s), nil)
	if count > 0 && errors.Is(slice.Err(), context.DeadlineExceeded) {
		return o.changed(ctx, in, string(action), counted{Count: count, More: err != nil}, nil)
	}
	return o.changed(ctx, in, string(action), counted{Count: count}, err)
}

type unclaimRequest struct {
	OlderThanSeconds int `json:"olderThanSeconds" minimum:"0" maximum:"31536000"`
}

func (o outboxRoutes) unclaimStuck(ctx context.Context, in *change[unclaimRequest]) (*httpapi.Body[counted], error) {
	count, err := o.Store.UnclaimStuck(ctx, o.topic(in.InTopic), time.Duration(in.Body.OlderThanSeconds)*time.Second)
	return o.changed(ctx, in.InTopic, "unclaim_stuck", counted{Count: count}, err)
}

// changed answers an action, and logs it even if it failed part of the way.
func (o outboxRoutes) changed(ctx context.Context, in InTopic, event string, result counted, err error) (*httpapi.Body[counted], error) {
	if err == nil || result.Count > 0 {
		o.Logger.InfoContext(ctx, "an operator changed messages", "component", "ops", "event", event, "topic", o.topic(in), "count", result.Count)
		o.Wake()
	}
	return httpapi.Reply(result), explain(err)
}
