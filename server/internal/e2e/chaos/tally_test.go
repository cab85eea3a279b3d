//go:build linux

package chaos

import (
	"fmt"
	"net/http"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
)

type tally struct{ accepted, applied, lost, doubled int }

// tally matches each point of OSM's totals with an award. Every award is worth
// one, so a total of n is the steps 1 to n, and each must be the "after" of a
// different accepted award. An award with no step of its own is lost, and a step
// with no award is a double; a sum alone would let the two cancel out.
func (r *run) tally() tally {
	t := tally{accepted: len(r.accepted), lost: len(r.accepted)}
	for _, section := range r.cluster.OSM.Sections() {
		history := r.history(section.ID)
		for _, patrol := range r.cluster.OSM.Patrols(section.ID) {
			steps, keys := map[int64]bool{}, map[string]bool{}
			for _, a := range history {
				if a.PatrolID != fmt.Sprint(patrol.ID) || a.Status != scoresync.StatusApplied {
					continue
				}
				t.applied++
				if r.accepted[a.Note] == patrol.ID && !keys[a.Note] && *a.After <= patrol.Points {
					steps[*a.After], keys[a.Note] = true, true
				}
			}
			t.lost -= len(steps)
			t.doubled += int(patrol.Points) - len(steps)
		}
	}
	return t
}

func (r *run) history(sectionID int64) (awards []leader.Award) {
	for cursor := ""; ; {
		path := fmt.Sprintf("/api/admin/sections/%d/awards?limit=500&cursor=%s", sectionID, cursor)
		page := servertest.Decode[leader.AwardPage](r.leader(osmtest.Leader, 0).Get(path).Want(http.StatusOK))
		if awards = append(awards, page.Awards...); page.Next == nil {
			return awards
		}
		cursor = *page.Next
	}
}
