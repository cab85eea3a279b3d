package ops

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

type outboxRoutes struct{ Config }

func (o outboxRoutes) register(api *API) {
	huma.Get(api.Operator, "/sync/state", o.state, Named("getSyncState", "Count the messages that are not acked"))
	huma.Get(api.Operator, "/sync/outbox", o.list, Named("listMessages", "List messages, oldest first"))
	huma.Register(api.Operator, huma.Operation{
		OperationID: "triggerSync", Method: http.MethodPost, Path: "/sync/trigger", DefaultStatus: http.StatusAccepted,
		Summary: "Make this replica's worker look for due messages now",
	}, o.trigger)
	huma.Get(api.Admin, "/sync/dlq", o.listDead, Named("listDeadMessages", "List dead messages, oldest first"))
	huma.Post(api.Admin, "/sync/redrive", o.redrive, Named("redriveMessages", "Deliver dead messages again, by ids or all of them"))
	huma.Post(api.Admin, "/sync/discard", o.discard, Named("discardMessages", "Delete dead messages"))
	huma.Post(api.Admin, "/sync/unclaim-stuck", o.unclaimStuck, Named("unclaimStuck", "Free the leases that expired a while ago"))
}

type syncState struct {
	Pending          int        `json:"pending_count"`
	Claimed          int        `json:"claimed_count"`
	Held             int        `json:"held_count"`
	Dead             int        `json:"dlq_count"`
	OldestPendingAge float64    `json:"oldest_pending_age_seconds"`
	LastSuccessAt    *time.Time `json:"last_success_at"`
	LastErrorAt      *time.Time `json:"last_error_at"`
}

func (o outboxRoutes) state(ctx context.Context, _ *struct{}) (*httpapi.Body[syncState], error) {
	s, err := o.Store.Stats(ctx, o.Topic)
	return httpapi.Reply(syncState{
		Pending: s.Pending, Claimed: s.Claimed, Held: s.Held, Dead: s.Dead, OldestPendingAge: s.OldestPendingAge.Seconds(),
		LastSuccessAt: httpapi.Time(s.LastSuccessAt), LastErrorAt: httpapi.Time(s.LastErrorAt),
	}), err
}

// entry leaves out the headers, which may hold a destination's credentials.
type entry struct {
	ID             string          `json:"id"`
	Topic          string          `json:"topic"`
	Key            string          `json:"partition_key,omitempty"`
	Type           string          `json:"event_type,omitempty"`
	Tenant         string          `json:"tenant_id,omitempty"`
	Payload        json.RawMessage `json:"payload"`
	Priority       int             `json:"priority"`
	Status         outbox.Status   `json:"status"`
	Attempts       int             `json:"attempt_count"`
	LastError      string          `json:"last_error,omitempty"`
	ErrorCode      string          `json:"last_error_code,omitempty"`
	DeadReason     string          `json:"dlq_reason,omitempty"`
	HoldReason     string          `json:"hold_reason,omitempty"`
	ClaimedBy      string          `json:"claimed_by,omitempty"`
	OccurredAt     string          `json:"occurred_at"`
	EnqueuedAt     time.Time       `json:"enqueued_at"`
	ChangedAt      time.Time       `json:"changed_at"`
	DueAt          time.Time       `json:"due_at,omitzero"`
	LeaseExpiresAt time.Time       `json:"lease_expires_at,omitzero"`
}

func toEntry(e outbox.Entry) entry {
	out := entry{
		ID: e.ID, Topic: e.Topic, Key: e.Key, Type: e.Type, Tenant: e.Tenant, Payload: showable(e.Payload), Priority: e.Priority,
		Status: e.Status, Attempts: e.Attempts, LastError: e.LastError, ErrorCode: e.ErrorCode, ClaimedBy: e.ClaimedBy,
		// As text, since package json refuses some years that SQLite takes.
		OccurredAt: e.OccurredAt.UTC().Format(time.RFC3339Nano), EnqueuedAt: e.EnqueuedAt.UTC(), ChangedAt: e.ChangedAt.UTC(),
		DueAt: e.DueAt.UTC(), LeaseExpiresAt: e.LeaseExpiresAt.UTC(),
	}
	if e.Status == outbox.StatusHeld {
		out.HoldReason = e.Reason
	} else {
		out.DeadReason = e.Reason
	}
	return out
}

