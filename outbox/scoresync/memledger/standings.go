package memledger

import (
	"cmp"
	"context"
	"slices"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

func (l *Ledger) commitStandings(change scoresync.Change) {
	if s := change.Standings; s != nil {
		l.standings = append(l.standings, *s)
	}
	l.standings = slices.DeleteFunc(l.standings, func(s scoresync.Standings) bool { return slices.Contains(change.DeleteStandings, s.ID) })
	for i, s := range l.standings {
		if name, renamed := change.RenameStandings[s.ID]; renamed {
			l.standings[i].Name, l.standings[i].FirstName = name, cmp.Or(s.FirstName, s.Name)
		}
	}
}

// Standings implements scoresync.Ledger.
func (l *Ledger) Standings(_ context.Context, sectionID int64) (list []scoresync.Standings, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range slices.Backward(l.standings) {
		if s.SectionID == sectionID {
			s.Patrols = slices.Clone(s.Patrols)
			list = append(list, s)
		}
	}
	return list, nil
}

// StandingsByKey implements scoresync.Ledger.
func (l *Ledger) StandingsByKey(_ context.Context, userID int64, key string) (scoresync.Standings, bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, found := l.standingsByKey(userID, key)
	s.Patrols = slices.Clone(s.Patrols)
	return s, found, nil
}

func (l *Ledger) standingsByKey(userID int64, key string) (scoresync.Standings, bool) {
	if i := slices.IndexFunc(l.standings, func(s scoresync.Standings) bool { return s.UserID == userID && s.Key == key }); i >= 0 {
		return l.standings[i], true
	}
	return scoresync.Standings{}, false
}
