package scoresync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
)

// ErrAlreadyReset means that the section has been reset since the request was first
// sent, or earlier if every total is still zero.
var ErrAlreadyReset = errors.New("scoresync: the totals have been reset already")

// UnsettledError means that a section's totals are not certain enough to reset. Nothing was stored.
type UnsettledError struct {
	// Problem says in a leader's words what to wait for, or to do first.
	Problem string
}

// Error implements error.
func (e *UnsettledError) Error() string { return e.Problem }

// reset reads OSM, and commits the standings with an opposite award for each total.
//
// The commit is against the versions that were noted before the read, so it fails
// if a write, an undo or another reset has begun since. A submission that is
// accepted meanwhile moves no version, and is simply the first of the new term.
func (s *Service) reset(ctx context.Context, standings Standings, firstSent time.Time) error {
	r, err := s.newRun(ctx, standings.SectionID)
	if err != nil {
		return err
	}
	if firstSent.Before(r.ledger.RestoredAt) {
		return &UnsettledError{Problem: "This server has been restored from a backup since you asked, so the reset may have been made. Check the totals, and start again if need be."}
	}
	// This check only saves a read. The one below is of the state that the commit is against.
	if err := r.checkSettled(ctx); err != nil {
		return err
	}
	if err := r.readAs(ctx, standings.UserID); err != nil {
		return err
	}
	if err := r.observe(ctx); err != nil {
		return err
	}
	// This is read before the check, so that every award up to it is known to be settled.
	newest, err := s.cfg.Ledger.Awards(ctx, Filter{SectionIDs: []int64{r.sectionID}, Limit: 1})
	if err != nil {
		return err
	}
	if err := r.checkSettled(ctx); err != nil {
		return err
	}
	if firstSent.Before(r.ledger.Term.ResetAt) {
		return ErrAlreadyReset // Whatever the totals hold now belongs to the new term.
	}

	standings.SavedAt = s.now()
	change := Change{Term: r.ledger.Term.next()}
	change.Term.ResetAt, change.Term.ResetTermID = standings.SavedAt, change.Term.Term.ID
	if len(newest) > 0 {
		change.Term.ResetSeq = newest[0].Seq
	}
	if err := r.zeroTotals(&standings, &change); err != nil {
		return err
	}
	if len(change.Added) > 0 {
		change.Batch = &Batch{ID: standings.ID, Key: standings.ID, CreatedAt: standings.SavedAt}
	} else if !r.ledger.Term.ResetAt.IsZero() {
		return ErrAlreadyReset
	}
	if err := s.commitStandings(ctx, standings, change); err != nil {
		return err
	}
	if len(change.Added) > 0 {
		notify(s.cfg.Observer.Accepted, len(change.Added))
	}
	return nil
}

// zeroTotals puts the totals that the run has read in the standings, and their opposites in the change.
func (r *run) zeroTotals(standings *Standings, change *Change) error {
	for _, id := range slices.Sorted(maps.Keys(r.totals)) {
		seen, record := r.totals[id], r.patrol(id)
		name := text.Clean(seen.Name, maxNameBytes)
		if seen.PointsUnreadable {
			if record.LastTotal != 0 {
				return &UnsettledError{Problem: fmt.Sprintf("OSM has no readable total for %s. Set its points in OSM first.", name)}
			}
			continue
		}
		change.Patrols = append(change.Patrols, *record.next(seen.Points, nil))
		if seen.Members > 0 || seen.Points != 0 {
			standings.Patrols = append(standings.Patrols, Standing{PatrolID: id, Name: name, Total: seen.Points})
		}
		if seen.Points != 0 {
			award := Award{
				ID: r.cfg.NewID(), BatchID: standings.ID, SectionID: r.sectionID, PatrolID: id, PatrolName: name,
				Points: -seen.Points, Note: "Reset", Reset: true, UserID: standings.UserID, UserName: standings.UserName,
				CreatedAt: standings.SavedAt, MadeAt: standings.SavedAt, Status: StatusPending,
			}
			change.Messages = append(change.Messages, r.attachMessage(&award))
			change.Added = append(change.Added, award)
		}
	}
	return nil
}

// checkSettled returns an *UnsettledError unless OSM's totals have all that they
// are going to get. A failed award is no obstacle, unless it is a reset or an undo:
// a retry would take points off the new term that only the old one had.
func (r *run) checkSettled(ctx context.Context) error {
	unsynced, err := r.cfg.Ledger.Awards(ctx, Filter{SectionIDs: []int64{r.sectionID}, Statuses: append(owedStatuses(), attentionStatuses()...)})
	some := func(test func(Award) bool) bool { return slices.ContainsFunc(unsynced, test) }
	switch {
	case err != nil:
		return err
	case some(func(a Award) bool { return a.Reset && a.Status.Owed() }):
		return &UnsettledError{Problem: "Another reset is still on its way to OSM."}
	case some(func(a Award) bool { return a.Reset }):
		return &UnsettledError{Problem: "Part of the last reset needs an answer. Settle it in the history first."}
	case some(func(a Award) bool { return a.Status == StatusConflict }):
		return &UnsettledError{Problem: "An award may or may not be in OSM's total. Settle it in the history first."}
	case some(func(a Award) bool { return a.Undoes != "" && a.Status == StatusFailed }):
		return &UnsettledError{Problem: "An undo has failed. Settle it in the history first."}
	case some(func(a Award) bool { return a.Status == StatusAuthRevoked }):
		return &UnsettledError{Problem: "An award waits for its leader to sign in again. Ask them to, or undo it in the history."}
	case some(func(a Award) bool { return a.Status.Owed() }) || len(r.ledger.Owed) > 0:
		return &UnsettledError{Problem: "Some points are still on their way to OSM. Try again when they have arrived."}
	}
	return nil
}

// excludeReset returns ErrBeforeReset if a reset keeps the award from being undone.
// Otherwise it returns the record to commit with the undo, so that of an undo
// and a reset at once, the second to commit sees the first.
func (s *Service) excludeReset(ctx context.Context, award Award) (*TermState, error) {
	state, err := s.section(ctx, award.SectionID)
	if err == nil && (award.Reset || award.Seq <= state.Term.ResetSeq) {
		err = ErrBeforeReset
	}
	return state.Term.next(), err
}

// followReset marks the awards from before the section's last reset as not undoable.
func (s *Service) followReset(ctx context.Context, sectionID int64, awards []Award) error {
	state, err := s.section(ctx, sectionID)
	for i, a := range awards {
		awards[i].Undoable = a.Undoable && a.Seq > state.Term.ResetSeq
	}
	return err
}
