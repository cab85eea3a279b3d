package console

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
)

// mostGrouped bounds the dead messages that are read for one page, and mostGroups
// the groups that it shows.
const (
	mostGrouped = 10_000
	mostGroups  = 20
)

// particular matches what tells one occurrence of an error from the next: a UUID,
// or a number too long to be a status code, such as a port or an order's number.
var particular = regexp.MustCompile(`[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|\d{4,}`)

// group is the dead messages that have one error.
type group struct {
	Error  string
	Count  int
	Latest time.Time
	// Sample is the id of one of the messages.
	Sample string
}

type groups struct {
	// Largest has the most messages first, and More counts the groups left out of it.
	Largest []*group
	More    int
	// Read counts the messages that were grouped, if that is not all of them.
	Read int
}

// groupOf returns what a message's error has in common with others of its kind.
// That names the group, also in a URL.
func groupOf(e outbox.Entry) string {
	shared := particular.ReplaceAllString(cmp.Or(e.LastError, e.Reason, "no error"), "#")
	if e.ErrorCode != "" {
		shared = e.ErrorCode + ": " + shared
	}
	return text.Clean(shared, outbox.MaxNameSize)
}

func (c *console) groupDead(ctx context.Context, v view) (result groups, err error) {
	byError, read := map[string]*group{}, 0
	err = c.eachPage(ctx, v, func(page outbox.Page) (bool, error) {
		for _, e := range page.Entries {
			name := groupOf(e)
			g := byError[name]
			if g == nil {
				g = &group{Error: name, Sample: e.ID}
				byError[name], result.Largest = g, append(result.Largest, g)
			}
			if g.Count++; e.ChangedAt.After(g.Latest) {
				g.Latest = e.ChangedAt
			}
		}
		if read += len(page.Entries); read >= mostGrouped && page.Next != "" {
			result.Read = read
		}
		return result.Read == 0, nil
	})
	slices.SortFunc(result.Largest, func(a, b *group) int { return cmp.Or(b.Count-a.Count, strings.Compare(a.Error, b.Error)) })
	if result.More = max(len(result.Largest)-mostGroups, 0); result.More > 0 {
		result.Largest = result.Largest[:mostGroups]
	}
	return result, err
}

// eachPage lists the messages of a view for as long as visit asks for more.
func (c *console) eachPage(ctx context.Context, v view, visit func(outbox.Page) (more bool, err error)) error {
	for query := v.query(); ; {
		page, err := c.store.List(ctx, v.Topic, query)
		if err != nil {
			return err
		}
		if more, err := visit(page); err != nil || !more || page.Next == "" {
			return err
		}
		query.Cursor = page.Next
	}
}
