package doctor

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sqlledger"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/ratelimit/sqllimit"
)

// overdueAfter is how long an award may wait, beyond the debounce, before someone should look.
const overdueAfter = time.Hour

// checkSyncing reports whatever keeps awards from OSM.
func (d *doctor) checkSyncing(ctx context.Context, db *sql.DB) {
	d.failed("block", d.checkBlock(ctx, db))
	d.failed("awards", d.checkAwards(ctx, db))
}

func (d *doctor) checkBlock(ctx context.Context, db *sql.DB) error {
	blocks, err := sqllimit.NewBlocks(ctx, db)
	if err != nil {
		return err
	}
	block, blocked, err := blocks.Get(ctx)
	if blocked {
		return fmt.Errorf("OSM blocked the application at %s (%s): once OSM has lifted that, run `patrolsync unblock`",
			block.Since.UTC().Format(time.RFC3339), block.Reason)
	}
	if err == nil {
		d.ok("block", "OSM has not blocked the application")
	}
	return err
}

func (d *doctor) checkAwards(ctx context.Context, db *sql.DB) error {
	store, err := sqlstore.New(ctx, db)
	if err != nil {
		return err
	}
	ledger, err := sqlledger.New(ctx, db, store)
	if err != nil {
		return err
	}
	unsynced, err := ledger.Awards(ctx, scoresync.Filter{Statuses: unsyncedStatuses()})
	if err != nil {
		return err
	}
	byStatus := map[scoresync.Status][]scoresync.Award{}
	for _, award := range unsynced {
		byStatus[award.Status] = append(byStatus[award.Status], award)
	}
	pending, revoked := byStatus[scoresync.StatusPending], byStatus[scoresync.StatusAuthRevoked]
	conflicts, failed := byStatus[scoresync.StatusConflict], byStatus[scoresync.StatusFailed]
	overdue := slices.DeleteFunc(slices.Clone(pending), func(a scoresync.Award) bool {
		return time.Since(a.CreatedAt) < overdueAfter+d.cfg.Debounce
	})

	say := d.ok
	if len(overdue)+len(revoked)+len(conflicts)+len(failed) > 0 {
		say = d.warn
	}
	say("awards", "%d on their way, %d waiting for a sign-in, %d in conflict, %d failed", len(pending), len(revoked), len(conflicts), len(failed))
	d.advise(overdue, "overdue by an hour or more: check that the server is running and can reach OSM")
	d.advise(revoked, "held: the leader who gave them must sign in again")
	d.advise(conflicts, "in conflict: a leader must answer the question in History")
	d.advise(failed, "failed: a leader must try them again or discard them in History")
	return nil
}

// advise says, for each section that has some of the awards, what they need.
func (d *doctor) advise(awards []scoresync.Award, advice string) {
	counts := map[int64]int{}
	for _, award := range awards {
		counts[award.SectionID]++
	}
	for _, sectionID := range slices.Sorted(maps.Keys(counts)) {
		d.warn("awards", "section %d has %d %s", sectionID, counts[sectionID], advice)
	}
}

// unsyncedStatuses are those of the awards that are not in OSM and may yet be.
func unsyncedStatuses() []scoresync.Status {
	return []scoresync.Status{scoresync.StatusPending, scoresync.StatusAuthRevoked, scoresync.StatusConflict, scoresync.StatusFailed}
}
