package ops

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/internal/oncall"
	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

type outboxRoutes struct{ Config }

func (o outboxRoutes) register(api *API) {
	huma.Get(api.Operator, "/sync/state", o.state, Named("getSyncState", "Count the messages that are not acked"))
	huma.Get(api.Operator, "/sync/outbox", o.list, Named("listMessages", "List messages, oldest first"))
	huma.Get(api.Operator, "/sync/topics", o.topics, Named("listTopics", "List the topics that have messages, with their counts"))
	huma.Get(api.Operator, "/sync/message", o.message, Named("getMessage", "Get one message"), func(op *huma.Operation) {
		op.Responses = httpapi.Errors{404: "`not_found`: the topic has no such message."}.Responses(api.Operator)
	})
	huma.Get(api.Admin, "/sync/dlq", o.listDead, Named("listDeadMessages", "List dead messages, oldest first"))
	o.registerSubscriptions(api)
	o.registerActions(api)
}

// InTopic is the parameter of every route about messages. huma needs it exported to embed it.
type InTopic struct {
	Topic        string `query:"topic" doc:"The default is the topic that this program delivers."`
	Subscription string `query:"subscription" doc:"A subscription's name, or - for the topic's default one. Left out, it is this program's own on its own topic, and the default one on any other."`
}

// Resolve implements huma.Resolver.
func (in InTopic) Resolve(huma.Context) []error {
	if !text.Storable(in.Topic) {
		return []error{&huma.ErrorDetail{Location: "query.topic", Message: "holds a NUL or is not UTF-8"}}
	}
	return nil
}

func (o outboxRoutes) topic(in InTopic) string { return cmp.Or(in.Topic, o.Topic) }

func (o outboxRoutes) subscription(in InTopic) string {
	if in.Subscription == "" && o.topic(in) == o.Topic {
		return o.Subscription
	}
	return oncall.Name(in.Subscription)
}

// reader returns the subscription to look at. It refuses a default one that the topic does
// not have, to which the store would show every message as pending.
func (o outboxRoutes) reader(ctx context.Context, in InTopic) (outbox.Admin, error) {
	all, err := oncall.Subscriptions(ctx, o.Store, o.topic(in))
	if err == nil && o.subscription(in) == "" && all[0].Name != "" {
		err = outbox.ErrNoSubscription
	}
	return o.Store.Subscription(o.subscription(in)), explain(err)
}

type syncState struct {
	Pending          int        `json:"pending_count"`
	Claimed          int        `json:"claimed_count"`
	Held             int        `json:"held_count"`
	Dead             int        `json:"dlq_count"`
	OldestPendingAge float64    `json:"oldest_pending_age_seconds"`
	LastSuccessAt    *time.Time `json:"last_success_at"`
	LastErrorAt      *time.Time `json:"last_error_at"`
	Scheduled        int        `json:"scheduled_count" doc:"Those among the pending that are not yet available."`
}

func toState(s outbox.Stats) syncState {
	return syncState{
		Pending: s.Pending, Claimed: s.Claimed, Held: s.Held, Dead: s.Dead, OldestPendingAge: s.OldestPendingAge.Seconds(),
		LastSuccessAt: httpapi.Time(s.LastSuccessAt), LastErrorAt: httpapi.Time(s.LastErrorAt), Scheduled: s.Scheduled,
	}
}

func (o outboxRoutes) state(ctx context.Context, in *InTopic) (*httpapi.Body[syncState], error) {
	store, err := o.reader(ctx, *in)
	if err != nil {
		return nil, err
	}
	s, err := store.Stats(ctx, o.topic(*in))
	return httpapi.Reply(toState(s)), explain(err)
}

type topicList struct {
	Topics []topicState `json:"topics"`
}

type topicState struct {
	Topic         string              `json:"topic"`
	State         syncState           `json:"state" doc:"That of the default subscription, and all zero if the topic has only named ones."`
	Subscriptions []subscriptionState `json:"subscriptions"`
}

func (o outboxRoutes) topics(ctx context.Context, _ *struct{}) (*httpapi.Body[topicList], error) {
	names, err := outbox.Topics(ctx, o.Store)
	list := topicList{Topics: []topicState{}}
	for _, name := range names {
		s, err := o.topicState(ctx, name)
		if err != nil {
			return nil, err
		}
		list.Topics = append(list.Topics, s)
	}
	return httpapi.Reply(list), explain(err)
}

