package leavers

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Known is a leader whom the server knows of.
type Known struct {
	UserID int64
	// Name is empty for one who is known only by a helper's awards.
	Name string
	// Login is nil if none is stored, as after some weeks away.
	Login              *credentials.Account
	Caretaker, Removed bool
}

// All returns, in order of id, each leader who has a login or a role, or who is named in the history. It reads the whole history.
func (l Leavers) All(ctx context.Context) ([]Known, error) {
	names, err := scores.GameOwners(ctx, l.db)
	if err != nil {
		return nil, err
	}
	inHistory, err := scoresync.LeaderNames(ctx, l.ledger)
	if err != nil {
		return nil, err
	}
	for userID, name := range inHistory {
		names[userID] = cmp.Or(name, names[userID])
	}
	maps.DeleteFunc(names, func(_ int64, name string) bool { return name == scoresync.ForgottenName })
	admission, err := l.groups.Admission(ctx)
	if err != nil {
		return nil, err
	}
	record, err := l.care.Get(ctx)
	if err != nil {
		return nil, err
	}
	maps.Copy(names, admission.RemovedUsers)
	maps.Copy(names, record.Caretakers)
	logins := map[int64]*credentials.Account{}
	for login, err := range credentials.All(ctx, l.Logins) {
		if err != nil {
			return nil, err
		}
		names[login.UserID], logins[login.UserID] = login.Name, &login.Account
	}
	var all []Known
	for _, userID := range slices.Sorted(maps.Keys(names)) {
		_, removed := admission.RemovedUsers[userID]
		all = append(all, Known{UserID: userID, Name: names[userID], Login: logins[userID], Caretaker: record.Has(userID), Removed: removed})
	}
	return all, nil
}

// Find returns the one of All who has an id.
func (l Leavers) Find(ctx context.Context, userID int64) (leader Known, found bool, err error) {
	all, err := l.All(ctx)
	if i := slices.IndexFunc(all, func(k Known) bool { return k.UserID == userID }); i >= 0 {
		return all[i], true, nil
	}
	return leader, false, err
}

// List prints All as a table.
func (l Leavers) List(ctx context.Context, out io.Writer) error {
	all, err := l.All(ctx)
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "USER ID\tNAME\tLOGIN\tSECTIONS") // Flush reports a failure to write.
	for _, leader := range all {
		login, role := "none\t", ""
		if leader.Login != nil {
			var sections []string
			for _, section := range leader.Login.Sections {
				sections = append(sections, section.Name)
			}
			login = fmt.Sprintf("used %s\t%q", leader.Login.UsedAt.UTC().Format(time.DateOnly), sections)
		}
		if leader.Removed {
			role = " (removed)"
		} else if leader.Caretaker {
			role = " (caretaker)"
		}
		_, _ = fmt.Fprintf(table, "%d\t%q\t%s%s\n", leader.UserID, leader.Name, login, role)
	}
	return table.Flush()
}

// Appoint makes a known leader a caretaker, lets them in again if they were removed, and returns their name.
func (l Leavers) Appoint(ctx context.Context, userID int64) (name string, err error) {
	leader, found, err := l.Find(ctx, userID)
	if !found {
		return "", cmp.Or(err, fmt.Errorf("user %d is not known here, so nothing was changed: have them sign in to the app once. `patrolsync leaders` then lists their id", userID))
	}
	if err := l.groups.ReadmitUser(ctx, userID); err != nil {
		return "", err
	}
	return leader.Name, l.care.Appoint(ctx, userID, leader.Name)
}
