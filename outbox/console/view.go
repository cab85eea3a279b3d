package console

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
)

var statuses = []outbox.Status{outbox.StatusPending, outbox.StatusClaimed, outbox.StatusHeld, outbox.StatusDead, outbox.StatusAcked}

// view is what a URL's query selects: a page to show, or the messages to act on.
type view struct {
	Topic, ID string
	Status    outbox.Status
	Key, Type string
	// Group names an error that dead messages share, as groupOf gives it.
	Group  string
	Cursor string
}

func (v *view) fields() map[string]*string {
	return map[string]*string{
		"topic": &v.Topic, "id": &v.ID, "status": (*string)(&v.Status), "key": &v.Key, "type": &v.Type, "group": &v.Group, "cursor": &v.Cursor,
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
	switch {
	case v.Status != "" && !slices.Contains(statuses, v.Status):
		return v, refuse(http.StatusBadRequest, "There is no status %q.", v.Status)
	case v.Topic != "" && !c.allows(v.Topic):
		return v, refuse(http.StatusNotFound, "This console does not show the topic %q.", v.Topic)
	}
	return v, nil
}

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
