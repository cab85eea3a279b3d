package manage

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

// access is what one leader may do with one board.
type access struct {
	credentials.Account
	roster  board.Roster
	manages bool
	// guestOf has the board's guest sections that are the leader's.
	guestOf []int64
	// leaver is true for the leader who paired a board and has left its sections, while it has no manager. They can only unpair it.
	leaver bool
	// sees is true for all of those, and for a leader who is none of them any
	// longer but whose game teams are still on the board, to take them off.
	sees bool
	// invitationStands is true while the board has an invitation that can be accepted.
	invitationStands bool
}

// access returns what a leader may do with a board.
func (r Routes) access(ctx context.Context, account credentials.Account, b board.Board) (a access, err error) {
	a.Account = account
	if a.roster, err = r.Leaders.Roster(ctx); err != nil {
		return a, err
	}
	a.manages = slices.ContainsFunc(b.Homes(), a.leads) || len(b.Homes()) == 0 && b.UserID == a.UserID
	a.guestOf = slices.DeleteFunc(slices.Clone(b.Guests), func(id int64) bool { return !a.leads(id) })
	refused := slices.ContainsFunc(scores.LeaderOf(ctx).Refused, func(s osmclient.Section) bool { return slices.Contains(b.Homes(), s.ID) })
	mayBeLeaver := b.UserID == a.UserID && !a.manages && len(a.guestOf) == 0 && !refused
	if sender := b.Invitation.From; mayBeLeaver || b.Invitation.Open() {
		var managers []int64
		managers, err = r.Leaders.Managers(ctx, a.roster, b)
		a.leaver = mayBeLeaver && len(managers) == 0
		// An invitation lapses when its sender no longer manages the board.
		a.invitationStands = b.Invitation.Open() && (a.manages && sender == a.UserID || slices.Contains(managers, sender))
	}
	a.sees = a.manages || a.leaver || len(a.guestOf) > 0 || b.ShowsTeamsOf(a.UserID)
	return a, err
}

func (a access) leads(sectionID int64) bool {
	_, ok := a.Section(sectionID)
	return ok
}

// owns reports whether a target is the leader's own, or was put there for one of their guest sections.
func (a access) owns(t board.Target) bool {
	return t.OwnerID == a.UserID || a.leads(t.SectionID) || slices.Contains(a.guestOf, t.Guest)
}

func (a access) mayChange(t board.Target) bool { return a.manages || a.owns(t) }

// choose returns the target that the leader means by a section's id, if they may put it on the board.
func (a access) choose(b *board.Board, sectionID int64) (board.Target, error) {
	t := board.Target{Scope: scores.ScopeOf(a.UserID, sectionID)}
	switch {
	case sectionID != scores.GameTeams && !a.leads(sectionID):
		if !slices.Contains(b.Sections(), sectionID) {
			return t, signin.Forbidden()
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
	b.NoteAdded(sectionID, a.UserID)
	return t, nil
}

// name returns what to call a section, or someone's game teams, in the middle of a sentence for this leader.
func (a access) name(scope scores.Scope) string {
	if section, ok := a.Section(scope.SectionID); ok {
		return section.Name
	}
	switch section, leader := a.roster.SectionNames[scope.SectionID], a.roster.LeaderNames[scope.OwnerID]; {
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
