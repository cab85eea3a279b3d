package board

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// access is what one leader may do with one board.
type access struct {
	credentials.Account
	roster  roster
	manages bool
	// guestOf has the board's guest sections that are the leader's.
	guestOf []int64
	// sees is true for managers and guests, and for a leader who is neither any
	// longer but whose game teams are still on the board, to take them off.
	sees bool
}

// manages reports whether a leader manages a board. Whoever paired it keeps it
// after leaving its sections only while there is no other leader to take it over.
func (r roster) manages(userID int64, b Board) bool {
	var leaders []int64
	for _, id := range b.homes() {
		leaders = append(leaders, r.leaders[id]...)
	}
	return slices.Contains(leaders, userID) || len(leaders) == 0 && b.UserID == userID
}

func (r roster) access(account credentials.Account, b Board) access {
	a := access{Account: account, roster: r}
	// The roster may be a minute old, and the caller's own profile is not.
	a.manages = slices.ContainsFunc(b.homes(), a.leads) || b.UserID == a.UserID && r.manages(a.UserID, b)
	a.guestOf = slices.DeleteFunc(slices.Clone(b.Guests), func(id int64) bool { return !a.leads(id) })
	a.sees = a.manages || len(a.guestOf) > 0 || b.showsTeamsOf(a.UserID)
	return a
}

// access returns what a leader may do with a board.
func (d *Directory) access(ctx context.Context, account credentials.Account, b Board) (access, error) {
	r, err := d.roster(ctx)
	return r.access(account, b), err
}

func (a access) leads(sectionID int64) bool {
	_, ok := a.Section(sectionID)
	return ok
}

// owns reports whether a target is the leader's own, or was put there for one of their guest sections.
func (a access) owns(t target) bool {
	return t.OwnerID == a.UserID || a.leads(t.SectionID) || slices.Contains(a.guestOf, t.Guest)
}

func (a access) mayChange(t target) bool { return a.manages || a.owns(t) }

// choose returns the target that the leader means by a section's id, if they may put it on the board.
func (a access) choose(b *Board, sectionID int64) (target, error) {
	t := target{Scope: scores.ScopeOf(a.UserID, sectionID)}
	switch {
	case sectionID != scores.GameTeams && !a.leads(sectionID):
		if !slices.Contains(b.sections(), sectionID) {
			return t, scores.Forbidden()
		}
		return t, forbidden("Only a leader of %s can choose when it is shown.", a.name(t.Scope))
	case slices.Contains(a.guestOf, sectionID):
		t.Guest = sectionID
	case a.manages:
	case sectionID == scores.GameTeams && len(a.guestOf) > 0:
		t.Guest = a.guestOf[0]
	default:
		return t, forbidden("You need an invitation to put %s on this board.", a.name(t.Scope))
	}
	b.noteAdded(sectionID, a.UserID)
	return t, nil
}

// name returns what to call a section, or someone's game teams, in the middle of a sentence for this leader.
func (a access) name(scope scores.Scope) string {
	if section, ok := a.Section(scope.SectionID); ok {
		return section.Name
	}
	switch section, leader := a.roster.sectionNames[scope.SectionID], a.roster.leaderNames[scope.OwnerID]; {
	case scope.OwnerID == a.UserID:
		return "your game teams"
	case leader != "":
		return leader + "’s game teams"
	case scope.SectionID == scores.GameTeams:
		return "another leader’s game teams"
	case section != "":
		return section
	}
	return fmt.Sprintf("section %d", scope.SectionID)
}

func forbidden(format string, args ...any) *httpapi.Error {
	return httpapi.Errorf(http.StatusForbidden, "forbidden", format, args...)
}
