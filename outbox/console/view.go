package console

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/internal/oncall"
	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
)

var statuses = []outbox.Status{outbox.StatusPending, outbox.StatusClaimed, outbox.StatusHeld, outbox.StatusDead, outbox.StatusAcked}

// view is what a URL's query selects: a page to show, or the messages to act on.
type view struct {
	Topic, Subscription, ID string
	Status                  outbox.Status
	Key, Type               string
	// Since is the earliest time of storing, as RFC 3339, and since is that time.
	Since string
	since time.Time
	// Group names an error that dead messages share, as groupOf gives it.
	Group  string
	Cursor string
}

func (v *view) fields() map[string]*string {
	return map[string]*string{
		"topic": &v.Topic, "subscription": &v.Subscription, "id": &v.ID, "status": (*string)(&v.Status),
		"since": &v.Since, "key": &v.Key, "type": &v.Type, "group": &v.Group, "cursor": &v.Cursor,
	}
}

func (c *console) parseView(query url.Values) (v view, err error) {
	for name, field := range v.fields() {
		if *field = query.Get(name); len(*field) > outbox.MaxNameSize || !text.Storable(*field) {
			return v, refuse(http.StatusBadRequest, "The %s must be text of at most %d bytes.", name, outbox.MaxNameSize)
		}
	}
	// Spaces come along with what is pasted into the filter. In a link they are part of the name.
	if query.Has("typed") {
		v.Key, v.Type = strings.TrimSpace(v.Key), strings.TrimSpace(v.Type)
	}
	// An age becomes a time, so that it does not move between a confirmation and its action.
	if v.since, err = oncall.ParseSince(v.Since, c.Now()); err != nil {
		return v, refuse(http.StatusBadRequest, "Since %v.", err)
	} else if v.Since = ""; !v.since.IsZero() {
		v.Since = v.since.Format(time.RFC3339Nano)
	}
	v.Subscription = oncall.Name(v.Subscription)
	switch {
	case v.Status != "" && !slices.Contains(statuses, v.Status):
		return v, refuse(http.StatusBadRequest, "There is no status %q.", v.Status)
	case v.Topic != "" && !c.allows(v.Topic):
		return v, refuse(http.StatusNotFound, "This console does not show the topic %q.", v.Topic)
	}
	return v, nil
}

// admin returns the store as v's subscription sees it.
func (c *console) admin(v view) outbox.Admin { return c.store.Subscription(v.Subscription) }

// Filtered says that the view has only some of the messages of its status.
func (v view) Filtered() bool { return v.Key+v.Type+v.Since+v.Group != "" }

// Link returns the view's URL, which is relative to any page of the console.
// Changes are pairs of a parameter's name and its new value.
func (v view) Link(changes ...any) string {
	query := url.Values{}
	for name, field := range v.fields() {
		if *field != "" && name != "cursor" {
			query.Set(name, *field)
		}
	}
	for pair := range slices.Chunk(changes, 2) {
		name, value := fmt.Sprint(pair[0]), fmt.Sprint(pair[1])
		if query.Set(name, value); value == "" {
			query.Del(name)
		}
	}
	return "?" + query.Encode()
}
