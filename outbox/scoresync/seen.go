package scoresync

import (
	"context"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/osmclient"
)

// sighting is a patrol as one read of OSM showed it.
type sighting struct {
	osmclient.Patrol
	readAt time.Time
	readBy int64
}

// reconcile compares a patrol's record with a read of OSM that began while the
// record had this version. It commits what that shows, and returns the change,
// which is empty if there was nothing to record.
//
// Every write moves the version, so a total that differs is a late write or an
// edit. The commit moves it too, so of all who see one edit only the first records it.
func (s *Service) reconcile(ctx context.Context, patrol PatrolState, restoredAt time.Time, seen sighting) (Change, error) {
	if patrol.Open != nil || seen.PointsUnreadable || seen.readAt.Before(restoredAt) {
		return Change{}, nil
	}
	change := Change{Patrol: patrol.next(seen.Points, nil)}
	change.Patrol.RebasedAt = restoredAt
	write, late, err := s.checkWatchlist(ctx, patrol, seen, &change)
	if err != nil {
		return Change{}, err
	}
	// The first total is only a starting point. So is the first after a restore,
	// since it may differ by writes whose history was lost.
	starting := patrol.Version == 0 || patrol.RebasedAt.Before(restoredAt)
	switch {
	case starting, late:
	case seen.Points != patrol.LastTotal:
		if err := s.accountForEdit(ctx, patrol, seen, &change); err != nil {
			return Change{}, err
		}
	case change.Patrol.Watchlist == patrol.Watchlist:
		return Change{}, nil
	}
	if err := s.commit(ctx, change); err != nil {
		return Change{}, err
	}
	s.discardMessages(ctx, messageIDs(filter(change.Awards, func(a Award) bool { return a.MessageDead }))...)
	if late {
		s.log.WarnContext(ctx, "a write landed after it had been closed", "event", "late_write", "section_id", patrol.SectionID,
			"patrol_id", patrol.PatrolID, "write_id", write.ID, "expected", patrol.LastTotal, "seen", seen.Points)
	}
	return change, nil
}

// accountForEdit adds to the change the record of an edit. One that has zeroed the
// total has done the work of a reset that was still to be sent, which would now make
// it negative. So that reset becomes applied, and the edit is whatever remains.
func (s *Service) accountForEdit(ctx context.Context, patrol PatrolState, seen sighting, change *Change) error {
	if seen.Points == 0 {
		unsent, err := s.oldestFirst(ctx, Filter{SectionIDs: []int64{patrol.SectionID}, PatrolID: patrol.PatrolID, Statuses: append(owedStatuses(), StatusFailed)})
		if err != nil {
			return err
		}
		change.Awards = filter(unsent, func(a Award) bool { return a.Reset })
		markApplied(change.Awards, new(patrol.LastTotal), s.now())
		for _, reset := range change.Awards {
			patrol.LastTotal += reset.Points
		}
	}
	if seen.Points != patrol.LastTotal {
		s.addSeen(change, s.cfg.NewID(), patrol, seen)
	}
	return nil
}

// addSeen puts in the change the record of an edit that took the patrol from its last total to the one seen.
func (s *Service) addSeen(change *Change, id string, patrol PatrolState, seen sighting) {
	now := s.now()
	s.addAward(change, Award{
		ID: id, SectionID: patrol.SectionID, PatrolID: patrol.PatrolID, PatrolName: text.Clean(seen.Name, maxNameBytes),
		Points: seen.Points - patrol.LastTotal, Note: "Changed in OSM", SeenInOSM: true,
		Status: StatusApplied, Before: &patrol.LastTotal, After: &seen.Points, MadeAt: now, AppliedAt: now,
	})
}
