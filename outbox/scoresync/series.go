package scoresync

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// seriesSlots is how many stretches of time a long series is thinned to. Each keeps up to three steps.
const seriesSlots = 200

// Series is one patrol's total over a period.
type Series struct {
	PatrolID int64
	Name     string
	// Opening is the total at the start of the period.
	Opening int64
	// Steps are oldest first. There are at most 600: where there were more, each short
	// stretch of time keeps its lowest total, its highest and its last.
	Steps []Step
}

// Step is a total, and the time from which it held.
type Step struct {
	At    time.Time
	Total int64
}

// Series returns the totals of a [Service.Statement], for a chart. It has each
// of the section's patrols, and those since removed whose total moved in the period.
func (s *Service) Series(ctx context.Context, userID, sectionID int64, period Period) (all []Series, _ error) {
	steps, nextApplied := map[int64][]Step{}, map[int64]time.Time{}
	for entry, err := range s.Statement(ctx, userID, sectionID, period) {
		if err != nil {
			return nil, err
		}
		own := steps[entry.PatrolID]
		switch {
		case entry.BroughtForward:
			slices.Reverse(own)
			all = append(all, Series{PatrolID: entry.PatrolID, Name: entry.PatrolName, Opening: entry.Total, Steps: thin(own)})
		case entry.ID == "" && nextApplied[entry.PatrolID].Equal(entry.At):
			// This total is only inferred from the award that follows it. OSM may never have shown it.
		case entry.Change != 0:
			steps[entry.PatrolID] = append(own, Step{At: entry.At, Total: entry.Total})
			nextApplied[entry.PatrolID] = entry.AppliedAt
		}
	}
	return all, nil
}

func thin(steps []Step) (kept []Step) {
	if len(steps) <= 3*seriesSlots {
		return steps
	}
	slot := steps[len(steps)-1].At.Sub(steps[0].At)/seriesSlots + 1
	byTotal := func(a, b Step) int { return cmp.Compare(a.Total, b.Total) }
	for len(steps) > 0 {
		n, _ := slices.BinarySearchFunc(steps, steps[0].At.Add(slot), func(s Step, end time.Time) int { return s.At.Compare(end) })
		low, high := slices.Index(steps, slices.MinFunc(steps[:n], byTotal)), slices.Index(steps, slices.MaxFunc(steps[:n], byTotal))
		for _, i := range slices.Compact([]int{min(low, high), max(low, high), n - 1}) {
			kept = append(kept, steps[i])
		}
		steps = steps[n:]
	}
	return kept
}
