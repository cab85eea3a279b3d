package board

import (
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Board is one paired scoreboard.
type Board struct {
	ID string
	// UserID is the leader whose login reads OSM, and whose game teams are section 0.
	UserID int64
	Name   string
	// SectionID is what it shows outside its schedule, if anything.
	SectionID *int64
	Schedule  Schedule
	Timer     Timer
	// Version rises with each change to the fields above.
	Version int64

	// LastSeenAt is zero for a board that has never called.
	LastSeenAt time.Time
	// Online is true while it has a socket on any replica.
	Online bool
}

// Showing returns the section that the board shows at an instant, or nil, and
// when that may next change, or the zero time. now must be in the schedule's zone.
func (b Board) Showing(now time.Time) (sectionID *int64, until time.Time) {
	slot, until := b.Schedule.at(now)
	if slot != nil {
		return &slot.SectionID, until
	}
	return b.SectionID, until
}

// sectionIDs returns each section that the board ever shows.
func (b Board) sectionIDs() (ids []int64) {
	if b.SectionID != nil {
		ids = append(ids, *b.SectionID)
	}
	for _, slot := range b.Schedule {
		ids = append(ids, slot.SectionID)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// managedBy is true of the board's own leader, and of the leaders of the sections that it shows.
func (b Board) managedBy(account credentials.Account) bool {
	return b.UserID == account.UserID || slices.ContainsFunc(b.sectionIDs(), func(id int64) bool {
		_, ok := account.Section(id)
		return ok
	})
}

// Listed tells the leaders who manage a board that their list has changed.
func (s *Store) Listed(b Board) {
	// Its own leader alone follows their game teams.
	for _, id := range append(b.sectionIDs(), scores.GameTeams) {
		s.events.Publish(push.Event{Kind: push.BoardListChanged, Scope: scores.ScopeOf(b.UserID, id)})
	}
}

// changed tells the board too.
func (s *Store) changed(b Board) {
	s.events.Publish(push.Event{Kind: push.BoardChanged, BoardID: b.ID})
	s.Listed(b)
}
