package scoresync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
)

var (
	// ErrNotUndoable means that the award is itself an undo or a correction, or is as ErrBeforeReset or TeamDeletedError says.
	ErrNotUndoable = errors.New("scoresync: the award cannot be undone")
	// ErrBeforeReset means that the award is part of a reset, or came before one. It is also an ErrNotUndoable.
	ErrBeforeReset = fmt.Errorf("%w, since the totals have been reset", ErrNotUndoable)
)

var errUndoLost = errors.New("scoresync: the ledger has gone back in time and lost the undo, so repeat it")

// Undo is a leader's request to take an award back. An award has at most one.
//
// The request is kept apart from its effect, which depends on what becomes of the
// award. One that is known not to be in OSM is discarded. One that is applied
// gets an opposite award. Until either is so, the undo waits.
type Undo struct {
	// ID is also the id of the opposite award, if one is ever needed.
	ID       string
	UserID   int64
	UserName string
	// MadeAt is when the leader asked, and FirstAttemptAt when their client first sent that.
	MadeAt, FirstAttemptAt time.Time
	// BelowZero is that of the UndoRequest. An opposite award, which has no undo, uses this
	// field alone: it is set if the request had it, or once ReasonBelowZero is answered with ActionRetry.
	BelowZero bool
	// Waiting is true until the award has been discarded or its opposite made.
	Waiting bool
}

// UndoRequest asks for an award to be undone.
type UndoRequest struct {
	AwardID string
	// UserID is any leader of the award's section. An opposite award is sent with their login.
	UserID int64
	// Helper is set if one of that leader's helpers asks. They can undo only their own awards.
	Helper Helper
	// Age and FirstAttemptAge are as in a Submission.
	Age, FirstAttemptAge time.Duration
	// Background makes Undo return without waiting for OSM.
	Background bool
	// BelowZero says that the leader has agreed to a negative total. Otherwise the opposite fails with ReasonBelowZero
	// if the total has been set to zero in OSM since the award, or has been lowered there and would become negative.
	BelowZero bool
}

// CanUndo reports whether to offer a leader Undo for the award.
func (a Award) CanUndo() bool { return a.Undoable && a.Undo.ID == "" && a.Status != StatusDiscarded }

// undoNote returns the note of the opposite of an award.
func undoNote(points int64, note string) string {
	if note != "" {
		note = " · " + note
	}
	runes := []rune(fmt.Sprintf("Undo of %+d%s", points, note))
	return string(runes[:min(len(runes), MaxNoteLength)])
}

// Undo takes an award back, so that it nets to nothing in OSM whatever becomes
// of it. It needs no key: any repeat, by any leader, is the same undo. If the
// opposite award has failed and been discarded, a repeat sends it again.
//
// Once it returns a Receipt the undo is accepted, and it waits for the result as
// Submit does. After an error other than ErrNotFound, ErrNotUndoable, ErrNotOwn,
// *InvalidError or patrolcache.ErrNoAccess, repeat the call.
func (s *Service) Undo(ctx context.Context, req UndoRequest) (Receipt, error) {
	arrived := s.now()
	if err := cmp.Or(req.Helper.check(), cleanAges(&req.Age, &req.FirstAttemptAge)); err != nil {
		return Receipt{}, err
	}
	award, account, err := s.awardFor(ctx, req.UserID, req.AwardID)
	if err != nil {
		return Receipt{}, err
	}
	if req.Helper.ID != "" && (award.HelperID != req.Helper.ID || award.UserID != req.UserID) {
		return Receipt{}, ErrNotOwn
	}
	if award.Undoes != "" || award.Correction {
		return Receipt{}, ErrNotUndoable
	}

	undo := Undo{
		ID: s.cfg.NewID(), UserID: req.UserID, UserName: text.Clean(cmp.Or(req.Helper.Name, account.Name), maxNameBytes),
		MadeAt: arrived.Add(-req.Age), FirstAttemptAt: arrived.Add(-req.FirstAttemptAge), BelowZero: req.BelowZero, Waiting: true,
	}
	first, err := s.requestUndo(ctx, award, undo)
	if err != nil {
		return Receipt{}, err
	}
	receipt := Receipt{Replayed: !first, Undone: &award}
	if !receipt.Replayed {
		s.announce(ctx, award.SectionID)
	}
	if err := s.reviewUndo(ctx, &receipt); err != nil {
		return Receipt{}, err
	}
	for len(receipt.Awards) == 1 && receipt.Awards[0].Status == StatusDiscarded {
		if err := s.renewUndo(ctx, &receipt, undo); err != nil {
			return Receipt{}, err
		}
	}
	if !req.Background {
		s.await(ctx, award.SectionID, &receipt, s.reviewUndo)
	}
	return receipt, nil
}

