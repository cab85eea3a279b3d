package console

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/patrolsync/patrolsync/internal/oncall"
	"github.com/patrolsync/patrolsync/outbox"
)

// actionSlice is how long one request works on an action. It is shorter than the
// timeouts of proxies, and a longer action shows its progress and goes on at a click.
const actionSlice = 10 * time.Second

// button is an action as the operator sees it.
type button struct {
	Action      outbox.Action
	Label, Done string
	// Effect explains the action on the page that asks for confirmation.
	Effect string
	// Final says that the action cannot be undone, so that even one message needs confirming.
	Final bool
}

var buttons = []button{
	{outbox.ActionRetry, "Retry", "Retried", "They are due now, and keep the attempts that they have spent. One that is scheduled for later goes early only if you chose it, its key or its type.", false},
	{outbox.ActionCancel, "Cancel", "Cancelled", "A cancelled message is never delivered to this subscription, and is deleted if no other has it.", true},
	{outbox.ActionRelease, "Release", "Released", "They are delivered again, and held again if the reason still stands.", false},
	{outbox.ActionRedrive, "Redrive", "Redrove", "They are delivered again, with all their attempts.", false},
	{outbox.ActionDiscard, "Discard", "Discarded", "A discarded message is never delivered to this subscription, and is deleted if no other has it.", true},
	{outbox.ActionReplay, "Replay", "Replayed", "A replayed message is delivered a second time, with the same id.", true},
}

func buttonsFor(status outbox.Status) []button {
	return slices.DeleteFunc(slices.Clone(buttons), func(b button) bool { return b.Action.From() != status })
}

func buttonOf(action string) (button, bool) {
	if i := slices.IndexFunc(buttons, func(b button) bool { return string(b.Action) == action }); i >= 0 {
		return buttons[i], true
	}
	return button{}, false
}

// act takes everything from the URL's query, which keeps ids and keys exact: a
// browser would change the line ends in a form's fields.
func (c *console) act(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	v, err := c.parseView(query)
	b, known := buttonOf(query.Get("action"))
	switch {
	case new(http.CrossOriginProtection).Check(r) != nil:
		return refuse(http.StatusForbidden, "Actions are taken only from the console's own pages.")
	case !c.AllowActions:
		return refuse(http.StatusForbidden, "This console is read-only.")
	case err != nil:
		return err
	case query.Get("action") == unsubscribe && v.Topic != "":
		return c.unsubscribe(w, r, v)
	case !known || v.Topic == "":
		return refuse(http.StatusBadRequest, "An action needs a topic, and one of the names retry, cancel, release, redrive, discard and replay.")
	}
	v.Status = b.Action.From()
	if !query.Has("confirmed") && (b.Final || v.ID == "") {
		return c.confirm(w, r, v, b)
	}
	var until time.Time
	if query.Has("until") {
		if until, err = time.Parse(time.RFC3339Nano, query.Get("until")); err != nil {
			return refuse(http.StatusBadRequest, "The until must be a time.")
		}
	}
	if err := r.Context().Err(); err != nil {
		return err
	}
	act := func() result {
		// A second click cancels the first request, whose action must not stop half way.
		ctx := context.WithoutCancel(r.Context())
		done := c.apply(ctx, v, b.Action, until)
		if done.err == nil || done.changed > 0 {
			c.Logger.InfoContext(ctx, "an operator changed messages", "event", string(b.Action), "topic", v.Topic, "subscription", v.Subscription, "count", done.changed)
		}
		return done
	}
	var done result
	if query.Has("once") { // Each page puts a new random value in its forms.
		done = c.recent.once(r.Context(), r.URL.RawQuery, act)
	} else {
		done = act()
	}
	if done.err != nil {
		return done.err
	}
	earlier, _ := strconv.Atoi(query.Get("count"))
	changed := done.changed + max(earlier, 0)
	if done.more {
		c.render(w, r, http.StatusOK, "confirm", confirmPage{view: v, Button: b, Until: query.Get("until"), Begun: true, Changed: changed})
		return nil
	}
	// Not http.Redirect, which resolves the link against a path that StripPrefix may have cut.
	w.Header().Set("Location", v.Link("id", "", "group", "", "done", b.Action, "count", changed))
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

// apply acts for one slice of time on those of the view's messages that had arrived by until.
func (c *console) apply(ctx context.Context, v view, action outbox.Action, until time.Time) (done result) {
	ctx, cancel := context.WithTimeout(ctx, actionSlice+readTimeout)
	defer cancel()
	selection := outbox.Selection{All: true, Key: v.Key, Type: v.Type, Since: v.since, Until: until}
	if v.ID != "" {
		selection = outbox.Selection{IDs: []string{v.ID}, Until: until}
	}
	if v.Group != "" {
		selection.Where = v.selects
	}
	end := c.Now().Add(actionSlice)
	done.changed, done.more, done.err = oncall.ApplyWhile(ctx, c.admin(v), v.Topic, action, selection, func() bool { return c.Now().Before(end) })
	return done
}

// notice reports the action that has just redirected here. It repeats no text of the query.
func notice(query url.Values) string {
	b, known := buttonOf(query.Get("done"))
	count, err := strconv.Atoi(query.Get("count"))
	switch {
	case query.Get("done") == unsubscribe:
		return "The subscription has been removed."
	case !known || err != nil:
		return ""
	case count == 0:
		return "Nothing changed: no message was in a state for that, or the action had already been taken."
	case count == 1:
		return b.Done + " 1 message."
	}
	return fmt.Sprintf("%s %s messages.", b.Done, number(count))
}
