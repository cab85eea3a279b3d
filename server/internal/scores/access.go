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

// refusalWait bounds how long a request waits for a cache that may be in a Redis which is down.
// After it, this replica's own copy answers.
const refusalWait = time.Second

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
	if account = a.narrow(account); !a.Admits(account.Profile) {
		return account, credentials.ErrNotFound
	}
	return account, nil
}

func (a Access) narrow(account credentials.Account) credentials.Account {
	// A profile that an older release stored has no groups. It serves until it is next read, within a day.
	account.Sections = inGroups(account.Sections, a.Groups, 0)
	return account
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

// has reports whether a leader still has a section, and whether Groups allows it. Every leader has game teams.
func (a Access) has(ctx context.Context, userID, sectionID int64) (has, allowed bool, err error) {
	account, err := a.Logins.Account(ctx, userID)
	if errors.Is(err, credentials.ErrNotFound) {
		return false, false, nil
	}
	_, listed := FindSection(account, sectionID)
	account = a.narrow(account)
	_, allowed = FindSection(account, sectionID)
	return listed && (sectionID == GameTeams || !a.IsRefused(ctx, userID, sectionID)), allowed && a.Admits(account.Profile), err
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
