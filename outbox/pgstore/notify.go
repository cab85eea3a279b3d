package pgstore

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

const (
	channel = "outbox_messages"
	// A topic is notified at most once in an interval. That lasts a millisecond for
	// each transaction in the one before, within these bounds, so it grows only
	// above 1,000 transactions a second.
	shortestInterval = 5 * time.Millisecond
	longestInterval  = 25 * time.Millisecond
	// slowestCheck bounds the time between two checks on a long transaction.
	slowestCheck  = 100 * time.Millisecond
	notifyTimeout = 5 * time.Second
)

// notifier keeps NOTIFY off a busy producer's path. A transaction that notifies
// holds a lock on the whole cluster while it commits, so such commits cannot
// share a flush. So only the first of a burst notifies. One goroutine follows the
// others, and notifies for them once they have ended. It stops when none is
// open, or when the pool fails or is closed.
type notifier struct {
	db *database

	mu sync.Mutex
	// throttled has the time until which each topic's producers do not notify.
	throttled map[string]time.Time
	// owed has the transactions that have not notified, and fresh counts those added since the last check.
	owed      map[debt]bool
	fresh     int
	following bool
}

// A debt is a notification that is owed once a transaction has ended.
type debt struct{ xid, topic string }

// admit splits topics into those that an insert should notify itself, and those that it should pass to follow.
func (n *notifier) admit(topics []string) (notify, throttled []string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	for _, topic := range topics {
		if now.Before(n.throttled[topic]) {
			throttled = append(throttled, topic)
		} else {
			notify = append(notify, topic)
			n.throttle(topic, now.Add(shortestInterval))
		}
	}
	return notify, throttled
}

func (n *notifier) throttle(topic string, until time.Time) {
	// Forgetting a topic costs one notification, and keeps passing names from piling up.
	if n.throttled == nil || len(n.throttled) >= 10_000 {
		n.throttled = map[string]time.Time{}
	}
	n.throttled[topic] = until
}

// follow notifies the topics once the transaction xid has ended.
func (n *notifier) follow(topics []string, xid string) {
	if len(topics) == 0 || xid == "" {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.following {
		n.following, n.owed = true, map[debt]bool{}
		go n.run(time.Until(n.throttled[topics[0]]))
	}
	for _, topic := range topics {
		if d := (debt{xid, topic}); !n.owed[d] {
			n.owed[d] = true
			n.fresh++
		}
	}
}

func (n *notifier) run(wait time.Duration) {
	var due time.Time
	// The gap between checks grows while only the same transactions stay open.
	gap, checks := outbox.Exponential{Initial: shortestInterval, Cap: slowestCheck}, 0
	for {
		time.Sleep(wait)
		debts, interval, fresh := n.collect()
		if debts == nil {
			return
		}
		if wait = interval; fresh {
			checks = 0
		} else if time.Now().Before(due) {
			continue
		}
		checked := time.Now()
		checks++
		due = checked.Add(gap.Delay(checks))
		paid, err := n.notifyEnded(debts)
		if err != nil {
			paid = debts // The workers' poll finds the messages.
		}
		n.mu.Lock()
		for _, d := range paid {
			delete(n.owed, d)
		}
		n.mu.Unlock()
		wait -= time.Since(checked)
	}
}

// collect returns what is owed, and starts the next interval. If nothing is owed, the follower must stop.
func (n *notifier) collect() (debts []debt, interval time.Duration, fresh bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	debts = slices.Collect(maps.Keys(n.owed))
	interval = min(max(shortestInterval, time.Duration(n.fresh)*time.Millisecond), longestInterval)
	if fresh = n.fresh > 0; fresh { // The burst may go on.
		until := time.Now().Add(interval)
		for _, d := range debts {
			n.throttle(d.topic, until)
		}
	}
	n.fresh, n.following = 0, debts != nil
	return debts, interval, fresh
}

// notifyEnded notifies for the transactions that have ended, and returns their debts.
func (n *notifier) notifyEnded(debts []debt) (paid []debt, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), notifyTimeout)
	defer cancel()
	var xids, topics array
	for _, d := range debts {
		xids.add(d.xid)
		topics.add(d.topic)
	}
	// Postgres sends one notification for all that are alike in a transaction.
	err = n.db.query(ctx, `SELECT place, pg_notify('`+channel+`', topic)::text
		FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS owed (xid, topic, place)
		WHERE pg_visible_in_snapshot(xid::xid8, pg_current_snapshot())`,
		[]any{xids.literal(), topics.literal()}, func(r row) error {
			var place int
			if err := r.Scan(&place, new(any)); err != nil {
				return err
			}
			paid = append(paid, debts[place-1])
			return nil
		})
	return paid, err
}
