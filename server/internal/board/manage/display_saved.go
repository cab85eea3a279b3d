package manage

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

// savedResults returns one of a section's saved standings, ready for a reveal.
func (r Routes) savedResults(ctx context.Context, userID, sectionID int64, id string) (saved scores.SavedResults, err error) {
	var list []scoresync.Standings
	if sectionID != scores.GameTeams {
		list, err = r.Standings(ctx, userID, sectionID)
	}
	i := slices.IndexFunc(list, func(one scoresync.Standings) bool { return one.ID == id })
	switch {
	case errors.Is(err, patrolcache.ErrNoAccess):
		return saved, signin.Forbidden()
	case err != nil:
		return saved, err
	case i < 0:
		return saved, httpapi.Invalid("This section has no such standings. Another leader may have deleted them.").About("standingsId")
	}
	saved.ID, saved.Name = id, list[i].Name
	for _, p := range list[i].Patrols {
		saved.Results = append(saved.Results, scores.ToPatrol(scoresync.Score{PatrolID: p.PatrolID, Name: p.Name, Score: p.Total}))
	}
	// Their order must not give the places away.
	slices.SortFunc(saved.Results, func(a, b scores.Patrol) int {
		return strings.Compare(strings.ToLower(a.Name)+"\x00"+a.ID, strings.ToLower(b.Name)+"\x00"+b.ID)
	})
	return saved, nil
}

// readySaved hides the scores for a reveal of saved standings. If they were hidden already, they stay so after it.
func readySaved(d *scores.Display, saved scores.SavedResults, sectionName string, now time.Time) {
	again := d.Hiding.AgainUntil
	if d.Hiding.Saved == nil && d.Hiding.Revealed == 0 {
		again = d.Hiding.Until
	}
	d.Hiding = scores.Hiding{Until: board.Morning(now, 1).UTC(), AgainUntil: again, SectionName: sectionName, Saved: &saved}
}
