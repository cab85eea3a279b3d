package sdk

import (
	"context"
	"errors"
	"fmt"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
)

// SignIn finishes a sign-in with the code that OSM sent back and the verifier that
// it began with, and stores the login. The profile has only the sections of the
// allowed groups. If there are none, the error is [ErrOtherGroup] and nothing is stored.
// Nor is it for a removed user, whose error is [ErrRemoved].
func (s *SDK) SignIn(ctx context.Context, code, verifier string) (osmclient.Profile, error) {
	token, _, err := s.Guard.Exchange(ctx, code, verifier)
	if err != nil {
		return osmclient.Profile{}, err
	}
	profile, _, err := s.Guard.Profile(ctx, osmclient.Auth{AccessToken: token.AccessToken})
	if err != nil {
		return osmclient.Profile{}, err
	}
	if profile.UserID == 0 {
		return profile, ErrOtherGroup
	}
	allowed, err := s.Groups.Allowed(ctx, profile.UserID, profile.Sections)
	if err != nil {
		return osmclient.Profile{}, err
	}
	err = s.Logins.SignIn(ctx, token, profile)
	profile.Sections = allowed
	return profile, err
}

// Account returns a signed-in leader with the sections that they may use now. Call it
// for each request: it reads a profile that is 10 minutes old again, which is how a
// leader who was removed in OSM loses their sections. While OSM fails, the old one serves.
//
// The error is credentials.ErrNotFound if no login is stored, [ErrOtherGroup] if the
// leader's groups are no longer allowed, [ErrRemoved] if the leader is not, and
// osmclient.ErrRevoked if the profile is old and they must sign in before it can be read.
func (s *SDK) Account(ctx context.Context, userID int64) (credentials.Account, error) {
	account, err := s.Logins.Account(ctx, userID)
	if err != nil {
		return credentials.Account{}, err
	}
	switch account, err = s.Logins.Current(ctx, account, credentials.ProfileLife); {
	case errors.Is(err, osmclient.ErrRevoked):
		return credentials.Account{}, err
	case errors.Is(err, credentials.ErrUndecryptable):
		return credentials.Account{}, fmt.Errorf("%w: %w", err, osmclient.ErrRevoked)
	}
	account.Sections, err = s.Groups.Allowed(ctx, userID, account.Sections)
	return account, err
}

// allowedOnly is a client whose profiles lack the sections of groups that are not
// allowed. It sits below the guard, so that nothing new about them is stored.
//
// A section that is stored already stays, and [Groups.Allowed] keeps the leader from it. To drop
// it would look as if they had lost it in OSM, and end for good whatever rests on their having it.
type allowedOnly struct {
	osmclient.Client
	groups *Groups
	logins credentials.Store
}

func (c allowedOnly) Profile(ctx context.Context, auth osmclient.Auth) (osmclient.Profile, osmclient.Meta, error) {
	profile, meta, err := c.Client.Profile(ctx, auth)
	if err != nil || c.groups.open {
		return profile, meta, err
	}
	listed := profile.Sections
	if profile.Sections, err = c.groups.admit(ctx, listed); err != nil {
		return osmclient.Profile{}, meta, err
	}
	if auth.UserID == 0 && len(profile.Sections) == 0 {
		c.groups.log.InfoContext(ctx, "turned away a user of another group", "event", "group_refused", "group_ids", groupsOf(listed))
		// Without the stranger's id, not even their budget at OSM is kept.
		return osmclient.Profile{}, meta, nil
	}
	stored, err := c.logins.Get(ctx, profile.UserID)
	if err != nil && !errors.Is(err, credentials.ErrNotFound) {
		return osmclient.Profile{}, meta, err
	}
	profile.Sections = keep(listed, func(s osmclient.Section) bool {
		_, admitted := profile.Section(s.ID)
		_, known := stored.Section(s.ID)
		// Allowed could not keep anyone from a section with no group.
		return admitted || known && s.GroupID != 0
	})
	return profile, meta, nil
}

// Call implements osmclient.Caller if the inner client does.
func (c allowedOnly) Call(ctx context.Context, auth osmclient.Auth, req osmclient.Request, result any) (osmclient.Meta, error) {
	if caller, ok := c.Client.(osmclient.Caller); ok {
		return caller.Call(ctx, auth, req, result)
	}
	return osmclient.Meta{}, &osmclient.Error{
		Endpoint: req.Endpoint(), Kind: osmclient.ErrInvalidRequest, Unsent: true, Cause: errors.ErrUnsupported, Detail: "the client has no method Call",
	}
}
