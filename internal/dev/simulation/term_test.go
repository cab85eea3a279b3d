package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// endTerm has up to three leaders reset one section at about the same time, each with a key of their own.
func (s *sim) endTerm() {
	sectionID := oneOf(s, s.patrols...).sectionID
	for range oneOf(s, 1, 2, 3) {
		s.sending++
		s.resets++
		label := fmt.Sprint("reset ", s.resets)
		req := scoresync.StandingsRequest{UserID: s.anyLeaderOf(sectionID), SectionID: sectionID, Key: label, Name: label, Reset: true}
		s.after(s.between(0, oneOf(s, time.Millisecond, 3*time.Second)), label, func() {
			s.deliver(label, func(n *node) (scoresync.Receipt, error) {
				_, receipt, err := n.SaveStandings(n.on(label), req)
				if _, unsettled := errors.AsType[*scoresync.UnsettledError](err); unsettled || errors.Is(err, scoresync.ErrAlreadyReset) {
					err = nil
				}
				return receipt, err
			}, func(receipt scoresync.Receipt) {
				s.reached["refused reset"] = s.reached["refused reset"] || receipt.BatchID == ""
			})
		})
	}
}

func (s *sim) standings(sectionID int64) []scoresync.Standings {
	return must(s.ledger.Standings(s.ctx, sectionID))
}

// noteResets leaves the patrols that have been reset to totalOverTerms.
func (s *sim) noteResets() {
	for _, p := range s.patrols {
		if s.endOfTerm && len(s.standings(p.sectionID)) > 0 {
			p.disturbed, s.reached["reset"] = true, true
		}
	}
}

// totalOverTerms returns the sum of a patrol's saved totals and OSM's present one.
// It checks that no award is in two of them, and that none has been taken off a
// term which never had it, as a second reset or an undo across one would do.
func (s *sim) totalOverTerms(p *patrol) (sum int64) {
	totals := []int64{s.osm.Total(p.sectionID, p.id)}
	for _, saved := range s.standings(p.sectionID) {
		if i := slices.IndexFunc(saved.Patrols, func(one scoresync.Standing) bool { return one.PatrolID == p.id }); saved.Reset {
			totals = append(totals, saved.Patrols[i].Total)
		}
	}
	if len(totals) == 1 {
		return totals[0]
	}
	totals[len(totals)-1] -= p.start
	var counted int64
	for _, total := range totals {
		bits := total * p.sign
		if bits < 0 || bits&counted != 0 {
			s.fail("patrol %d has the totals %v over its terms, newest first", p.id, totals)
		}
		counted, sum = counted|bits, sum+total
	}
	return sum + p.start
}

// checkSeen checks that each change seen in OSM holds an edit, and that no edit is recorded twice.
func (s *sim) checkSeen(p *patrol) {
	if s.unannounced() {
		return // The writes of the lost history are changes seen in OSM too.
	}
	var recorded int64
	for _, row := range must(s.ledger.Awards(s.ctx, scoresync.Filter{PatrolID: p.id, SeenInOSM: true})) {
		_, before := p.decode(*row.Before)
		_, after := p.decode(*row.After)
		if recorded, s.reached["edit seen"] = recorded+after-before, true; after <= before || recorded > p.editsMade {
			s.fail("patrol %d is said to have been edited from %d to %d", p.id, *row.Before, *row.After)
		}
	}
}

func (g gatedLedger) StandingsByKey(ctx context.Context, userID int64, key string) (saved scoresync.Standings, found bool, err error) {
	err = exec(ctx, g.n, "standings "+key, func(ctx context.Context) (err error) {
		saved, found, err = g.Ledger.StandingsByKey(ctx, userID, key)
		return err
	})
	return saved, found && err == nil, err
}

// noResetCheck commits a reset whatever has happened since its read.
type noResetCheck struct{ scoresync.Ledger }

func (l noResetCheck) Commit(ctx context.Context, change scoresync.Change) error {
	if change.Standings != nil {
		term := *change.Term
		term.Version = must(l.Section(ctx, term.SectionID)).Term.Version + 1
		change.Term, change.Patrols = &term, nil
	}
	return l.Ledger.Commit(ctx, change)
}

// noResetSeq forgets which awards came before a reset.
func noResetSeq(change *scoresync.Change) {
	if change.Term != nil {
		change.Term = new(*change.Term)
		change.Term.ResetSeq = 0
	}
}
