package console

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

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
	{outbox.ActionRetry, "Retry", "Retried", "Their delays end, and they keep the attempts that they have spent.", false},
	{outbox.ActionCancel, "Cancel", "Cancelled", "A cancelled message is deleted, and is never delivered.", true},
	{outbox.ActionRelease, "Release", "Released", "They are delivered again, and held again if the reason still stands.", false},
	{outbox.ActionRedrive, "Redrive", "Redrove", "They are delivered again, with all their attempts.", false},
	{outbox.ActionDiscard, "Discard", "Discarded", "A discarded message is deleted, and is never delivered.", true},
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

// confirmPage asks before an action, or between the slices of a long one.
type confirmPage struct {
	view
	Button button
	// Changed counts the messages that earlier slices changed.
	Changed int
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
	case !known || v.Topic == "":
		return refuse(http.StatusBadRequest, "An action needs a topic, and one of the names retry, cancel, release, redrive, discard and replay.")
	}
	v.Status = b.Action.From()
	if !query.Has("confirmed") && (b.Final || v.ID == "") {
		c.render(w, r, http.StatusOK, "confirm", confirmPage{view: v, Button: b})
		return nil
	}

	changed, next, err := c.apply(r.Context(), v, b.Action)
	if err == nil || changed > 0 {
		c.Logger.InfoContext(r.Context(), "an operator changed messages", "event", string(b.Action), "topic", v.Topic, "count", changed)
	}
	if err != nil {
		return err
	}
	earlier, _ := strconv.Atoi(query.Get("count"))
	if v.Cursor, changed = next, changed+max(earlier, 0); next != "" {
		c.render(w, r, http.StatusOK, "confirm", confirmPage{view: v, Button: b, Changed: changed})
		return nil
	}
	// Not http.Redirect, which resolves the link against a path that StripPrefix may have cut.
	w.Header().Set("Location", v.Link("id", "", "group", "", "done", b.Action, "count", changed))
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

// apply acts on the view's messages for one slice of time. Next is the cursor to
// go on from, or empty if it has finished.
func (c *console) apply(ctx context.Context, v view, action outbox.Action) (changed int, next string, err error) {
	ctx, cancel := context.WithTimeout(ctx, actionSlice+readTimeout)
	defer cancel()
	if v.ID != "" {
		changed, err = outbox.Apply(ctx, c.store, v.Topic, action, outbox.Selection{IDs: []string{v.ID}}, nil)
		return changed, "", err
	}
	end := c.Now().Add(actionSlice)
	err = c.eachPage(ctx, v, func(page outbox.Page) (more bool, err error) {
		var ids []string
		for _, e := range page.Entries {
			if v.Group == "" || groupOf(e) == v.Group {
				ids = append(ids, e.ID)
			}
		}
		n := 0
		if len(ids) > 0 {
			n, err = outbox.Apply(ctx, c.store, v.Topic, action, outbox.Selection{IDs: ids}, nil)
		}
		changed, next = changed+n, page.Next
		return c.Now().Before(end), err
	})
	return changed, next, err
}

// notice reports the action that has just redirected here. It repeats no text of the query.
func notice(query url.Values) string {
	b, known := buttonOf(query.Get("done"))
	count, err := strconv.Atoi(query.Get("count"))
	switch {
	case !known || err != nil:
		return ""
	case count == 0:
		return "Nothing changed: no message was in a state for that."
	case count == 1:
		return b.Done + " 1 message."
	}
	return fmt.Sprintf("%s %s messages.", b.Done, number(count))
}
