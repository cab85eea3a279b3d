package console

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// mostCounted bounds the messages that are read for a confirmation, and mostErrors
// the distinct errors that it shows.
const (
	mostCounted = 100_000
	mostErrors  = 10
)

// confirmPage asks before an action, or between the slices of a long one.
type confirmPage struct {
	view
	Button button
	// Count is how many messages the action covers. If More is set, there may be others.
	Count int
	More  bool
	// Errors has the commonest errors of dead messages, and Others counts the messages with the rest.
	Errors []errorCount
	Others int
	// Until is the latest arrival among the messages, as RFC 3339. The action leaves later ones alone.
	Until string
	// Begun says that there have been slices, and Changed counts the messages that they changed.
	Begun   bool
	Changed int
}

type errorCount struct {
	Error string
	Count int
}

// confirm shows what an action would do to the view's messages.
func (c *console) confirm(w http.ResponseWriter, r *http.Request, v view, b button) error {
	ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
	defer cancel()
	var (
		p       = confirmPage{view: v, Button: b}
		byError = map[string]int{}
		until   time.Time
		read    int
	)
	err := c.eachPage(ctx, v, func(page outbox.Page) (bool, error) {
		for _, e := range page.Entries {
			if !v.selects(e) {
				continue
			}
			if p.Count++; e.ArrivedAt().After(until) {
				until = e.ArrivedAt()
			}
			if e.Status == outbox.StatusDead && (len(byError) < mostGrouped || byError[errorOf(e)] > 0) {
				byError[errorOf(e)]++
			}
		}
		read += len(page.Entries)
		p.More = read >= mostCounted && page.Next != ""
		return !p.More, nil
	})
	if err != nil {
		return err
	}
	if now := c.Now(); p.More && now.After(until) {
		until = now
	}
	if p.Count == 0 && !p.More {
		until = time.Unix(0, 0) // The zero time would be no bound.
	}
	p.Until, p.Others = until.UTC().Format(time.RFC3339Nano), p.Count
	commonest := slices.SortedFunc(maps.Keys(byError), func(a, b string) int { return cmp.Or(byError[b]-byError[a], strings.Compare(a, b)) })
	for _, text := range commonest[:min(len(commonest), mostErrors)] {
		p.Errors, p.Others = append(p.Errors, errorCount{text, byError[text]}), p.Others-byError[text]
	}
	c.render(w, r, http.StatusOK, "confirm", p)
	return nil
}
