package sdk

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/kv/kvjson"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// ErrOtherGroup means that none of a user's sections is in an allowed group.
var ErrOtherGroup = errors.New("the user has no section in a group that is allowed here")

const (
	groupsKey  = "allowed-groups"
	awardsPage = 1000
)

// Groups says which groups in OSM may use a server, and which users may not. See [Config.Groups].
type Groups struct {
	open   bool
	listed []int64
	values kv.Store
	log    *slog.Logger
}

// adopted is the stored format: whom a server with no list of groups belongs to, and who has been removed.
type adopted struct {
	Groups []int64 `json:"groups"`
	// Sections were in use when the server was closed, in groups that it could not
	// tell. The group of each is adopted as soon as a profile names it.
	Sections []int64 `json:"sections"`
	// A removed group stays in Groups, so that a server with none left does not go to a stranger.
	RemovedGroups map[int64]string `json:"removedGroups,omitempty"`
	RemovedUsers  map[int64]string `json:"removedUsers,omitempty"`
	// Listed is the last [Config.Groups] of a server that has adopted none.
	Listed []int64 `json:"listed,omitempty"`
}

func (a adopted) empty() bool { return len(a.Groups)+len(a.Sections) == 0 }

func (a adopted) allows(s osmclient.Section) bool {
	return !a.removed(s.GroupID) && (slices.Contains(a.Groups, s.GroupID) || slices.Contains(a.Sections, s.ID))
}

func (a adopted) removed(groupID int64) bool {
	_, removed := a.RemovedGroups[groupID]
	return removed
}

// with adds the groups of sections, or the section itself where its group is not known.
func (a adopted) with(sections []osmclient.Section) adopted {
	next := a
	next.Groups, next.Sections = distinct(slices.Concat(a.Groups, groupsOf(sections))), slices.Clone(a.Sections)
	for _, s := range sections {
		if s.GroupID == 0 {
			next.Sections = append(next.Sections, s.ID)
		}
	}
	next.Sections = distinct(next.Sections)
	return next
}

// after adds what a profile that was just read from OSM brings: all its groups if
// it is the first, and otherwise those of the sections that are already allowed.
func (a adopted) after(sections []osmclient.Section) adopted {
	if !a.empty() {
		sections = keep(sections, a.allows)
	}
	return a.with(sections)
}

// openGroups adopts the groups that are already in a database which has adopted none,
// so that closing it locks nobody out and leaves no stranger to be the first.
// A group that the last list kept out stays out, unless that list fitted nobody.
func openGroups(ctx context.Context, cfg Config, values kv.Store) (*Groups, error) {
	g := &Groups{open: cfg.AnyGroup, listed: slices.Clone(cfg.Groups), values: values, log: cfg.Logger.With("component", "groups")}
	stored, err := g.load(ctx)
	if err != nil || !stored.empty() {
		return g, err
	}
	if g.configured() {
		if !slices.Equal(stored.Listed, g.listed) {
			err = g.edit(ctx, func(a *adopted) { a.Listed = g.listed })
		}
		return g, err
	}
	inUse, err := sectionsInUse(ctx, cfg.Logins.Store, cfg.Scores.Ledger)
	if served := keep(inUse, servedUnder(stored.Listed)); len(groupsOf(served)) > 0 {
		inUse = served
	}
	if err == nil && len(inUse) > 0 {
		_, err = g.adopt(ctx, func(a adopted) adopted { return a.with(inUse) })
	}
	return g, err
}

// sectionsInUse reads the ledger too, since an idle login is deleted over a holiday.
func sectionsInUse(ctx context.Context, logins credentials.Store, ledger scoresync.Ledger) (sections []osmclient.Section, err error) {
	seen := map[int64]bool{}
	for login, err := range credentials.All(ctx, logins) {
		if err != nil {
			return nil, err
		}
		for _, s := range login.Sections {
			sections, seen[s.ID] = append(sections, s), true
		}
	}
	for next := (scoresync.Filter{Limit: awardsPage}); ; {
		page, err := ledger.Awards(ctx, next)
		if err != nil || len(page) == 0 {
			return sections, err
		}
		for _, a := range page {
			if next.BeforeSeq = a.Seq; a.SectionID > 0 && !seen[a.SectionID] {
				sections, seen[a.SectionID] = append(sections, osmclient.Section{ID: a.SectionID}), true
			}
		}
	}
}

