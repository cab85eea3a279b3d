package memledger

import (
	"maps"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// needs reports whether an award keeps a leader from being forgotten.
func (l *Ledger) needs(userID int64) bool {
	for _, a := range l.awards {
		if a.BlocksForget(userID) {
			return true
		}
	}
	return false
}

// forget carries out Change.Forget.
func (l *Ledger) forget(userID int64) {
	games := scoresync.GameSection(userID)
	delete(l.terms, games)
	maps.DeleteFunc(l.awards, func(_ string, a scoresync.Award) bool { return a.SectionID == games })
	maps.DeleteFunc(l.batches, func(key batchKey, _ scoresync.Batch) bool { return key.userID == games })
	for id, a := range l.awards {
		if a.UserID == userID && a.UserName != scoresync.ForgottenName {
			a.UserName, a.Revision = scoresync.ForgottenName, a.Revision+1
		}
		if a.Resolution.UserID == userID && a.Resolution.UserName != scoresync.ForgottenName {
			a.Resolution.UserName, a.Revision = scoresync.ForgottenName, a.Revision+1
		}
		if a.Undo.UserID == userID {
			a.Undo.UserName = scoresync.ForgottenName
		}
		l.awards[id] = a
	}
	for i, s := range l.standings {
		if s.UserID == userID {
			l.standings[i].UserName = scoresync.ForgottenName
		}
	}
}
