package simulation

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// undo has up to three leaders take back one award from the history, whatever its state.
func (s *sim) undo() {
	offered := slices.DeleteFunc(s.awards(), func(a scoresync.Award) bool { return !a.Undoable })
	if len(offered) == 0 {
		return
	}
	// The newest are the likeliest to be on their way.
	s.undoAward(offered[s.rand.IntN(min(len(offered), oneOf(s, 3, 100)))])
}

// checkBurst checks that a tap is in no write while it can still be undone. Only a reset may cut that time short.
func (s *sim) checkBurst(a scoresync.Award) {
	if a.Burst == "" || a.Undoes != "" || s.endOfTerm || time.Since(a.CreatedAt) > 4*time.Second {
		return
	}
	s.reached["tap undone in time"] = s.reached["tap undone in time"] || a.Reason == scoresync.ReasonUndone
	if a.Status.Owed() && a.WriteID != "" {
		s.fail("tap %s is being written %s after it was accepted", a.Note, time.Since(a.CreatedAt))
	}
}

func (s *sim) undoAward(a scoresync.Award) {
	for range oneOf(s, 1, 2, 3) {
		s.sending++
		s.undos++
		label := fmt.Sprint("undo ", s.undos)
		s.after(s.between(0, oneOf(s, time.Millisecond, 3*time.Second)), label, func() { s.sendUndo(a, label) })
	}
}

func (s *sim) sendUndo(a scoresync.Award, label string) {
	p, first := s.patrol(a.PatrolID), time.Now()
	p.undoAsked |= p.bit(a)
	req := scoresync.UndoRequest{AwardID: a.ID, UserID: s.anyLeaderOf(a.SectionID), Background: s.chance(0.3)}
	var refused bool
	s.deliver(label, func(n *node) (scoresync.Receipt, error) {
		req.FirstAttemptAge = time.Since(first)
		receipt, err := n.Undo(n.on(label), req)
		if refused = errors.Is(err, scoresync.ErrBeforeReset); refused || errors.Is(err, scoresync.ErrNotFound) {
			return receipt, nil
		}
		return receipt, err
	}, func(receipt scoresync.Receipt) {
		if receipt.Undone == nil {
			if !s.restored && !refused {
				s.fail("award %s was not found", a.Note)
			}
			return
		}
		s.checkSameBatch("undo of "+a.ID, receipt)
		p.undoAccepted |= p.bit(a)
		if receipt.Unapplied == 0 && !p.disturbed && !s.unannounced() && p.bits&p.bit(a) != 0 {
			s.fail("the undo of %s is said to be done, but OSM has the award", a.Note)
		}
	})
}