// entry leaves out the headers, which may hold a destination's credentials.
type entry struct {
	ID             string          `json:"id"`
	Topic          string          `json:"topic"`
	Key            string          `json:"partition_key,omitempty"`
	Type           string          `json:"event_type,omitempty"`
	Tenant         string          `json:"tenant_id,omitempty"`
	Payload        json.RawMessage `json:"payload" doc:"Null unless INTERNAL_ADMIN_ENABLED is true."`
	ContentType    string          `json:"content_type,omitempty" doc:"Only for a binary message, whose payload is then null."`
	Binary         []byte          `json:"payload_base64,omitempty" doc:"The payload of a binary message, if INTERNAL_ADMIN_ENABLED is true."`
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

func (o outboxRoutes) toEntry(e outbox.Entry) entry {
	out := entry{
		ID: e.ID, Topic: e.Topic, Key: e.Key, Type: e.Type, Tenant: e.Tenant, Priority: e.Priority,
		Status: e.Status, Attempts: e.Attempts, LastError: e.LastError, ErrorCode: e.ErrorCode, ClaimedBy: e.ClaimedBy,
		// As text, since package json refuses some years that SQLite takes.
		OccurredAt: e.OccurredAt.UTC().Format(time.RFC3339Nano), EnqueuedAt: e.EnqueuedAt.UTC(), ChangedAt: e.ChangedAt.UTC(),
		DueAt: e.DueAt.UTC(), LeaseExpiresAt: e.LeaseExpiresAt.UTC(),
	}
	if e.Binary() {
		out.ContentType = e.ContentType
	}
	switch {
	case !o.Settings.AdminEnabled:
	case e.Binary():
		out.Binary = e.Payload
	default:
		out.Payload = showable(e.Payload)
	}
	if e.Status == outbox.StatusHeld {
		out.HoldReason = e.Reason
	} else {
		out.DeadReason = e.Reason
	}
	return out
}

// showable makes sure that one payload cannot make a whole page fail to encode.
// Plain SQL can store a payload that is not UTF-8, whose bad bytes are replaced,
// or that is nested deeper than package json goes, which becomes a string.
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
	InTopic
	Type   string    `query:"type" doc:"Only this event type."`
	Key    string    `query:"key" doc:"Only this partition key."`
	Since  time.Time `query:"since" doc:"Only those stored at this time or later."`
	Limit  int       `query:"limit" minimum:"1" maximum:"1000" doc:"The size of the page. The default is 100."`
	Cursor string    `query:"cursor" doc:"The next of the page before."`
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
	store, err := o.reader(ctx, in.InTopic)
	if err != nil {
		return nil, err
	}
	page, err := store.List(ctx, o.topic(in.InTopic), outbox.Query{
		Status: status, Type: in.Type, Key: in.Key, Since: in.Since, Limit: in.Limit, Cursor: in.Cursor, OmitPayload: !o.Settings.AdminEnabled,
	})
	return httpapi.Reply(entryPage{Entries: httpapi.List(page.Entries, o.toEntry), Next: httpapi.OrNull(page.Next)}), explain(err)
}

func (o outboxRoutes) message(ctx context.Context, in *struct {
	InTopic
	ID string `query:"id" required:"true" doc:"The message's id."`
},
) (*httpapi.Body[entry], error) {
	if !text.Storable(in.ID) {
		return nil, httpapi.Invalid("id is not a message's id")
	}
	store, err := o.reader(ctx, in.InTopic)
	if err != nil {
		return nil, err
	}
	found, err := store.Lookup(ctx, o.topic(in.InTopic), in.ID)
	e, ok := found[in.ID]
	if err == nil && !ok {
		return nil, httpapi.NotFound("message in the topic")
	}
	return httpapi.Reply(o.toEntry(e)), explain(err)
}

// explain turns the errors that are the caller's to mend into replies.
func explain(err error) error {
	if errors.Is(err, outbox.ErrInvalidQuery) {
		return httpapi.Invalid("%s", text.Clean(err.Error(), 200))
	}
	if errors.Is(err, outbox.ErrNoSubscription) {
		return httpapi.Invalid("the topic has no such subscription: give one that /api/v1/sync/subscriptions lists")
	}
	return err
}
