package scoresync

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
)

// A statement is read in parts, so that a long one is never in memory whole. A part
// starts at firstPart long, and is then halved or doubled to hold about partRows.
const (
	firstPart, shortestPart, longestPart = 28 * 24 * time.Hour, time.Hour, 20 * 365 * 24 * time.Hour
	partRows                             = 2000
)

// Entry is a line of a statement: a row of the history, and what it did to its patrol's total.
//
// An entry with no ID is no row. It is a total brought forward, or a change that
// the ledger knows only from the totals around it, as after a late write or a restore.
type Entry struct {
	Award
	// At is when it counts from. That is MadeAt, except that an award which reached OSM after
	// an edit or a reset counts from that, since it was added to the new total.
	At time.Time
	// Change is what it added to the total, which is 0 unless it is applied or owed.
	Change int64
	// Total is the patrol's total after it.
	Total int64
	// BroughtForward marks the entry whose Change is the patrol's total at the start of the period.
	BroughtForward bool
}

// Statement returns a section's history over a period, newest first, and then the total
// that each patrol brought forward. So the Changes of a patrol sum to its total at the
// end of the period. It makes no call to OSM, and ends after its first error.
//
// Its cost follows the length of the period, up to the arrival of the last award that was made in or before it.
func (s *Service) Statement(ctx context.Context, userID, sectionID int64, period Period) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if _, err := s.authorize(ctx, userID, sectionID); err != nil {
			yield(Entry{}, err)
			return
		}
		openings, oldest := map[int64]Entry{}, time.Time{}
		for part, length := period, firstPart; ; part.To = part.From {
			if part.From = earliest(part.To, s.now()).Add(-length); part.From.Before(period.From) || length > longestPart {
				part.From = period.From
			}
			entries, err := s.readPart(ctx, sectionID, part, openings)
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for _, entry := range slices.Backward(entries) {
				if oldest = entry.At; !yield(entry, nil) {
					return
				}
			}
			if part.From.Equal(period.From) {
				break
			}
			if len(entries) < partRows/2 {
				length *= 2
			} else if len(entries) > 2*partRows {
				length = max(length/2, shortestPart)
			}
		}
		for _, patrolID := range slices.Sorted(maps.Keys(openings)) {
			opening := openings[patrolID]
			opening.At = cmp.Or(period.From, oldest, earliest(period.To, s.now()))
			if opening.MadeAt = opening.At; !yield(opening, nil) {
				return
			}
		}
	}
}

// earliest returns the earlier of a period's end, which may be open, and now.
func earliest(end, now time.Time) time.Time {
	if end.IsZero() || now.Before(end) {
		return now
	}
	return end
}

func (p Period) contains(t time.Time) bool {
	return !t.Before(p.From) && (p.To.IsZero() || t.Before(p.To))
}

// readPart returns the entries of a period, oldest first. It puts in openings what
// each patrol brought into the period, if the patrol has an entry or is still in the section.
func (s *Service) readPart(ctx context.Context, sectionID int64, part Period, openings map[int64]Entry) (entries []Entry, _ error) {
	before, err := s.section(ctx, sectionID)
	if err != nil {
		return nil, err
	}
	rows, toPresent, err := s.rowsAcross(ctx, sectionID, part)
	if err != nil {
		return nil, err
	}
	after, err := s.section(ctx, sectionID)
	if err != nil {
		return nil, err
	}

	names, byPatrol := after.names(), map[int64][]Award{}
	for patrolID := range names {
		byPatrol[patrolID] = nil
	}
	for _, a := range rows {
		byPatrol[a.PatrolID] = append(byPatrol[a.PatrolID], a)
	}
	for _, patrolID := range slices.Sorted(maps.Keys(byPatrol)) {
		present, known := before.lastTotal(patrolID)
		own, err := s.withNeighbours(ctx, sectionID, patrolID, cmp.Or(part.From, part.To), byPatrol[patrolID], present)
		if err != nil {
			return nil, err
		}
		line := replay(own, present, s.now())
		// A total that moved while the rows were being read cannot be compared with them.
		if toPresent && known && before.Patrols[patrolID].Version == after.Patrols[patrolID].Version && before.Term.Version == after.Term.Version {
			line.moveTo(present, s.now())
		}
		opening, inPart := line.over(part)
		name := cmp.Or(names[patrolID], openings[patrolID].PatrolName, lastName(own))
		if _, listed := openings[patrolID]; listed || len(inPart) > 0 || known && names[patrolID] != "" {
			openings[patrolID] = Entry{
				Award:  Award{SectionID: sectionID, PatrolID: patrolID, PatrolName: name, Note: "Brought forward", Status: StatusApplied},
				Change: opening, Total: opening, BroughtForward: true,
			}
		}
		for _, entry := range inPart {
			entry.SectionID, entry.PatrolID, entry.PatrolName = sectionID, patrolID, cmp.Or(entry.PatrolName, name)
			entries = append(entries, entry)
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.At.Compare(b.At) })
	return entries, nil
}

