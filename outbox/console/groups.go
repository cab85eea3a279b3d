package console

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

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
	Name, Error string
	Count       int
	Latest      time.Time
}

type groups struct {
	// Largest has the most messages first, and More counts the groups left out of it.
	Largest []*group
	More    int
	// Read counts the messages that were grouped, if that is not all of them.
	Read int
}

func errorOf(e outbox.Entry) string {
	text := cmp.Or(e.LastError, e.Reason, "no error")
	if e.ErrorCode != "" {
		text = e.ErrorCode + ": " + text
	}
	return text
}

// groupOf returns what a message's error has in common with others of its kind, and a
// name for that which fits in a URL.
func groupOf(e outbox.Entry) (name, shared string) {
	e.LastError = particular.ReplaceAllString(e.LastError, "#")
	shared = errorOf(e)
	hash := sha256.Sum256([]byte(shared))
	return hex.EncodeToString(hash[:16]), shared
}

// selects reports whether a message that the store has listed for v has its status and is in its group.
func (v view) selects(e outbox.Entry) bool {
	if v.Group == "" {
		return e.Status == v.Status
	}
	name, _ := groupOf(e)
	return e.Status == v.Status && name == v.Group
}

// listGroup returns a page of the messages of v's group. If the group is rare, the page
// may be short and still not be the last.
func (c *console) listGroup(ctx context.Context, v view) (list outbox.Page, err error) {
	query := v.query()
	for read := 0; read < mostGrouped; read += query.Limit {
		page, err := c.admin(v).List(ctx, v.Topic, query)
		if err != nil {
			return list, err
		}
		for i, e := range page.Entries {
			if !v.selects(e) {
				continue
			}
			if list.Entries = append(list.Entries, e); len(list.Entries) == rowsPerPage {
				query.Limit = i + 1 // Only the store can make the cursor that follows this message.
				page, err = c.admin(v).List(ctx, v.Topic, query)
				list.Next = page.Next
				return list, err
			}
		}
		if list.Next, query.Cursor = page.Next, page.Next; page.Next == "" {
			break
		}
	}
	return list, nil
}

func (c *console) groupDead(ctx context.Context, v view) (result groups, err error) {
	byError, read := map[string]*group{}, 0
	err = c.eachPage(ctx, v, func(page outbox.Page) (bool, error) {
		for _, e := range page.Entries {
			name, shared := groupOf(e)
			g := byError[name]
			if g == nil {
				g = &group{Name: name, Error: shared}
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
	if v.ID != "" {
		found, err := c.admin(v).Lookup(ctx, v.Topic, v.ID)
		if err == nil {
			_, err = visit(outbox.Page{Entries: slices.Collect(maps.Values(found))})
		}
		return err
	}
	for query := v.query(); ; {
		page, err := c.admin(v).List(ctx, v.Topic, query)
		if err != nil {
			return err
		}
		if more, err := visit(page); err != nil || !more || page.Next == "" {
			return err
		}
		query.Cursor = page.Next
	}
}
