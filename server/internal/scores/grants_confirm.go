package scores

import (
	"cmp"
	"context"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/sqldb"
)

// HoldGrants makes every pass and link wait for a leader to confirm it. Call it
// after a restore, since a backup may hold some that have been ended since. It can be repeated.
func HoldGrants(ctx context.Context, db *bun.DB) error {
	if _, err := db.ExecContext(ctx, "UPDATE patrolsync_passes SET waiting = true"); err != nil {
		return err
	}
	_, err := db.ExecContext(ctx, "UPDATE patrolsync_links SET waiting = true")
	return err
}

// WaitingFor returns those that the leader is to confirm or end, in all their sections, oldest first.
func (s *Grants[T]) WaitingFor(ctx context.Context, leader credentials.Account) ([]T, error) {
	sectionIDs := []int64{GameTeams}
	for _, section := range leader.Sections {
		sectionIDs = append(sectionIDs, section.ID)
	}
	items, _, err := s.read(ctx, "waiting AND section_id IN (?0) AND (section_id <> 0 OR user_id = ?1)", bun.List(sectionIDs), leader.UserID)
	return items, err
}

// ConfirmFor lets one of the leader's sections' work again after a restore. It can be repeated, and fails as EndFor does.
func (s *Grants[T]) ConfirmFor(ctx context.Context, leader credentials.Account, id string) error {
	return s.changeFor(ctx, leader, id, "waiting = false")
}

// TakeOverFor makes the leader its maker, so that it outlasts the one before. It keeps its token, and fails as EndFor does.
func (s *Grants[T]) TakeOverFor(ctx context.Context, leader credentials.Account, id string) error {
	return s.changeFor(ctx, leader, id, "user_id = ?", leader.UserID)
}

func (s *Grants[T]) changeFor(ctx context.Context, leader credentials.Account, id, set string, args ...any) error {
	item, err := s.byID(ctx, leader, id)
	if err != nil {
		return err
	}
	found, err := sqldb.Changed(s.db.NewUpdate().Model(&item).Set(set, args...).WherePK().Exec(ctx))
	if !found {
		return cmp.Or(err, ErrNoGrant)
	}
	s.changed(item.grant())
	return nil
}
