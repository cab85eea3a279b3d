package board

import (
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// dayBegins is the hour at which one night's points end and the next's begin. A night can so run past midnight.
const dayBegins = 4

// Morning returns the start of the day that is some days after the one under way. now must be in the schedule's zone.
func Morning(now time.Time, days int) time.Time {
	if now.Hour() < dayBegins {
		days--
	}
	year, month, day := now.Date()
	return time.Date(year, month, day+days, dayBegins, 0, 0, 0, now.Location())
}

// PlaceScores returns the score of each place, lowest first.
func PlaceScores(results []scores.Patrol) []int64 {
	return slices.Compact(slices.Sorted(slices.Values(httpapi.List(results, func(p scores.Patrol) int64 { return p.Score }))))
}

// LastPlaces returns the patrols in the last n places, in name order.
func LastPlaces(results []scores.Patrol, n int) []scores.Patrol {
	shown := PlaceScores(results)[:n]
	return slices.DeleteFunc(append([]scores.Patrol{}, results...), func(p scores.Patrol) bool { return !slices.Contains(shown, p.Score) })
}

// ShowsTonight reports whether the scores on show, or those to be revealed, are tonight's points.
func ShowsTonight(d scores.Display) bool {
	if d.Hiding.Revealed > 0 || d.Hiding.Saved != nil {
		return d.Hiding.Tonight
	}
	return d.Tonight()
}
