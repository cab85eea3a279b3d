package demo

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sqlledger"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

// addPastYear gives each of the group's sections the standings of three terms, and of the year that they make.
func addPastYear(ctx context.Context, databaseURL string, fake *osmtest.Fake) error {
	db, err := sqlstore.Open(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer db.Close()
	store, err := sqlstore.New(ctx, db)
	if err != nil {
		return err
	}
	ledger, err := sqlledger.New(ctx, db, store)
	if err != nil {
		return err
	}
	leader := fake.Profile(osmtest.Leader)
	for _, section := range leader.Sections {
		for _, one := range pastYear(section.ID, fake.Patrols(section.ID)) {
			one.SectionID, one.Key, one.UserID, one.UserName = section.ID, one.ID, leader.UserID, leader.Name
			if err := ledger.Commit(ctx, scoresync.Change{Standings: &one}); err != nil {
				return err
			}
		}
	}
	return nil
}

// pastYear makes up the last school year that ended before the demo's term began.
func pastYear(sectionID int64, patrols []osmclient.Patrol) []scoresync.Standings {
	ends := time.Now().AddDate(0, -8, 0).Year()
	var terms []scoresync.Standings
	var since time.Time
	for i, term := range []struct {
		name   string
		month  time.Month
		totals []int64
	}{
		{"Autumn", time.December - 12, []int64{142, 171, 128, 96, 155, 133}},
		{"Spring", time.March, []int64{164, 118, 164, 139, 102, 127}},
		{"Summer", time.July, []int64{131, 125, 109, 148, 176, 114}},
	} {
		at := time.Date(ends, term.month, 17, 19, 30, 0, 0, time.UTC)
		one := scoresync.Standings{ID: fmt.Sprintf("past-%d-%d", sectionID, i), Name: fmt.Sprint(term.name, " ", at.Year()), SavedAt: at, Reset: true}
		totals := term.totals[:len(patrols)]
		for j, p := range patrols {
			ahead := slices.DeleteFunc(slices.Clone(totals), func(total int64) bool { return total <= totals[j] })
			one.Patrols = append(one.Patrols, scoresync.Standing{PatrolID: p.ID, Name: p.Name, Total: totals[j], Place: len(ahead) + 1, Since: since})
		}
		slices.SortStableFunc(one.Patrols, func(a, b scoresync.Standing) int { return cmp.Compare(a.Place, b.Place) })
		terms, since = append(terms, one), at
	}
	year := scoresync.AddUp(terms, scoresync.ByPoints)
	year.ID, year.Name, year.SavedAt = fmt.Sprintf("past-%d", sectionID), fmt.Sprintf("The year %d–%02d", ends-1, ends%100), since.Add(time.Hour)
	return append(terms, year)
}