// requestUndo stores the undo on the award, and reports false if that has one already.
func (s *Service) requestUndo(ctx context.Context, award Award, undo Undo) (first bool, err error) {
	for err == nil && award.Undo.ID == "" {
		change := Change{Undos: map[string]Undo{award.ID: undo}}
		if change.Term, err = s.excludeReset(ctx, award); err == nil && isGame(award.SectionID) {
			// A game's totals are in the same record, so its undo has nothing to wait for.
			undo.Waiting = false
			change.Undos[award.ID] = undo
			s.addOpposite(&change, award, oppositeOf(award, undo))
			change.Batch.UserID, err = award.SectionID, change.Term.apply(change.Added)
		}
		if err == nil {
			err = s.store(ctx, change)
		}
		if !errors.Is(err, ErrStale) {
			return err == nil, err
		}
		award, err = s.Award(ctx, award.ID)
	}
	return false, err
}

// checkUndo returns why a reset or the deletion of its game team keeps an award from being undone, or nil.
func (t TermState) checkUndo(award Award) error {
	switch {
	case award.Reset || award.Seq <= t.ResetSeq:
		return ErrBeforeReset
	case isGame(award.SectionID) && t.team(award.PatrolID) < 0:
		return &TeamDeletedError{Name: award.PatrolName}
	}
	return nil
}

// excludeReset returns the error of checkUndo, or else the record to commit with the
// undo, so that of an undo and a reset at once, the second to commit sees the first.
func (s *Service) excludeReset(ctx context.Context, award Award) (*TermState, error) {
	state, err := s.section(ctx, award.SectionID)
	return state.Term.next(), cmp.Or(err, state.Term.checkUndo(award))
}

// reviewUndo carries the receipt's undo out if that is possible now, and reads its present state.
func (s *Service) reviewUndo(ctx context.Context, receipt *Receipt) error {
	award, err := s.Award(ctx, receipt.Undone.ID)
	for err == nil && award.undoIsDue() {
		if _, err = s.carryOutUndo(ctx, award); err == nil || errors.Is(err, ErrStale) {
			award, err = s.Award(ctx, award.ID)
		}
	}
	if err != nil {
		return err
	}
	if award.Undo.ID == "" {
		return errUndoLost
	}
	next := Receipt{BatchID: award.Undo.ID, Replayed: receipt.Replayed, Undone: &award}
	if award.Undo.Waiting {
		next.Unapplied, next.Wait = 1, longestWait([]Award{award})
	} else if err := s.review(ctx, &next); err != nil {
		return err
	}
	*receipt = next
	return nil
}

// renewUndo makes the receipt's discarded opposite award owed again, as the award of the leader who now asks.
func (s *Service) renewUndo(ctx context.Context, receipt *Receipt, undo Undo) error {
	opposite := receipt.Awards[0]
	opposite.UserID, opposite.UserName, opposite.Resolution = undo.UserID, undo.UserName, Resolution{}
	if err := s.owe(ctx, &opposite, *receipt.Undone, undo); err != nil {
		return err
	}
	term, err := s.excludeReset(ctx, *receipt.Undone)
	if err != nil {
		return err
	}
	change := Change{Term: term}
	change.agreeBelowZero(opposite.ID, undo.BelowZero)
	if opposite.Status.Owed() {
		change.Messages = append(change.Messages, s.attachMessage(&opposite))
	}
	change.Awards = []Award{opposite}
	if err = s.commit(ctx, change); err != nil && !errors.Is(err, ErrStale) {
		return err
	}
	receipt.Replayed = err != nil // Another leader may have renewed it first.
	return s.reviewUndo(ctx, receipt)
}

