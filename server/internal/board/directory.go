package board

import (
	"cmp"
	"context"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const (
	// rosterLife bounds how long it takes to notice a profile that changed with no sign-in.
	rosterLife   = time.Minute
	loginsAtOnce = 500
)

// Directory finds the leaders of a section among the stored logins. Those are
// stored by user, so it reads them all, when it is asked and at most once for
// each sign-in or minute. That only says who to ask about: whether one of them
// may use the section now is for [scores.Access]. It is safe for concurrent use.
type Directory struct {
	records credentials.Store
	rights  scores.Access
	rosters recent[struct{}, roster]
}

// NewDirectory returns a directory of the logins in records.
func NewDirectory(records credentials.Store, rights scores.Access, events *push.Bus) *Directory {
	d := &Directory{records: records, rights: rights, rosters: recent[struct{}, roster]{life: rosterLife}}
	events.Subscribe(func(e push.Event) {
		if e.Kind == push.SessionChanged || e.Kind == push.Missed {
			d.rosters.forget()
		}
	})
	return d
}

// roster is what the stored profiles said at one time.
type roster struct {
	// listed has, by section, the users whose profiles list it. Their logins may
	// be revoked, their group not allowed, or the section refused them by OSM.
	listed                    map[int64][]int64
	sectionNames, leaderNames map[int64]string
}

func (d *Directory) roster(ctx context.Context) (roster, error) {
	return d.rosters.get(ctx, struct{}{}, func(ctx context.Context, _ struct{}) (roster, error) {
		r := roster{listed: map[int64][]int64{}, sectionNames: map[int64]string{}, leaderNames: map[int64]string{}}
		for after := int64(0); ; {
			page, err := d.records.List(ctx, after, loginsAtOnce)
			if err != nil || len(page) == 0 {
				return r, err
			}
			for _, login := range page {
				after, r.leaderNames[login.UserID] = login.UserID, login.Name
				for _, section := range login.Sections {
					r.listed[section.ID], r.sectionNames[section.ID] = append(r.listed[section.ID], login.UserID), section.Name
				}
			}
		}
	})
}

// canRead reports whether any leader of a section has a login that OSM has not ended.
func (d *Directory) canRead(ctx context.Context, r roster, sectionID int64) (bool, error) {
	for _, userID := range r.listed[sectionID] {
		ended, err := d.rights.Logins.NeedsSignIn(ctx, userID)
		if err != nil {
			return false, err
		}
		if ended {
			continue
		}
		if leaders, err := d.rights.Leading(ctx, sectionID, userID); err != nil || len(leaders) > 0 {
			return err == nil, err
		}
	}
	return false, nil
}

// signInAdvice says who can mend a section that no login can read.
func (r roster) signInAdvice(sectionID int64) string {
	return "A leader of " + cmp.Or(r.sectionNames[sectionID], "this section") + " must sign in again."
}
