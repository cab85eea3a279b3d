package osmtest

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
)

// Right is what a user may do with a section.
type Right int

const (
	// Hidden leaves the section out of the profile, and refuses its patrols.
	Hidden Right = iota
	// Listed has the section in the profile, yet refuses its patrols.
	Listed
	// ReadOnly refuses writes alone.
	ReadOnly
	// Full allows everything.
	Full
)

type user struct {
	id     int64
	name   string
	rights map[int64]Right
	// Raising one of these ends the tokens that were issued under a lower number.
	revocations, expiries int
	remaining             int
	reset                 time.Time
}

type section struct {
	osmclient.Section
	patrols map[int64]*osmclient.Patrol
}

// AddSection adds or replaces a section, with its terms and patrols.
func (f *Fake) AddSection(s osmclient.Section, patrols ...osmclient.Patrol) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s.Terms = slices.Clone(s.Terms)
	added := &section{Section: s, patrols: map[int64]*osmclient.Patrol{}}
	for _, patrol := range patrols {
		added.patrols[patrol.ID] = &patrol
	}
	f.sections[s.ID] = added
}

// AddUser adds or renames a leader, and gives them the [Full] right to sections.
func (f *Fake) AddUser(id int64, name string, sectionIDs ...int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.users[id] == nil {
		f.users[id] = &user{id: id, rights: map[int64]Right{}}
	}
	f.users[id].name = name
	for _, sectionID := range sectionIDs {
		f.users[id].rights[f.section(sectionID).ID] = Full
	}
}

// SetRight changes what a user may do with a section.
func (f *Fake) SetRight(userID, sectionID int64, right Right) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.user(userID).rights[f.section(sectionID).ID] = right
}

// SetTerms replaces a section's terms.
func (f *Fake) SetTerms(sectionID int64, terms ...osmclient.Term) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.section(sectionID).Terms = slices.Clone(terms)
}

// SetPatrol adds or replaces a patrol. One with PointsUnreadable is served with
// null points until its total is next set.
func (f *Fake) SetPatrol(sectionID int64, patrol osmclient.Patrol) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.section(sectionID).patrols[patrol.ID] = &patrol
}

// RemovePatrol deletes a patrol.
func (f *Fake) RemovePatrol(sectionID, patrolID int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.section(sectionID).patrols, f.patrol(sectionID, patrolID).ID)
}

// Total returns a patrol's points.
func (f *Fake) Total(sectionID, patrolID int64) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.patrol(sectionID, patrolID).Points
}

// SetTotal overwrites a patrol's points, as a leader can on OSM's own site.
func (f *Fake) SetTotal(sectionID, patrolID, total int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	patrol := f.patrol(sectionID, patrolID)
	patrol.Points, patrol.PointsUnreadable = total, false
}

// Patrols returns a section's patrols in order of id.
func (f *Fake) Patrols(sectionID int64) []osmclient.Patrol {
	f.mu.Lock()
	defer f.mu.Unlock()
	return inOrder(f.section(sectionID).patrols, func(p *osmclient.Patrol) osmclient.Patrol { return *p })
}

// Sections returns every section in order of id.
func (f *Fake) Sections() []osmclient.Section {
	f.mu.Lock()
	defer f.mu.Unlock()
	return inOrder(f.sections, (*section).public)
}

// Profile returns what a client would read for the user, without a call.
func (f *Fake) Profile(userID int64) osmclient.Profile {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.profile(f.user(userID))
}

// Users returns every leader's profile in order of id.
func (f *Fake) Users() []osmclient.Profile {
	f.mu.Lock()
	defer f.mu.Unlock()
	return inOrder(f.users, f.profile)
}

// SetRemaining sets how many requests a user has left in the present window.
func (f *Fake) SetRemaining(userID int64, remaining int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	u := f.user(userID)
	f.openWindow(u)
	u.remaining = remaining
}

// openWindow starts a window if the user has none.
func (f *Fake) openWindow(u *user) {
	if now := f.cfg.Now(); !now.Before(u.reset) {
		u.remaining, u.reset = f.cfg.Limit, now.Add(f.cfg.Window)
	}
}

func (f *Fake) profile(u *user) osmclient.Profile {
	profile := osmclient.Profile{UserID: u.id, Name: u.name}
	for _, id := range slices.Sorted(maps.Keys(u.rights)) {
		if u.rights[id] != Hidden {
			profile.Sections = append(profile.Sections, f.sections[id].public())
		}
	}
	return profile
}

func (s *section) public() osmclient.Section {
	public := s.Section
	public.Terms = slices.Clone(s.Terms)
	return public
}

func (f *Fake) user(id int64) *user       { return mustFind(f.users, "user", id) }
func (f *Fake) section(id int64) *section { return mustFind(f.sections, "section", id) }

func (f *Fake) patrol(sectionID, id int64) *osmclient.Patrol {
	return mustFind(f.section(sectionID).patrols, "patrol", id)
}

func mustFind[T any](all map[int64]*T, what string, id int64) *T {
	if all[id] == nil {
		panic(fmt.Sprintf("osmtest: there is no %s %d", what, id))
	}
	return all[id]
}

func inOrder[T, U any](all map[int64]T, view func(T) U) []U {
	views := make([]U, 0, len(all))
	for _, id := range slices.Sorted(maps.Keys(all)) {
		views = append(views, view(all[id]))
	}
	return views
}
