package ops

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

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

// Selection is an [outbox.Selection], and where to begin in it. huma needs it exported to embed it.
type Selection struct {
	IDs    []string `json:"ids,omitempty" doc:"The messages themselves. It goes with no other field."`
	Key    string   `json:"key,omitempty" doc:"Only this partition key."`
	Type   string   `json:"type,omitempty" doc:"Only this event type."`
	Reason string   `json:"reason,omitempty" doc:"Only those held or dead for this reason."`
	All    bool     `json:"all,omitempty" doc:"Every message, unless another field narrows it."`
	Cursor string   `json:"cursor,omitempty" doc:"The next of the reply before, to go on with a long action."`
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
	if len(s.IDs) > 0 && s.Cursor != "" {
		return nil, httpapi.Invalid("cursor does not go with ids")
	}
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	store := &slicedStore{Admin: o.Store, cursor: s.Cursor, end: time.Now().Add(actionSlice)}
	count, err := outbox.Apply(ctx, store, o.topic(in), action, outbox.Selection{IDs: s.IDs, Key: s.Key, Type: s.Type, Reason: s.Reason, All: s.All}, nil)
	return o.changed(ctx, in, string(action), counted{Count: count, Next: store.cursor}, err)
}

// slicedStore is a store whose one listing begins at a cursor and ends when the time is up.
// An action that began again from the oldest message would meet those that it had already
// replayed or redriven, once they were acked or dead again, and might never reach the rest.
type slicedStore struct {
	outbox.Admin
	// cursor is where the listing goes on. It is empty at its start and at its end.
	cursor string
	end    time.Time
}

func (s *slicedStore) List(ctx context.Context, topic string, query outbox.Query) (outbox.Page, error) {
	query.Cursor = s.cursor
	page, err := s.Admin.List(ctx, topic, query)
	if s.cursor = page.Next; !time.Now().Before(s.end) {
		page.Next = ""
	}
	return page, err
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
