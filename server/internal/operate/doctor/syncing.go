package doctor

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/sqlcreds"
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
	unsynced, err := ledger.Awards(ctx, scoresync.Filter{Statuses: scoresync.UnsyncedStatuses()})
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

	const counts = "%d on their way, %d waiting for a sign-in, %d in conflict, %d failed"
	if len(overdue)+len(revoked)+len(conflicts)+len(failed) == 0 {
		d.ok("awards", counts, len(pending), 0, 0, 0)
		return nil
	}
	d.print(Warn, "awards", counts, len(pending), len(revoked), len(conflicts), len(failed))
	names, namesErr := sectionNames(ctx, db)
	admission, admissionErr := d.storedAdmission(ctx, db)
	var held, stranded []scoresync.Award
	for _, award := range revoked {
		if _, removed := admission.RemovedUsers[award.UserID]; removed {
			stranded = append(stranded, award)
		} else {
			held = append(held, award)
		}
	}
	d.advise(overdue, names, "overdue by an hour or more: check that the server is running and can reach OSM",
		"waiting for over an hour to reach OSM", "Check that OSM's own site works, and that the server's computer is online. The points are kept, and go by themselves.")
	d.advise(held, names, "held: the leader who gave them must sign in again",
		"waiting for a leader to sign in", askToSignIn)
	d.advise(stranded, names, "held for a leader who has been removed: another leader must undo them in History, and give them again",
		"from a removed leader that cannot reach OSM", "Ask a leader of that section to open History, undo each award that says \"On the server\", and give those points again.")
	d.advise(conflicts, names, "in conflict: a leader must answer the question in History",
		"that may or may not be in OSM", "Ask a leader of that section to open the app, tap Check, and answer its question.")
	d.advise(failed, names, "failed: a leader must try them again or discard them in History",
		"that did not reach OSM", "Ask a leader of that section to open the app, tap Check, and try again or discard.")
	return errors.Join(namesErr, admissionErr)
}

// advise says, for each section that has some of the awards, what they need: first as a line of doctor's, then in plain words.
func (d *doctor) advise(awards []scoresync.Award, names map[int64]string, line, state, advice string) {
	counts := map[int64]int{}
	for _, award := range awards {
		counts[award.SectionID]++
	}
	for _, sectionID := range slices.Sorted(maps.Keys(counts)) {
		d.warn("awards", "section %d has %d %s", sectionID, counts[sectionID], line)
		noun := "awards"
		if counts[sectionID] == 1 {
			noun = "award"
		}
		d.inPlainWords(fmt.Sprintf("%s has %d %s %s.", cmp.Or(names[sectionID], fmt.Sprint("Section ", sectionID)), counts[sectionID], noun, state), advice)
	}
}

func sectionNames(ctx context.Context, db *sql.DB) (map[int64]string, error) {
	store, err := sqlcreds.New(ctx, db)
	if err != nil {
		return nil, err
	}
	names := map[int64]string{}
	for login, err := range credentials.All(ctx, store) {
		if err != nil {
			return nil, err
		}
		for _, section := range login.Sections {
			names[section.ID] = section.Name
		}
	}
	return names, nil
}