// showable keeps a payload from spoiling its page. Plain SQL can store one that
// is not UTF-8, or is nested deeper than package json goes: that one becomes a string.
func showable(payload []byte) json.RawMessage {
	if payload = bytes.ToValidUTF8(payload, []byte("\ufffd")); !json.Valid(payload) {
		payload, _ = json.Marshal(string(payload)) //nolint:errchkjson // A string always encodes.
	}
	return payload
}

type entryPage struct {
	Entries []entry `json:"entries"`
	Next    *string `json:"next"`
}

// Listing is the query of a list of messages. huma needs it exported to embed it.
type Listing struct {
	Type   string `query:"type" doc:"Only this event type."`
	Key    string `query:"key" doc:"Only this partition key."`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" doc:"The size of the page. The default is 100."`
	Cursor string `query:"cursor" doc:"The next of the page before."`
}

func (o outboxRoutes) list(ctx context.Context, in *struct {
	Status outbox.Status `query:"status" enum:"pending,claimed,acked,held,dlq" doc:"Only this status."`
	Listing
},
) (*httpapi.Body[entryPage], error) {
	return o.page(ctx, in.Status, in.Listing)
}

func (o outboxRoutes) listDead(ctx context.Context, in *Listing) (*httpapi.Body[entryPage], error) {
	return o.page(ctx, outbox.StatusDead, *in)
}

func (o outboxRoutes) page(ctx context.Context, status outbox.Status, in Listing) (*httpapi.Body[entryPage], error) {
	page, err := o.Store.List(ctx, o.Topic, outbox.Query{Status: status, Type: in.Type, Key: in.Key, Limit: in.Limit, Cursor: in.Cursor})
	if errors.Is(err, outbox.ErrInvalidQuery) {
		return nil, httpapi.Invalid("%s", text.Clean(err.Error(), 200))
	}
	return httpapi.Reply(entryPage{Entries: httpapi.List(page.Entries, toEntry), Next: httpapi.OrNull(page.Next)}), err
}

type triggered struct {
	Status string `json:"status"`
}

func (o outboxRoutes) trigger(context.Context, *struct{}) (*httpapi.Body[triggered], error) {
	o.Wake()
	return httpapi.Reply(triggered{Status: "triggered"}), nil
}

type counted struct {
	Count int `json:"count"`
}

type redriveRequest struct {
	IDs []string `json:"ids,omitempty"`
	All bool     `json:"allDlq,omitempty"`
}

func (o outboxRoutes) redrive(ctx context.Context, in *httpapi.Body[redriveRequest]) (*httpapi.Body[counted], error) {
	if in.Body.All == (len(in.Body.IDs) > 0) {
		return nil, httpapi.Invalid("Give either ids or allDlq.")
	}
	return o.change(ctx, "redrive", in.Body.IDs, func() (int, error) {
		if in.Body.All {
			return o.Store.RedriveAll(ctx, o.Topic)
		}
		return o.Store.Redrive(ctx, o.Topic, in.Body.IDs...)
	})
}

type discardRequest struct {
	IDs []string `json:"ids" minItems:"1"`
}

func (o outboxRoutes) discard(ctx context.Context, in *httpapi.Body[discardRequest]) (*httpapi.Body[counted], error) {
	return o.change(ctx, "discard", in.Body.IDs, func() (int, error) { return o.Store.Discard(ctx, o.Topic, in.Body.IDs...) })
}

type unclaimRequest struct {
	OlderThanSeconds int `json:"olderThanSeconds" minimum:"0" maximum:"31536000"`
}

func (o outboxRoutes) unclaimStuck(ctx context.Context, in *httpapi.Body[unclaimRequest]) (*httpapi.Body[counted], error) {
	return o.change(ctx, "unclaim_stuck", nil, func() (int, error) {
		return o.Store.UnclaimStuck(ctx, o.Topic, time.Duration(in.Body.OlderThanSeconds)*time.Second)
	})
}

// change runs an operator's action, and leaves a record of it in the log.
func (o outboxRoutes) change(ctx context.Context, event string, ids []string, action func() (int, error)) (*httpapi.Body[counted], error) {
	if i := slices.IndexFunc(ids, func(id string) bool { return id == "" || !text.Storable(id) }); i >= 0 {
		return nil, httpapi.Invalid("ids[%d] is not a message's id", i)
	}
	count, err := action()
	if err != nil {
		return nil, err
	}
	o.Logger.InfoContext(ctx, "an operator changed messages", "component", "ops", "event", event, "topic", o.Topic, "count", count)
	o.Wake()
	return httpapi.Reply(counted{Count: count}), nil
}
