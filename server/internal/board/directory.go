package board

import (
	"cmp"
	"context"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// rosterLife bounds how long it takes to notice a profile that changed with no sign-in.
const rosterLife = time.Minute

// Directory finds the leaders of a section among the stored logins. Those are
// stored by user, so it reads them all, when it is asked and at most once for
// each sign-in or minute. That only says who to ask about: whether one of them
// may use the section now is for [scores.Access]. It is safe for concurrent use.
type Directory struct {
	records credentials.Store
	rights  scores.Access
	rosters Recent[struct{}, Roster]
}

// NewDirectory returns a directory of the logins in records.
func NewDirectory(records credentials.Store, rights scores.Access, events *push.Bus) *Directory {
	d := &Directory{records: records, rights: rights, rosters: Recent[struct{}, Roster]{Life: rosterLife}}
	events.Subscribe(func(e push.Event) {
		if e.Kind == push.SessionChanged || e.Kind == push.Missed {
			d.rosters.Forget()
		}
	})
	return d
}

// Roster is what the stored profiles said at one time.
type Roster struct {
	// Listed has, by section, the users whose profiles list it. Their logins may
	// be revoked, their group not allowed, or the section refused them by OSM.
	Listed                    map[int64][]int64
	SectionNames, LeaderNames map[int64]string
}

// Roster returns what the stored profiles say. Callers share it, and must not change it.
func (d *Directory) Roster(ctx context.Context) (Roster, error) {
	return d.rosters.Get(ctx, struct{}{}, func(ctx context.Context, _ struct{}) (Roster, error) {
		r := Roster{Listed: map[int64][]int64{}, SectionNames: map[int64]string{}, LeaderNames: map[int64]string{}}
		for login, err := range credentials.All(ctx, d.records) {
			if err != nil {
				return r, err
			}
			r.LeaderNames[login.UserID] = login.Name
			for _, section := range login.Sections {
				r.Listed[section.ID], r.SectionNames[section.ID] = append(r.Listed[section.ID], login.UserID), section.Name
			}
		}
		return r, nil
	})
}

// WhyUnreadable tells a leader why no login can read a section. It returns "" if one can.
func (d *Directory) WhyUnreadable(ctx context.Context, r Roster, sectionID int64) (string, error) {
	for _, userID := range r.Listed[sectionID] {
		ended, err := d.rights.Logins.NeedsSignIn(ctx, userID)
		if err != nil {
			return "", err
		}
		if ended {
			continue
		}
		if leaders, err := d.rights.Leading(ctx, sectionID, userID); err != nil || len(leaders) > 0 {
			return "", err
		}
	}
	suspended, err := d.rights.Suspended(ctx, sectionID, r.Listed[sectionID]...)
	if suspended {
		return r.SectionNames[sectionID] + " is in a group that is not allowed on this server, so the board cannot show it.", nil
	}
	return r.SignInAdvice(sectionID), err
}

// SignInAdvice says who can mend a section that no login can read.
func (r Roster) SignInAdvice(sectionID int64) string {
	return "A leader of " + cmp.Or(r.SectionNames[sectionID], "this section") + " must sign in again."
}

// Managers returns the leaders of a board's home sections or, if it has none, the leader whose board it is.
func (d *Directory) Managers(ctx context.Context, r Roster, b Board) (managers []int64, err error) {
	homes := b.Homes()
	if len(homes) == 0 {
		return []int64{b.UserID}, nil
	}
	for _, id := range homes {
		leaders, err := d.rights.Leading(ctx, id, r.Listed[id]...)
		if err != nil {
			return nil, err
		}
		managers = append(managers, leaders...)
	}
	return managers, nil
}
