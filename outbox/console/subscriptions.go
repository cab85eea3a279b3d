package console

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/patrolsync/patrolsync/internal/oncall"
	"github.com/patrolsync/patrolsync/outbox"
)

// unsubscribe is the action that removes a subscription.
const unsubscribe = "unsubscribe"

// subscription is one of a topic's, with the view that shows it.
type subscription struct {
	view
	Settings outbox.Subscription
	// Label is its name, and is empty for a default subscription that is the topic's only one.
	Label                string
	Abandoned, Removable bool
	// DeadCount is set only on a topic's page.
	DeadCount int
}

// subscriptions returns at least one.
func (c *console) subscriptions(ctx context.Context, topic string) (all []subscription, err error) {
	found, err := oncall.Subscriptions(ctx, c.store, topic)
	for _, s := range found {
		label, now := s.Name, c.Now()
		if label == "" && len(found) > 1 {
			label = "(default)"
		}
		all = append(all, subscription{
			view: view{Topic: topic, Subscription: s.Name}, Settings: s, Label: label,
			Abandoned: oncall.Abandoned(s, now), Removable: !s.CreatedAt.IsZero() && !oncall.InUse(s, now),
		})
	}
	return all, err
}

func find(all []subscription, v view) (subscription, error) {
	if i := slices.IndexFunc(all, func(s subscription) bool { return s.Subscription == v.Subscription }); i >= 0 {
		return all[i], nil
	}
	return subscription{}, refuse(http.StatusNotFound, "The topic %q has no subscription %q. It may have been removed.", v.Topic, v.Subscription)
}

// unsubscribe asks, and then removes a subscription that has no worker.
func (c *console) unsubscribe(w http.ResponseWriter, r *http.Request, v view) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), readTimeout)
	defer cancel()
	all, err := c.subscriptions(ctx, v.Topic)
	if err != nil {
		return err
	}
	s, missing := find(all, v)
	switch confirmed := r.URL.Query().Has("confirmed"); {
	case confirmed && (missing != nil || s.Settings.CreatedAt.IsZero()): // It is a second click.
	case missing != nil:
		return missing
	case !s.Removable:
		return refuse(http.StatusConflict, "Only a subscription that has had no worker for five minutes can be removed here.")
	case !confirmed:
		stats, err := c.admin(v).Stats(ctx, v.Topic)
		if err == nil {
			c.render(w, r, http.StatusOK, unsubscribe, summary{subscription: s, Stats: stats})
		}
		return err
	default:
		if err := c.store.Unsubscribe(ctx, v.Topic, v.Subscription); err != nil && !errors.Is(err, outbox.ErrNoSubscription) {
			return err
		}
		c.Logger.InfoContext(ctx, "an operator removed a subscription", "event", unsubscribe, "topic", v.Topic, "subscription", v.Subscription)
	}
	w.Header().Set("Location", view{}.Link("done", unsubscribe))
	w.WriteHeader(http.StatusSeeOther)
	return nil
}
