package memledger

import (
	"context"
	"slices"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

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
