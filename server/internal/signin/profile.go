package signin

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// anyProfile is the key in an operation's Metadata that WithAnyProfile sets.
const anyProfile = "anyProfile"

// WithAnyProfile is the Metadata of an operation that works however old the leader's
// profile is. If it writes, it never waits for OSM either.
func WithAnyProfile() map[string]any { return map[string]any{anyProfile: true} }

// passingOperations are the writes that trust a profile for as long as a read does. They give
// nobody access, and change nothing of a section's that outlasts the evening.
var passingOperations = []string{"commandTimer", "refreshScores", "createTeam", "editTeam", "deleteTeam", "resetTeams"}

// needsFreshProfile reports whether an operation must be closed to a leader within a minute of their removal in OSM.
// That is the default for a write, so that a new route is safe unless it opts out.
func needsFreshProfile(op *huma.Operation, reading bool) bool {
	return !reading && op.Metadata[anyProfile] == nil && !slices.Contains(passingOperations, op.OperationID)
}

// checkProfile returns the caller as a profile that is new enough for the operation shows them.
// While OSM cannot be asked, as at a camp, the stored profile serves.
func (s *Auth) checkProfile(ctx context.Context, leader scores.Leader, op *huma.Operation, reading bool) (scores.Leader, *httpapi.Error) {
	fresh, maxAge := needsFreshProfile(op, reading), credentials.ProfileLife
	if fresh {
		maxAge = scores.FreshProfile
	} else if leader.Pass != nil {
		maxAge = leader.Pass.ProfileLife()
	}
	// A caller who could cut the read short could make it pass for an outage.
	account, readErr := s.cfg.Access.Logins.Current(context.WithoutCancel(ctx), leader.Account, maxAge)
	if account.ReadAt.Equal(leader.ReadAt) {
		leader.Account = account
		s.cfg.Access.SetRefusedAside(ctx, &leader)
	} else {
		// The new profile may have ended the pass, or have no allowed group.
		var err error
		if leader, err = s.recheck(ctx, leader); err != nil {
			return leader, notAdmitted(ctx, err)
		}
	}
	switch {
	case op.Metadata[anyProfile] != nil, readErr == nil:
	case (leader.Revoked || errors.Is(readErr, credentials.ErrUndecryptable)) && (fresh || s.cfg.Access.Logins.ProfileIsOld(leader.Account)):
		// The profile cannot be read again, so nothing shows that the leader still has its sections.
		return leader, ExplainOSM(osmclient.ErrRevoked)
	case fresh && errors.Is(readErr, osmclient.ErrForbidden):
		return leader, httpapi.Errorf(http.StatusForbidden, "forbidden", "OSM refused to say which sections are yours. Check that you can still sign in to OSM.")
	}
	return leader, nil
}
