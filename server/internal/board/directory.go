package board

import (
	"cmp"
	"context"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/server/internal/push"
)

const (
	// rosterLife bounds how long it takes to notice a profile that changed with no sign-in.
	rosterLife   = time.Minute
	loginsAtOnce = 500
)

// Directory finds the leaders of a section among the stored logins. Those are
// stored by user, so it reads them all, when it is asked and at most once for
// each sign-in or minute. It is safe for concurrent use.
type Directory struct {
	records credentials.Store
	logins  *credentials.Manager
	rosters recent[struct{}, roster]
}

// NewDirectory returns a directory of the logins in records.
func NewDirectory(records credentials.Store, logins *credentials.Manager, events *push.Bus) *Directory {
	d := &Directory{records: records, logins: logins, rosters: recent[struct{}, roster]{life: rosterLife}}
	events.Subscribe(func(e push.Event) {
		if e.Kind == push.SessionChanged || e.Kind == push.Missed {
			d.rosters.forget()
		}
	})
	return d
}

// roster is the directory at one time. It includes leaders whose logins are revoked.
type roster struct {
	// leaders has the user ids of each section.
	leaders                   map[int64][]int64
	sectionNames, leaderNames map[int64]string
}

func (d *Directory) roster(ctx context.Context) (roster, error) {
	return d.rosters.get(ctx, struct{}{}, func(ctx context.Context, _ struct{}) (roster, error) {
		r := roster{leaders: map[int64][]int64{}, sectionNames: map[int64]string{}, leaderNames: map[int64]string{}}
		for after := int64(0); ; {
			page, err := d.records.List(ctx, after, loginsAtOnce)
			if err != nil || len(page) == 0 {
				return r, err
			}
			for _, login := range page {
				after, r.leaderNames[login.UserID] = login.UserID, login.Name
				for _, section := range login.Sections {
					r.leaders[section.ID], r.sectionNames[section.ID] = append(r.leaders[section.ID], login.UserID), section.Name
				}
			}
		}
	})
}

// anyLive reports whether any of these leaders has a login that OSM has not ended.
func (d *Directory) anyLive(ctx context.Context, userIDs []int64) (bool, error) {
	for _, userID := range userIDs {
		if ended, err := d.logins.NeedsSignIn(ctx, userID); !ended {
			return err == nil, err
		}
	}
	return false, nil
}

// signInAdvice says who can mend a section that no login can read.
func (r roster) signInAdvice(sectionID int64) string {
	return "A leader of " + cmp.Or(r.sectionNames[sectionID], "this section") + " must sign in again."
}
