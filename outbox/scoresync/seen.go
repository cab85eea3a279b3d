package scoresync

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
)

// sighting is a patrol as one read of OSM showed it.
type sighting struct {
	osmclient.Patrol
	readAt time.Time
}

// reconcile compares a patrol's record with a read of OSM that began while the
// record had this version. It commits what that shows, and returns the change,
// which is empty if there was nothing to record.
//
// Every write moves the version, so a total that differs is a late write or an
// edit. The commit moves it too, so of all who see one edit only the first records it.
func (s *Service) reconcile(ctx context.Context, state SectionState, seen sighting) (Change, error) {
	patrol := state.patrol(seen.ID)
	if patrol.Open != nil || seen.PointsUnreadable {
		return Change{}, nil
	}
	change := Change{Patrol: patrol.next(seen.Points, nil), Database: state.Database}
	change.Patrol.RebasedAt = state.RestoredAt
	write, late, err := s.checkWatchlist(ctx, patrol, seen, &change)
	if err != nil {
		return Change{}, err
	}
	// The first total is only a starting point. So is the first after a restore,
	// since it may differ by writes whose history was lost.
	starting := patrol.Version == 0 || patrol.RebasedAt.Before(state.RestoredAt)
	moved := patrol.Version > 0 && seen.Points != patrol.LastTotal
	if moved && !starting && !late {
		if err := s.accountForEdit(ctx, patrol, seen, &change); err != nil {
			return Change{}, err
		}
	}
	if state.unchecked(patrol) {
		// A late write needs no gap: its own question covers the whole difference.
		if moved && !late && (starting || len(change.Added) > 0) {
			asked, err := s.noteGap(ctx, state, &change, patrol.LastTotal)
			if err != nil {
				return Change{}, err
			}
			if asked {
				// The difference may be those very awards, and no points are in the history twice.
				change.Batch, change.Added = nil, nil
			}
		}
		// A write of the lost history may still be on its way until the settle time has passed.
		if seen.readAt.Sub(state.Start.At) >= s.cfg.Settle {
			change.Patrol.CheckedIn = state.Start.Version
		}
	}
	if !starting && !moved && change.Patrol.Watchlist == patrol.Watchlist && change.Patrol.CheckedIn == patrol.CheckedIn {
		return Change{}, nil
	}
	if err := s.commit(ctx, change); err != nil {
		return Change{}, err
	}
	s.discardMessages(ctx, messageIDs(pick.Where(change.Awards, func(a Award) bool { return a.MessageDead }))...)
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
		change.Awards = pick.Where(unsent, func(a Award) bool { return a.Reset })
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

// watchFor is the least time for which a write that was closed without proof is remembered.
const watchFor = 24 * time.Hour

// Watchlist holds the writes to a patrol that were closed without proof, and so
// may still land. It has at most one for each target, and is never changed in place.
type Watchlist struct {
	Writes []UnprovenWrite `json:"writes"`
}

// UnprovenWrite is a write that OSM never answered. Ledgers store it as JSON.
type UnprovenWrite struct {
	ID     string `json:"id"`
	Before int64  `json:"before"`
	Target int64  `json:"target"`
	// AwardIDs are the awards that it carried. It is emptied once the ledger's
	// total is known to include them.
	AwardIDs []string  `json:"awardIds,omitempty"`
	ClosedAt time.Time `json:"closedAt"`
	// Repeated says that an earlier write had the same target, so that a total
	// at the target does not show which of them landed.
	Repeated bool `json:"repeated,omitempty"`
	// Edited says that it became a conflict because OSM showed some other total.
	Edited bool `json:"edited,omitempty"`
}

// find returns the write that sent the total.
func (l *Watchlist) find(total int64) (UnprovenWrite, bool) {
	if l != nil {
		if i := slices.IndexFunc(l.Writes, func(w UnprovenWrite) bool { return w.Target == total }); i >= 0 {
			return l.Writes[i], true
		}
	}
	return UnprovenWrite{}, false
}

// keep returns the list of the writes that pass the test, or nil if there are none.
func (l *Watchlist) keep(test func(UnprovenWrite) bool) *Watchlist {
	if l == nil {
		return nil
	}
	switch kept := pick.Where(l.Writes, test); len(kept) {
	case 0:
		return nil
	case len(l.Writes):
		return l
	default:
		return &Watchlist{Writes: kept}
	}
}

// with returns the list with write in place of any that has its target.
func (l *Watchlist) with(write UnprovenWrite) *Watchlist {
	if l == nil {
		return &Watchlist{Writes: []UnprovenWrite{write}}
	}
	others := pick.Where(l.Writes, func(w UnprovenWrite) bool { return w.Target != write.Target })
	return &Watchlist{Writes: append(others, write)}
}

// watching returns p with its open write, which carried the awards, added to its watchlist.
func (p PatrolState) watching(awards []*Award, now time.Time, edited bool) PatrolState {
	write := UnprovenWrite{ID: p.Open.ID, Before: p.LastTotal, Target: p.Open.Target, ClosedAt: now, Edited: edited}
	_, write.Repeated = p.Watchlist.find(write.Target)
	for _, a := range awards {
		write.AwardIDs = append(write.AwardIDs, a.ID)
	}
	p.Watchlist = p.Watchlist.with(write)
	return p
}

// landed returns the write that has landed late, if total, read from OSM, shows one.
func (p PatrolState) landed(total int64) (UnprovenWrite, bool) {
	write, watched := p.Watchlist.find(total)
	return write, watched && total != p.LastTotal
}

// checkWatchlist adds to the change what a sighting shows of the patrol's watched
// writes, and returns the one that has landed late, if any has.
//
// A late write is not corrected here. The awards that it carried become applied,
// and whatever else it did to the total becomes a question for the leaders.
func (s *Service) checkWatchlist(ctx context.Context, patrol PatrolState, seen sighting, change *Change) (write UnprovenWrite, late bool, err error) {
	if patrol.Watchlist == nil {
		return write, false, nil
	}
	if write, late = patrol.landed(seen.Points); late {
		if err := s.accountFor(ctx, write, patrol, seen, change); err != nil {
			return write, late, err
		}
		write.AwardIDs = nil
		change.Patrol.Watchlist = patrol.Watchlist.with(write)
	}
	err = s.noteCountedByHand(ctx, change.Patrol, seen)
	change.Patrol.Watchlist = change.Patrol.Watchlist.keep(func(w UnprovenWrite) bool { return seen.readAt.Sub(w.ClosedAt) < watchFor })
	return write, late, err
}

// noteCountedByHand forgets the awards of each conflict that was answered "already
// counted" before a read which does not show its write. The answer was then about
// the edited total, so a later landing has nothing to add to that.
func (s *Service) noteCountedByHand(ctx context.Context, patrol *PatrolState, seen sighting) error {
	for _, write := range patrol.Watchlist.Writes {
		if !write.Edited || len(write.AwardIDs) == 0 {
			continue
		}
		// The awards of a write get one answer, so the first speaks for all.
		first, err := s.cfg.Ledger.Awards(ctx, Filter{IDs: write.AwardIDs[:1]})
		if err != nil {
			return err
		}
		if len(first) == 1 && write.wasCounted(first[0]) && first[0].AppliedAt.Before(seen.readAt) {
			write.AwardIDs = nil
			patrol.Watchlist = patrol.Watchlist.with(write)
		}
	}
	return nil
}

// wasCounted reports whether a leader has answered "already counted" about the award's conflict with this write.
func (w UnprovenWrite) wasCounted(a Award) bool {
	return a.Resolution.Action == ActionCounted && a.Resolution.WriteID == w.ID
}

// accountFor adds to the change the awards that a late write has put in OSM, and
// a question about the difference if the total is not what they make it.
func (s *Service) accountFor(ctx context.Context, write UnprovenWrite, patrol PatrolState, seen sighting, change *Change) error {
	var carried []Award
	if len(write.AwardIDs) > 0 {
		var err error
		if carried, err = s.oldestFirst(ctx, Filter{IDs: write.AwardIDs}); err != nil {
			return err
		}
	}
	expected, start := patrol.LastTotal, seen.Points
	for _, a := range pick.Where(carried, func(a Award) bool { return write.adds(a, patrol.LastTotal) }) {
		expected += a.Points
		if a.Status != StatusApplied {
			change.Awards, start = append(change.Awards, a), start-a.Points
		}
	}
	markApplied(change.Awards, &start, s.now())
	if expected == seen.Points {
		return nil
	}

	verb := "went"
	if seen.Points < patrol.LastTotal {
		verb = "went back"
	}
	s.addAward(change, Award{
		ID: s.cfg.NewID(), SectionID: patrol.SectionID, PatrolID: patrol.PatrolID, PatrolName: text.Clean(seen.Name, maxNameBytes),
		Points: expected - seen.Points, Note: fmt.Sprintf("OSM %s from %d to %d", verb, patrol.LastTotal, seen.Points), MadeAt: s.now(),
		Correction: true, Status: StatusConflict, Reason: ReasonWentBack, WriteID: s.cfg.NewID(),
		Before: &patrol.LastTotal, Target: &expected, Seen: &seen.Points,
	})
	return nil
}

// adds reports whether a, an award of the late write, belongs in OSM's total and
// was not part of lastTotal, the total that the write has replaced.
func (w UnprovenWrite) adds(a Award, lastTotal int64) bool {
	// If the total has not moved since the write was sent, it cannot include the write's awards.
	unmoved := lastTotal == w.Before
	switch a.Status {
	case StatusDiscarded:
		return false
	case StatusConflict:
		// A write lands once, so if this is the one in question it had not landed before.
		return unmoved || a.WriteID == w.ID && !w.Repeated
	case StatusApplied:
		// A leader who saw the write land may have said so before any read did.
		return w.wasCounted(a) && (unmoved || !w.Repeated)
	default:
		return true
	}
}
