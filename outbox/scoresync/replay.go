package scoresync

import (
	"cmp"
	"slices"
	"time"
)

// The ledger records a patrol's totals in the order of its writes, but people think of
// awards in the order in which they were made. This file walks the recorded totals to
// learn what each row added and what no row explains, and then sorts that by time.

// timeline is one patrol's entries, in the order in which they reached its total.
type timeline struct {
	entries []Entry
	// opening and total are the recorded totals before the first entry and after the last.
	opening, total int64
	// setAt is when the total was last set, as opposed to added to. No later entry counts from before it.
	setAt time.Time
	// countsFrom has the At of each award that moved the total, by its id.
	countsFrom map[string]time.Time
}

// arrival is a row at the time when it moved the total in OSM.
type arrival struct {
	Award
	at time.Time
	// lateWrite marks the move that a correction is about, and not the correction itself.
	lateWrite bool
}

// countedByHand reports whether the award is applied because a leader answered "already counted".
func (a Award) countedByHand() bool {
	return a.Status == StatusApplied && a.Resolution.Action == ActionCounted
}

// replay returns the timeline of a patrol's rows, which are in the order of their Seq. If none has a total, it starts at present.
func replay(rows []Award, present int64, now time.Time) *timeline {
	arrivals, others := arrivalsOf(rows)
	line := &timeline{opening: present, countsFrom: map[string]time.Time{}}
	for _, a := range slices.Backward(arrivals) {
		if a.lateWrite {
			line.opening += a.Points
		} else {
			line.opening = *a.Before
		}
	}
	line.total = line.opening

	var unexplained int64
	for i := range arrivals {
		line.bringForward(arrivals[i:])
		switch a := arrivals[i]; {
		case !a.lateWrite:
			if moved := line.moveTo(*a.Before, a.at); moved != 0 || i > 0 && !arrivals[i-1].at.Equal(a.at) {
				unexplained = moved
			}
			line.total += a.Points
			line.add(a.Award, a.at)
		case unexplained != -a.Points:
			// Otherwise the totals of the awards that the late write carried have shown the move already.
			line.moveTo(line.total-a.Points, a.at)
		default:
			unexplained = 0
		}
	}
	for _, a := range others {
		if a.Status.Owed() && !a.Undo.Waiting {
			line.add(a, now)
		} else {
			line.entries = append(line.entries, Entry{Award: a, At: a.MadeAt})
		}
	}
	return line
}

// arrivalsOf returns the rows that moved the total in OSM, in the order in which they did, and the others.
//
// An award that was counted by hand arrived just before the edit that put it in doubt. If there
// was no such edit and its totals are unknown, its points are part of some other change.
func arrivalsOf(rows []Award) (arrivals []arrival, others []Award) {
	edits := map[string]arrival{}
	for _, a := range rows {
		if a.SeenInOSM {
			edits[a.ID] = arrival{Award: a, at: a.MadeAt}
		}
	}
	for _, a := range slices.Backward(rows) {
		if a.Correction {
			arrivals = append(arrivals, arrival{Award: a, at: a.MadeAt, lateWrite: true})
		}
		switch edit, doubted := edits[a.Resolution.WriteID]; {
		case a.SeenInOSM:
			arrivals = append(arrivals, arrival{Award: a, at: a.MadeAt})
		case doubted && a.countedByHand():
			a.Before, a.After = new(*edit.Before-a.Points), edit.Before
			edit.Before = a.Before
			arrivals, edits[edit.ID] = append(arrivals, arrival{Award: a, at: edit.at}), edit
		case a.Status == StatusApplied && a.Before != nil:
			arrivals = append(arrivals, arrival{Award: a, at: a.AppliedAt})
		default:
			others = append(others, a)
		}
	}
	slices.Reverse(others)
	slices.SortStableFunc(arrivals, func(a, b arrival) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.Seq, b.Seq)) })
	return arrivals, others
}

// bringForward puts first, of the arrivals that share the earliest time, one that starts from the present total.
// An edit stays behind an award that it put in doubt and that was counted by hand, whatever their totals.
func (l *timeline) bringForward(arrivals []arrival) {
	for i, a := range arrivals {
		if first := arrivals[0]; !a.at.Equal(first.at) || first.countedByHand() && first.Resolution.WriteID == a.ID {
			return
		}
		if !a.lateWrite && *a.Before == l.total {
			copy(arrivals[1:], arrivals[:i])
			arrivals[0] = a
			return
		}
	}
}

// add appends the entry of a row that reached the total at a time, or is owed.
func (l *timeline) add(a Award, arrived time.Time) {
	at := latest(a.MadeAt, latest(l.setAt, l.countsFrom[a.Undoes]))
	if a.Correction {
		at = arrived // Its MadeAt is that of the late write.
	}
	if a.SeenInOSM || a.Reset && a.Status == StatusApplied {
		l.setAt = at
	}
	l.countsFrom[a.ID] = at
	l.entries = append(l.entries, Entry{Award: a, At: at, Change: a.Points})
}

// moveTo appends an entry for the difference, if a recorded total is not what the rows so far make it. It returns the difference.
func (l *timeline) moveTo(total int64, at time.Time) int64 {
	from := l.total
	if total != from {
		l.total, l.setAt = total, at
		l.entries = append(l.entries, Entry{At: at, Change: total - from, Award: Award{
			Points: total - from, Note: "Changed in OSM", SeenInOSM: true, Status: StatusApplied, Before: &from, After: &total, MadeAt: at, AppliedAt: at,
		}})
	}
	return total - from
}

// over returns the total at the start of a period, and the period's entries with their totals, oldest first.
func (l *timeline) over(period Period) (opening int64, entries []Entry) {
	slices.SortStableFunc(l.entries, func(a, b Entry) int { return a.At.Compare(b.At) })
	opening, total := l.opening, l.opening
	for _, entry := range l.entries {
		total += entry.Change
		if entry.Total = total; entry.At.Before(period.From) {
			opening = total
		} else if period.contains(entry.At) {
			entries = append(entries, entry)
		}
	}
	return opening, entries
}