// owe makes an award's opposite pending. It makes it a conflict instead if OSM may
// have it already: the undo was first sent before a restore, or the award is older
// than a gap in the history, in which someone else may have undone it.
func (s *Service) owe(ctx context.Context, opposite *Award, award Award, undo Undo) error {
	state, err := s.startedSection(ctx, award.SectionID)
	opposite.moveTo(StatusPending, "")
	if opposite.FirstSentAt = award.firstSent(); undo.FirstAttemptAt.Before(state.RestoredAt) || state.inGap(*opposite) {
		s.quarantine(opposite)
	}
	return err
}

// followOpposites brings the undos of applied awards in line with their opposite
// awards: one whose opposite was discarded is no longer undone.
func (s *Service) followOpposites(ctx context.Context, awards []Award) error {
	undone := map[string]*Award{}
	for i := range awards {
		if a := &awards[i]; a.Status == StatusApplied && a.Undo.ID != "" {
			undone[a.Undo.ID] = a
		}
	}
	if len(undone) == 0 {
		return nil
	}
	opposites, err := s.cfg.Ledger.Awards(ctx, Filter{IDs: slices.Collect(maps.Keys(undone))})
	for _, opposite := range opposites {
		undo := &undone[opposite.ID].Undo
		undo.UserID, undo.UserName = opposite.UserID, opposite.UserName
		if opposite.Status == StatusDiscarded {
			*undo = Undo{}
		}
	}
	return err
}

// undoIsDue reports whether the award has an undo that waits, though it is known whether OSM has the award.
func (a Award) undoIsDue() bool { return a.Undo.Waiting && !a.bound() && a.Status != StatusConflict }

// carryOutUndos carries out the undos that are due in the given sections, or in
// all, and returns the awards that it discarded. Whatever settles an award calls
// it afterwards. It only logs a failure, since the sweep calls it too.
func (s *Service) carryOutUndos(ctx context.Context, sectionIDs ...int64) (discarded []Award) {
	waiting, err := s.oldestFirst(ctx, Filter{SectionIDs: sectionIDs, UndoWaiting: true})
	errs := []error{err}
	for _, award := range pick.Where(waiting, Award.undoIsDue) {
		changed, err := s.carryOutUndo(ctx, award)
		if discarded = append(discarded, changed...); !errors.Is(err, ErrStale) {
			errs = append(errs, err)
		}
	}
	if err := errors.Join(errs...); err != nil && ctx.Err() == nil {
		s.log.WarnContext(ctx, "an undo is left to the next sweep", "event", "undo_failed", "error", err)
	}
	return discarded
}

// carryOutUndo ends the wait of an undo that is due, and returns the award if it discarded it.
func (s *Service) carryOutUndo(ctx context.Context, award Award) ([]Award, error) {
	undo, failed := award.Undo, award.Status == StatusFailed
	award.Undo.Waiting = false
	change := Change{Undos: map[string]Undo{award.ID: award.Undo}}
	switch award.Status {
	case StatusDiscarded:
	case StatusApplied:
		opposite := oppositeOf(award, undo)
		if err := s.owe(ctx, &opposite, award, undo); err != nil {
			return nil, err
		}
		s.addOpposite(&change, award, opposite)
	default:
		// If a worker binds the award first, its revision moves and this commit fails.
		if err := s.discard(ctx, &award, ReasonUndone); err != nil {
			return nil, err
		}
		if award.Status == StatusConflict {
			award.Undo, change.Undos = undo, nil
		}
		change.Awards = []Award{award}
	}
	if err := s.commit(ctx, change); err != nil {
		return nil, err
	}
	if failed {
		s.discardMessages(ctx, award.MessageID)
	}
	return change.Awards, nil
}

// oppositeOf returns the award that takes an applied one back. It has no status yet.
func oppositeOf(award Award, undo Undo) Award {
	return Award{
		ID: undo.ID, SectionID: award.SectionID, PatrolID: award.PatrolID, PatrolName: award.PatrolName,
		Points: -award.Points, Note: undoNote(award.Points, award.Note), UserID: undo.UserID, UserName: undo.UserName,
		MadeAt: undo.MadeAt, Undoes: award.ID, Burst: award.Burst, Undo: Undo{BelowZero: undo.BelowZero},
	}
}

// addOpposite puts an award's opposite in the change. The opposite quotes the
// award's note, so the change is made stale if that note has just been blanked.
func (s *Service) addOpposite(change *Change, award, opposite Award) {
	s.addAward(change, opposite)
	change.Notes = map[string]NoteChange{award.ID: {From: award.Note, To: award.Note}}
}