// Allowed returns those of a user's stored sections whose groups are allowed now.
// The error is [ErrOtherGroup] if that keeps the user out, and [ErrRemoved] if they have been removed.
func (g *Groups) Allowed(ctx context.Context, userID int64, stored []osmclient.Section) (allowed []osmclient.Section, err error) {
	current, err := g.load(ctx)
	switch _, removed := current.RemovedUsers[userID]; {
	case err != nil:
		return nil, err
	case removed:
		return nil, ErrRemoved
	case g.open:
		return stored, nil
	case len(g.listed) > 0:
		allowed = keep(stored, servedUnder(g.listed))
	default:
		allowed = keep(stored, current.allows)
	}
	if len(allowed) == 0 {
		return nil, ErrOtherGroup
	}
	return allowed, nil
}

// servedUnder returns the rule of a list of groups. A section that was stored with no group serves until its profile is next read.
func servedUnder(listed []int64) func(osmclient.Section) bool {
	return func(s osmclient.Section) bool { return s.GroupID == 0 || slices.Contains(listed, s.GroupID) }
}

// sectionRule is the rule of patrolcache.Config.Allows.
type sectionRule = func(ctx context.Context, userID int64, section osmclient.Section) (bool, error)

// and returns a rule that allows what both the groups and own do. Own may be nil.
func (g *Groups) and(own sectionRule) sectionRule {
	return func(ctx context.Context, userID int64, section osmclient.Section) (bool, error) {
		switch _, err := g.Allowed(ctx, userID, []osmclient.Section{section}); {
		case errors.Is(err, ErrOtherGroup), errors.Is(err, ErrRemoved):
			return false, nil
		case err != nil || own == nil:
			return err == nil, err
		}
		return own(ctx, userID, section)
	}
}

func (g *Groups) configured() bool { return g.open || len(g.listed) > 0 }

// admit is Allowed for a profile that OSM has just given, which may bring groups to adopt.
func (g *Groups) admit(ctx context.Context, sections []osmclient.Section) ([]osmclient.Section, error) {
	if len(g.listed) > 0 {
		return keep(sections, func(s osmclient.Section) bool { return slices.Contains(g.listed, s.GroupID) }), nil
	}
	current, err := g.load(ctx)
	if next := current.after(sections); err == nil && (len(next.Groups) > len(current.Groups) || len(next.Sections) > len(current.Sections)) {
		current, err = g.adopt(ctx, func(a adopted) adopted { return a.after(sections) })
	}
	return keep(sections, current.allows), err
}

func (g *Groups) load(ctx context.Context) (adopted, error) {
	return kvjson.Get[adopted](ctx, g.values, groupsKey)
}

// adopt is a compare-and-swap, so of two first sign-ins that race, one sees the other's groups.
func (g *Groups) adopt(ctx context.Context, change func(adopted) adopted) (adopted, error) {
	stored, err := kvjson.Update(ctx, g.values, groupsKey, func(a adopted) (adopted, time.Duration) { return change(a), 0 })
	if err == nil {
		g.log.InfoContext(ctx, "only the leaders of these groups may sign in", "event", "groups_adopted", "group_ids", stored.Groups)
	}
	return stored, err
}

func groupsOf(sections []osmclient.Section) (ids []int64) {
	for _, s := range sections {
		if s.GroupID != 0 {
			ids = append(ids, s.GroupID)
		}
	}
	return distinct(ids)
}

func distinct(ids []int64) []int64 { return slices.Compact(slices.Sorted(slices.Values(ids))) }

func keep(sections []osmclient.Section, wanted func(osmclient.Section) bool) []osmclient.Section {
	return slices.DeleteFunc(slices.Clone(sections), func(s osmclient.Section) bool { return !wanted(s) })
}