// rowsAcross returns the rows that bear on the totals of a period: those that were on their
// way at its start, and those made from then until the last of its awards reached OSM.
// It also reports whether that stretch runs to the present.
func (s *Service) rowsAcross(ctx context.Context, sectionID int64, part Period) (rows []Award, toPresent bool, err error) {
	read := func(f Filter) (found []Award) {
		if f.SectionIDs = []int64{sectionID}; err == nil {
			found, err = s.explained(ctx, f)
		}
		return found
	}
	// Owed awards are read first, so that one which is applied meanwhile is found by a later read.
	rows, until := read(Filter{Statuses: owedStatuses()}), part.To
	if slices.ContainsFunc(rows, func(a Award) bool { return a.MadeAt.Before(until) }) || until.After(s.now()) {
		until = time.Time{}
	}
	if !until.IsZero() {
		for _, a := range read(Filter{OnItsWayAt: until}) {
			until = latest(until, a.AppliedAt.Add(time.Microsecond))
		}
	}
	if !part.From.IsZero() {
		rows = append(rows, read(Filter{OnItsWayAt: part.From})...)
	}
	rows = slices.Concat(rows, read(Filter{From: part.From, To: until}), read(Filter{From: part.From, To: until, SeenInOSM: true}))
	var edits []string
	for _, a := range pick.Where(rows, Award.countedByHand) {
		edits = append(edits, a.Resolution.WriteID)
	}
	if len(edits) > 0 {
		rows = append(rows, read(Filter{IDs: edits, SeenInOSM: true})...)
	}
	rows = distinctRows(rows)
	return rows, until.IsZero(), cmp.Or(err, s.followOpposites(ctx, rows))
}

// withNeighbours adds to a patrol's rows those that recorded its total just before and just after a time.
func (s *Service) withNeighbours(ctx context.Context, sectionID, patrolID int64, at time.Time, rows []Award, present int64) (_ []Award, err error) {
	if at.IsZero() {
		return rows, nil
	}
	add := func(f Filter, keep func(Award) bool) (found []Award) {
		if f.SectionIDs, f.PatrolID = []int64{sectionID}, patrolID; err == nil {
			found, err = s.cfg.Ledger.Awards(ctx, f)
			rows = distinctRows(slices.Concat(pick.Where(found, keep), rows))
		}
		return found
	}
	all := func(Award) bool { return true }
	add(Filter{AppliedAround: at}, all)
	for _, edit := range add(Filter{AppliedAround: at, SeenInOSM: true}, all) {
		if !edit.AppliedAt.Before(at) {
			// An edit starts from a total that includes the awards which it put in doubt, if those were counted.
			add(Filter{OnItsWayAt: edit.MadeAt}, func(a Award) bool { return a.countedByHand() && a.Resolution.WriteID == edit.ID })
		}
	}
	arrivals, _ := arrivalsOf(rows)
	arrivals = pick.Where(arrivals, func(a arrival) bool { return !a.lateWrite })
	next, _ := slices.BinarySearchFunc(arrivals, at, func(a arrival, at time.Time) int { return a.at.Compare(at) })
	if next < len(arrivals) {
		present = *arrivals[next].Before
	}
	if next > 0 && *arrivals[next-1].After != present {
		// The total moved between the two. If a late write moved it, a correction says when.
		add(Filter{From: arrivals[next-1].at, To: at}, func(a Award) bool { return a.Correction })
	}
	return rows, err
}

// distinctRows returns the last copy of each row, in the order of their Seq.
func distinctRows(rows []Award) []Award {
	slices.Reverse(rows)
	slices.SortStableFunc(rows, func(a, b Award) int { return cmp.Compare(a.Seq, b.Seq) })
	return slices.CompactFunc(rows, func(a, b Award) bool { return a.Seq == b.Seq })
}

func lastName(rows []Award) (name string) {
	for _, a := range rows {
		name = cmp.Or(a.PatrolName, name)
	}
	return name
}

// names returns, by id, the patrols or the game teams that the section has now.
func (s SectionState) names() map[int64]string {
	names := map[int64]string{}
	maps.Copy(names, s.Term.Names)
	for _, team := range s.Term.Teams {
		names[team.ID] = team.Name
	}
	return names
}

// lastTotal returns the total that the ledger has for a patrol or a game team, if it has one.
func (s SectionState) lastTotal(patrolID int64) (int64, bool) {
	if i := s.Term.team(patrolID); i >= 0 {
		return s.Term.Teams[i].Total, true
	}
	patrol, known := s.Patrols[patrolID]
	return patrol.LastTotal, known
}
