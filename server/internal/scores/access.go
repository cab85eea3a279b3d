package scores

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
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
	// Groups are the ids of the groups in OSM that may use this server. If there are none, any may.
	Groups []int64
}

// Account returns a leader's stored account, with the sections of the allowed
// groups. If they belong to none of those, the error is credentials.ErrNotFound.
func (a Access) Account(ctx context.Context, userID int64) (account credentials.Account, err error) {
	if account, err = a.Logins.Account(ctx, userID); err != nil {
		return account, err
	}
	if account.Sections = a.allowed(account.Sections); !a.Admits(account.Profile) {
		return account, credentials.ErrNotFound
	}
	return account, nil
}

func (a Access) allowed(stored []osmclient.Section) []osmclient.Section {
	// A profile that an older release stored has no groups. It serves until it is next read, within a day.
	return inGroups(stored, a.Groups, 0)
}

// Admits reports whether the leader of a profile from an AllowedOnly client may come in.
func (a Access) Admits(profile osmclient.Profile) bool {
	return len(a.Groups) == 0 || len(profile.Sections) > 0
}

// inGroups returns the sections that belong to one of groups or also, or all of them if groups is empty.
func inGroups(sections []osmclient.Section, groups []int64, also ...int64) []osmclient.Section {
	return slices.DeleteFunc(slices.Clone(sections), func(s osmclient.Section) bool {
		return len(groups) > 0 && !slices.Contains(groups, s.GroupID) && !slices.Contains(also, s.GroupID)
	})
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
	if !a.Admits(osmclient.Profile{Sections: a.allowed(sections)}) {
		return rightSuspended, nil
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

// AllowedOnly returns a client whose profiles lack the sections of groups other
// than those given, so that nothing about them is stored.
func AllowedOnly(client osmclient.Client, groups []int64) osmclient.Client {
	return allowedOnly{client, groups}
}

type allowedOnly struct {
	osmclient.Client
	groups []int64
}

func (c allowedOnly) Profile(ctx context.Context, auth osmclient.Auth) (osmclient.Profile, osmclient.Meta, error) {
	profile, meta, err := c.Client.Profile(ctx, auth)
	profile.Sections = inGroups(profile.Sections, c.groups)
	if auth.UserID == 0 && len(c.groups) > 0 && len(profile.Sections) == 0 {
		// A stranger is signing in. Without their id, not even their budget at OSM is kept.
		profile = osmclient.Profile{}
	}
	return profile, meta, err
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
