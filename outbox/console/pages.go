package console

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

const rowsPerPage = 50

// summary is a subscription's line in the list of topics.
type summary struct {
	subscription
	outbox.Stats
	// Failed is the message whose error is shown, or nil.
	Failed *outbox.Entry
}

// Stale says that a later error than that of Failed has been recorded.
func (s summary) Stale() bool { return s.LastErrorAt.Sub(s.Failed.ChangedAt) > 2*time.Second }

func (c *console) topics(ctx context.Context) (summaries []summary, err error) {
	topics := c.Topics
	if len(topics) == 0 {
		if topics, err = outbox.Topics(ctx, c.store); err != nil {
			return nil, err
		}
	}
	for _, topic := range topics {
		all, err := c.subscriptions(ctx, topic)
		if err != nil {
			return nil, err
		}
		for _, one := range all {
			s := summary{subscription: one}
			if s.Stats, err = c.admin(s.view).Stats(ctx, topic); err != nil {
				return nil, err
			}
			if s.Failed, err = c.lastFailed(ctx, s.view, s.Stats); err != nil {
				return nil, err
			}
			summaries = append(summaries, s)
		}
	}
	return summaries, nil
}

// lastFailed looks for the message with the latest error. A store keeps only the
// time of that, so it reads the first page of each status that can have one.
func (c *console) lastFailed(ctx context.Context, v view, stats outbox.Stats) (last *outbox.Entry, err error) {
	for status, count := range map[outbox.Status]int{outbox.StatusPending: stats.Pending, outbox.StatusHeld: stats.Held, outbox.StatusDead: stats.Dead} {
		if count == 0 || stats.LastErrorAt.IsZero() {
			continue
		}
		page, err := c.admin(v).List(ctx, v.Topic, outbox.Query{Status: status, Limit: outbox.MaxPageSize, OmitPayload: true})
		if err != nil {
			return nil, err
		}
		for _, e := range page.Entries {
			if e.LastError != "" && (last == nil || !e.ChangedAt.Before(last.ChangedAt)) {
				last = &e
			}
		}
	}
	return last, nil
}

type topicPage struct {
	view
	// Current is the view's subscription, and Subscriptions are all those of the topic.
	Current       subscription
	Subscriptions []subscription
	Stats         outbox.Stats
	Tabs          []tab
	Groups        groups
	List          outbox.Page
	Buttons       []button
}

type tab struct {
	Status outbox.Status
	// Count is -1 for acked messages, which stores do not count.
	Count int
}

func (c *console) topic(ctx context.Context, v view, all []subscription) (p topicPage, err error) {
	for i := range all {
		stats, err := c.admin(all[i].view).Stats(ctx, v.Topic)
		if err != nil {
			return p, err
		}
		if all[i].DeadCount = stats.Dead; all[i].Subscription == v.Subscription {
			p.Current, p.Stats = all[i], stats
		}
	}
	p.Subscriptions = all
	for i, count := range []int{p.Stats.Pending, p.Stats.Claimed, p.Stats.Held, p.Stats.Dead, -1} {
		p.Tabs = append(p.Tabs, tab{statuses[i], count})
	}
	if v.Status == "" && p.Stats.Dead > 0 {
		v.Status = outbox.StatusDead
	} else if v.Status == "" {
		v.Status = outbox.StatusPending
	}
	if v.Group != "" {
		p.List, err = c.listGroup(ctx, v)
	} else {
		query := v.query()
		query.Limit = rowsPerPage
		p.List, err = c.admin(v).List(ctx, v.Topic, query)
	}
	if err == nil && v.Status == outbox.StatusDead && v.Cursor == "" && v.Group == "" {
		p.Groups, err = c.groupDead(ctx, v)
	}
	p.view, p.Buttons = v, buttonsFor(v.Status)
	return p, err
}

func (v view) query() outbox.Query {
	return outbox.Query{Status: v.Status, Key: v.Key, Type: v.Type, Since: v.since, Cursor: v.Cursor, Limit: outbox.MaxPageSize, OmitPayload: true}
}

type messagePage struct {
	view
	Entry   outbox.Entry
	Headers []header
	// Payload is empty if HidePayload is set.
	Payload     string
	HidePayload bool
	Buttons     []button
}

type header struct {
	Name, Value string
	Hidden      bool
}

func (c *console) message(ctx context.Context, v view) (messagePage, error) {
	e, err := c.lookup(ctx, v)
	p := messagePage{view: view{Topic: v.Topic, Subscription: v.Subscription, ID: e.ID}, Entry: e, HidePayload: c.HidePayloads, Buttons: buttonsFor(e.Status)}
	if !c.HidePayloads {
		p.Payload = payloadText(e.Message)
	}
	for _, name := range slices.Sorted(maps.Keys(e.Headers)) {
		if c.ShowHeaders || name == "traceparent" {
			p.Headers = append(p.Headers, header{Name: name, Value: e.Headers[name]})
		} else {
			p.Headers = append(p.Headers, header{Name: name, Hidden: true})
		}
	}
	return p, err
}

// lookup also tries the id without the spaces that come along when it is pasted.
func (c *console) lookup(ctx context.Context, v view) (outbox.Entry, error) {
	ids := slices.Compact([]string{v.ID, strings.TrimSpace(v.ID)})
	found, err := c.admin(v).Lookup(ctx, v.Topic, ids...)
	for _, id := range ids {
		if e, ok := found[id]; ok || err != nil {
			return e, err
		}
	}
	return outbox.Entry{}, refuse(http.StatusNotFound, "The topic %q has no message %q for this subscription. It may have been deleted.", v.Topic, v.ID)
}

func (c *console) download(ctx context.Context, w http.ResponseWriter, v view) error {
	if c.HidePayloads {
		return refuse(http.StatusForbidden, "This console does not show payloads.")
	}
	e, err := c.lookup(ctx, v)
	if err != nil {
		return err
	}
	// Never the message's own content type, under which a browser might run it.
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", `attachment; filename="payload"`)
	_, _ = w.Write(e.Payload) // It fails only if the browser has gone.
	return nil
}
