package scores

import (
	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
)

// GameTeams is the id of the section that holds a leader's own teams.
const GameTeams = 0

// Scope is one set of patrols: a section of OSM, or one leader's game teams.
type Scope struct {
	SectionID int64 `json:"section,omitempty"`
	// OwnerID is set for game teams alone.
	OwnerID int64 `json:"owner,omitempty"`
}

// ScopeOf returns what a leader means by a section's id.
func ScopeOf(userID, sectionID int64) Scope {
	if sectionID == GameTeams {
		return Scope{OwnerID: userID}
	}
	return Scope{SectionID: sectionID}
}

// FindSection returns one of a leader's sections, their game teams included.
func FindSection(account credentials.Account, sectionID int64) (osmclient.Section, bool) {
	if sectionID == GameTeams {
		return osmclient.Section{Name: "Game teams"}, true
	}
	return account.Section(sectionID)
}
