package patrolcache

import (
	"context"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
)

const termsTTL = 24 * time.Hour

// terms is a section's terms from the newest profile that any of its readers
// has. Whether a term is running is worked out from them at each use, so "not in
// a term" is cached as well, and a known term starts on time.
type terms struct {
	List   []osmclient.Term `json:"list"`
	ReadAt time.Time        `json:"readAt"`
	// DroppedAt is when a failed read last suggested that they are out of date.
	// If it is after ReadAt, they are read again.
	DroppedAt time.Time `json:"droppedAt,omitzero"`
	// ExcusedUntil keeps old terms in use while the profile cannot be read, since
	// the patrols may still be readable.
	ExcusedUntil time.Time `json:"excusedUntil,omitzero"`
}

// Zone returns the time zone of OSM's term dates.
func (c *Cache) Zone() *time.Location { return c.cfg.Zone }

// TermsOf returns the section's terms, in any order, with no call to OSM. Its errors are those of Authorize.
func (c *Cache) TermsOf(ctx context.Context, userID, sectionID int64) ([]osmclient.Term, error) {
	account, err := c.Authorize(ctx, userID, sectionID)
	if err != nil {
		return nil, err
	}
	return c.load(ctx, sectionID).Terms.merge(account, sectionID).List, nil
}

func (t terms) section() osmclient.Section { return osmclient.Section{Terms: t.List} }

// merge takes the account's terms if they are newer, which costs no call to OSM.
func (t terms) merge(account credentials.Account, sectionID int64) terms {
	if section, ok := account.Section(sectionID); ok && account.ReadAt.After(t.ReadAt) {
		t.List, t.ReadAt = section.Terms, account.ReadAt
	}
	return t
}

// valid holds for a day after the terms were read, and not past the end of the
// term that was then running, since the next may have been added at the last minute.
func (t terms) valid(now time.Time, zone *time.Location) bool {
	until := t.ReadAt.Add(termsTTL)
	if _, ends, ok := t.section().CurrentTerm(t.ReadAt, zone); ok {
		until = earliest(until, ends)
	}
	return now.Before(t.ExcusedUntil) || now.Before(until) && !t.DroppedAt.After(t.ReadAt)
}

// termID picks the term to read with: the running one, or else the latest that has started.
func (c *Cache) termID(t terms, inTermOnly bool) (int64, error) {
	term, ok := t.section().LatestTerm(c.cfg.Now(), c.cfg.Zone)
	if ok && inTermOnly {
		_, _, ok = t.section().CurrentTerm(c.cfg.Now(), c.cfg.Zone)
	}
	if !ok {
		return 0, ErrNotInTerm
	}
	return term.ID, nil
}

// currentTerms returns t if it is still valid and not forced, and otherwise reads the user's profile again.
func (c *Cache) currentTerms(ctx context.Context, t terms, req Request) (terms, error) {
	if !req.Refresh && t.valid(c.cfg.Now(), c.cfg.Zone) {
		return t, nil
	}
	account, err := c.cfg.Credentials.ReadProfile(ctx, req.UserID)
	if err != nil {
		return t, err
	}
	section, ok := account.Section(req.SectionID)
	if !ok {
		return t, ErrNoAccess
	}
	return terms{List: section.Terms, ReadAt: account.ReadAt}, nil
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
