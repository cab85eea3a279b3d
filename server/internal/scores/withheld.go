package scores

import (
	"context"
	"errors"
	"slices"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
)

// WithheldKeeper is a store of logins in which a profile keeps its sections while their group is
// not allowed. The SDK leaves them out of each new profile, which would look as if the leader had
// lost them in OSM, and so end their passes and links for good. [Access] still keeps the leader out.
type WithheldKeeper struct {
	credentials.Store
	// Groups must be set before the first Put.
	Groups *sdk.Groups
}

// Put implements credentials.Store.
func (s *WithheldKeeper) Put(ctx context.Context, record credentials.Record, oldVersion int64) (bool, error) {
	old, err := s.Get(ctx, record.UserID)
	if err != nil && !errors.Is(err, credentials.ErrNotFound) {
		return false, err
	}
	record.Sections = slices.Clip(record.Sections)
	for i, section := range old.Sections {
		if _, listed := record.Section(section.ID); listed {
			continue
		}
		switch _, err := s.Groups.Allowed(ctx, record.UserID, old.Sections[i:i+1]); {
		case errors.Is(err, sdk.ErrOtherGroup):
			record.Sections = append(record.Sections, section)
		case err != nil && !errors.Is(err, sdk.ErrRemoved):
			return false, err
		}
	}
	return s.Store.Put(ctx, record, oldVersion)
}
