package scoresync

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
	"github.com/patrolsync/patrolsync/ratelimit"
)

const (
	// editedFor is how long after an edit in OSM a section is taken to be in use there.
	editedFor = 30 * time.Minute
	// longestPace is the longest time between passes that extra reads may cause.
	// With the pass itself, an award then still reaches OSM within a minute.
	longestPace = 52 * time.Second
)

var errPaced = errors.New("the award waits for the next pass, so that the login's calls to OSM last the hour")

// pace decides which logins must sit out this run so that their budgets last,
// and reports whether the batch is still a reason to read OSM.
//
// A message is put off only the first time that it could go. When it comes back, its login goes
// ahead whatever has been spent meanwhile, so that no section can starve another.
func (r *run) pace(ctx context.Context, batch []outbox.Delivery) bool {
	r.paces = map[int64]ratelimit.Pace{}
	var waiting []Award
	for _, userID := range pick.Distinct(r.awards, userOf) {
		r.paces[userID] = r.cfg.OSM.Pace(ctx, userID)
	}
	for _, d := range batch {
		a := r.delivered[d.ID]
		r.checking = r.checking || a == nil || a.bound()
		if a != nil && a.Status.Owed() && !r.gathers(a) && r.paced(a.UserID) {
			waiting = append(waiting, *a)
		}
	}
	// If the messages cannot be read, the logins wait for their pace once more.
	entries, _ := r.messagesOf(ctx, waiting)
	for _, a := range waiting {
		if entry := entries[a.MessageID]; entry.LastError != "" && entry.ErrorCode != codeGathering {
			r.paces[a.UserID] = ratelimit.Pace{PerCall: r.paces[a.UserID].PerCall}
		}
	}
	return r.checking || len(waiting) == 0 || slices.ContainsFunc(batch, func(d outbox.Delivery) bool {
		a := r.delivered[d.ID]
		return a.Status.Owed() && !r.gathers(a) && !r.paced(a.UserID)
	})
}

// paced reports whether the login sits out this run.
func (r *run) paced(userID int64) bool { return !r.paces[userID].Next.IsZero() }

// mayRead reports whether the pace lets the login read OSM. The check of an open write cannot wait.
func (r *run) mayRead(userID int64) bool { return !r.paced(userID) || r.checking && r.inDoubt() }

// planReads sets how many writes may share one read of OSM.
//
// An edit that comes between a read and a write of its patrol is overwritten. So
// where someone has been editing, each write gets a read of its own, or as many do
// as the budget can pay for without making awards wait over a minute.
func (r *run) planReads(ctx context.Context) {
	var sums [][2]int64
	var perCall time.Duration
	for _, a := range pick.Where(r.awards, func(a *Award) bool { return a.free() && !r.gathers(a) && !r.paced(a.UserID) }) {
		sum := [2]int64{a.PatrolID, a.UserID}
		if r.cfg.Coalesce == CoalesceSection {
			sum[1] = 0
		}
		if perCall = max(perCall, r.paces[a.UserID].PerCall); !slices.Contains(sums, sum) {
			sums = append(sums, sum)
		}
	}
	reads := len(sums)
	if perCall > 0 {
		reads = min(reads, int(longestPace/perCall)-len(sums))
	}
	if reads < 2 {
		return
	}
	// If the history cannot be read, the section is taken to be quiet.
	edits, _ := r.cfg.Ledger.Awards(ctx, Filter{SectionIDs: []int64{r.sectionID}, SeenInOSM: true, From: r.now().Add(-editedFor), Limit: 1})
	if len(edits) > 0 {
		r.writesPerRead = (len(sums) + reads - 1) / reads
	}
}

// readIsOld reports whether OSM must be read again before the next write.
func (r *run) readIsOld() bool {
	return r.cfg.Now().Sub(r.readAt) > maxReadAge || r.writesPerRead > 0 && r.writesSinceRead >= r.writesPerRead
}
