package ops

import (
	"context"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/internal/oncall"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

func (o outboxRoutes) registerSubscriptions(api *API) {
	huma.Get(api.Operator, "/sync/subscriptions", o.subscriptions, Named("listSubscriptions", "List a topic's subscriptions, with their counts"))
	huma.Post(api.Admin, "/sync/unsubscribe", o.unsubscribe, Named("unsubscribe", "Remove a subscription, with all that it had yet to deliver"))
}

type subscriptionState struct {
	Name        string     `json:"name" doc:"Empty for the default subscription."`
	Since       *time.Time `json:"since"`
	Types       []string   `json:"event_types" doc:"The only types that it takes. Empty if it takes all."`
	Ordered     bool       `json:"ordered"`
	CreatedAt   time.Time  `json:"created_at"`
	LastClaimAt *time.Time `json:"last_claim_at" doc:"When a worker last looked for messages, to within a minute."`
	Abandoned   bool       `json:"abandoned" doc:"It has had no worker for an hour, and keeps its messages from being deleted."`
	State       syncState  `json:"state"`
}

func (o outboxRoutes) topicState(ctx context.Context, topic string) (topicState, error) {
	t := topicState{Topic: topic, Subscriptions: []subscriptionState{}}
	all, err := oncall.Subscriptions(ctx, o.Store, topic)
	for _, s := range all {
		stats, err := o.Store.Subscription(s.Name).Stats(ctx, topic)
		if err != nil {
			return t, err
		}
		if s.Name == "" {
			t.State = toState(stats)
		}
		if !s.CreatedAt.IsZero() {
			t.Subscriptions = append(t.Subscriptions, subscriptionState{
				Name: s.Name, Since: httpapi.Time(s.Since), Types: append([]string{}, s.Types...), Ordered: s.Ordered, CreatedAt: s.CreatedAt.UTC(),
				LastClaimAt: httpapi.Time(s.LastClaimAt), Abandoned: oncall.Abandoned(s, time.Now()), State: toState(stats),
			})
		}
	}
	return t, err
}

func (o outboxRoutes) subscriptions(ctx context.Context, in *struct {
	Topic string `query:"topic" doc:"The default is the topic that this program delivers."`
},
) (*httpapi.Body[topicState], error) {
	state, err := o.topicState(ctx, o.topic(InTopic{Topic: in.Topic}))
	return httpapi.Reply(state), explain(err)
}

type unsubscribed struct {
	Dropped syncState `json:"dropped" doc:"What it had yet to deliver."`
}

func (o outboxRoutes) unsubscribe(ctx context.Context, in *struct {
	Topic string `query:"topic" doc:"The default is the topic that this program delivers."`
	Name  string `query:"subscription" required:"true" doc:"Its name, or - for the topic's default one."`
	Force bool   `query:"force" doc:"Remove it even if it has had a worker in the last five minutes."`
},
) (*httpapi.Body[unsubscribed], error) {
	topic, name := o.topic(InTopic{Topic: in.Topic}), oncall.Name(in.Name)
	var stats outbox.Stats
	all, err := o.Store.Subscriptions(ctx, topic)
	for _, s := range all {
		if s.Name != name {
			continue
		}
		if !in.Force && oncall.InUse(s, time.Now()) {
			return nil, httpapi.Invalid("the subscription has had a worker in the last five minutes: stop its workers and wait, or give force=true")
		}
		stats, err = o.Store.Subscription(name).Stats(ctx, topic)
	}
	if err == nil {
		err = o.Store.Unsubscribe(ctx, topic, name)
	}
	if err == nil {
		o.Logger.InfoContext(ctx, "an operator removed a subscription", "component", "ops", "event", "unsubscribe", "topic", topic, "subscription", name)
	}
	return httpapi.Reply(unsubscribed{toState(stats)}), explain(err)
}
