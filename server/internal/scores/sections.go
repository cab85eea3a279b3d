package scores

import (
	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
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

// ScopeIn returns the scope of a section of the ledger.
func ScopeIn(ledgerSection int64) Scope {
	if ledgerSection < 0 {
		return Scope{OwnerID: -ledgerSection}
	}
	return Scope{SectionID: ledgerSection}
}

// LedgerSection returns the scope's section in the ledger. For a negative SectionID,
// which is no way to name game teams, it returns 0, a section that nobody has.
func (s Scope) LedgerSection() int64 {
	if s.SectionID == GameTeams {
		return scoresync.GameSection(s.OwnerID)
	}
	return max(s.SectionID, 0)
}

// FindSection returns one of a leader's sections, their game teams included.
func FindSection(account credentials.Account, sectionID int64) (osmclient.Section, bool) {
	if sectionID == GameTeams {
		return osmclient.Section{Name: "Game teams"}, true
	}
	return account.Section(sectionID)
}
