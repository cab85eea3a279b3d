package scores

import (
	"context"
	"errors"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/patrolcache"
)

const (
	// refusalWait bounds how long a request waits for a cache that may be in a Redis which is down.
	// After it, this replica's own copy answers.
	refusalWait = time.Second
	// revokedGrace is how long a leader whose login OSM has ended has to sign in again
	// before they are taken to have left. OSM does not say whether they left or the login only lapsed.
	revokedGrace = 30 * 24 * time.Hour
)

// FreshProfile is how old a leader's profile may be when they give access, or change
// what outlasts the evening. So such changes cost a leader at most 60 of OSM's requests an hour.
const FreshProfile = time.Minute

// right is how a leader stands with a section.
type right int

const (
	rightLost right = iota
	// rightSuspended means that they have the section in OSM, and Access.Groups does not allow it.
	rightSuspended
	rightHeld
)

// Access says which sections a leader may use now.
type Access struct {
	Logins *credentials.Manager
	Cache  *patrolcache.Cache
	Groups *sdk.Groups
}

// Account returns a leader's stored account, with the sections of the allowed
// groups. If they belong to none of those, or have been removed, the error is credentials.ErrNotFound.
func (a Access) Account(ctx context.Context, userID int64) (account credentials.Account, err error) {
	if account, err = a.Logins.Account(ctx, userID); err != nil {
		return account, err
	}
	if account.Sections, err = a.Groups.Allowed(ctx, userID, account.Sections); errors.Is(err, sdk.ErrOtherGroup) || errors.Is(err, sdk.ErrRemoved) {
		err = credentials.ErrNotFound
	}
	return account, err
}

// SetRefusedAside moves the sections whose patrols OSM has refused the leader from Sections to Refused.
func (a Access) SetRefusedAside(ctx context.Context, leader *Leader) {
	ctx, cancel := context.WithTimeout(ctx, refusalWait)
	defer cancel()
	var kept []osmclient.Section
	for _, section := range leader.Sections {
		if a.IsRefused(ctx, leader.UserID, section.ID) {
			leader.Refused = append(leader.Refused, section)
		} else {
			kept = append(kept, section)
		}
	}
	leader.Sections = kept
}

// rightTo returns how a leader stands with a section. Every leader has game teams.
func (a Access) rightTo(ctx context.Context, userID, sectionID int64) (right, error) {
	account, err := a.Logins.Account(ctx, userID)
	if errors.Is(err, credentials.ErrNotFound) {
		return rightLost, nil
	}
	// The last use of a revoked login is the one that found it revoked.
	if err != nil || account.Revoked && time.Since(account.UsedAt) > revokedGrace {
		return rightLost, err
	}
	// Game teams are in no group, so any of the leader's sections can make them allowed.
	sections := account.Sections
	if sectionID != GameTeams {
		section, listed := account.Section(sectionID)
		if !listed || a.IsRefused(ctx, userID, sectionID) {
			return rightLost, nil
		}
		sections = []osmclient.Section{section}
	}
	switch _, err = a.Groups.Allowed(ctx, userID, sections); {
	case errors.Is(err, sdk.ErrOtherGroup):
		return rightSuspended, nil
	case errors.Is(err, sdk.ErrRemoved):
		return rightLost, nil
	case err != nil:
		return rightLost, err
	}
	return rightHeld, nil
}

// IsRefused reports whether OSM has refused a leader the section's patrols. For
// the sender of a request, Leader.Refused has the answer already.
func (a Access) IsRefused(ctx context.Context, userID, sectionID int64) bool {
	ctx, cancel := context.WithTimeout(ctx, refusalWait)
	defer cancel()
	return a.Cache.HasRefused(ctx, userID, sectionID)
}

// Suspended reports whether any of the users has a section in OSM, and is kept from it because its group is not allowed.
func (a Access) Suspended(ctx context.Context, sectionID int64, userIDs ...int64) (bool, error) {
	for _, userID := range userIDs {
		if right, err := a.rightTo(ctx, userID, sectionID); err != nil || right == rightSuspended {
			return err == nil, err
		}
	}
	return false, nil
}

// Leading returns those of the users who may use a section now.
func (a Access) Leading(ctx context.Context, sectionID int64, userIDs ...int64) (leaders []int64, err error) {
	for _, userID := range userIDs {
		right, err := a.rightTo(ctx, userID, sectionID)
		if err != nil {
			return nil, err
		}
		if right == rightHeld {
			leaders = append(leaders, userID)
		}
	}
	return leaders, nil
}
