// Package oncall has what the console, the operator API, the metrics and the
// relay's commands must agree on.
package oncall

import (
	"context"
	"errors"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// DefaultName is what an operator types for the default subscription, whose name is empty.
const DefaultName = "-"

// Name returns the name of the subscription that an operator has typed.
func Name(typed string) string {
	if typed == DefaultName {
		return ""
	}
	return typed
}

// Subscriptions returns those whose backlogs are worth showing. A topic that has none gets the default
// one with no CreatedAt, since its messages wait for whoever comes first.
func Subscriptions(ctx context.Context, store outbox.Admin, topic string) ([]outbox.Subscription, error) {
	all, err := store.Subscriptions(ctx, topic)
	if err == nil && len(all) == 0 {
		all = []outbox.Subscription{{Topic: topic}}
	}
	return all, err
}

// Idle is how long s has had no worker, to within a minute. It is 0 if s does not exist yet.
func Idle(s outbox.Subscription, now time.Time) time.Duration {
	switch {
	case !s.LastClaimAt.IsZero():
		return max(now.Sub(s.LastClaimAt), 0)
	case !s.CreatedAt.IsZero():
		return max(now.Sub(s.CreatedAt), 0)
	}
	return 0
}

// Abandoned reports whether s has had no worker for an hour, as the shipped alert does.
func Abandoned(s outbox.Subscription, now time.Time) bool { return Idle(s, now) > time.Hour }

// InUse reports whether s has had a worker so lately that to remove it is probably a mistake.
func InUse(s outbox.Subscription, now time.Time) bool {
	return !s.LastClaimAt.IsZero() && Idle(s, now) < 5*time.Minute
}

// ApplyWhile is [outbox.Apply] for a request that must end in time. It stops after a
// chunk unless goOn says otherwise, and reports whether it has left some undone.
func ApplyWhile(ctx context.Context, store outbox.Admin, topic string, action outbox.Action, selection outbox.Selection, goOn func() bool) (changed int, more bool, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stopped := false
	// The others begin afresh, so to stop one before it has changed anything would get it nowhere.
	resumes := action != outbox.ActionCancel && action != outbox.ActionDiscard && selection.Where == nil
	changed, err = store.Apply(ctx, topic, action, selection, func(changed int) {
		if stopped = (resumes || changed > 0) && !goOn(); stopped {
			stop()
		}
	})
	if stopped && errors.Is(err, context.Canceled) {
		return changed, true, nil
	}
	return changed, false, err
}
