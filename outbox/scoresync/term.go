package scoresync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// lastWeeks is how long before a term's end a reset is taken to have ended it.
// The last meeting is seldom on the last day that OSM gives.
const lastWeeks = 14 * 24 * time.Hour

// TermState is the record that serialises a section's standings, resets and undos.
// Ledgers store it as JSON, and its maps are never changed in place.
type TermState struct {
	SectionID int64 `json:"-"`
	// Version counts changes. It is 0 for a section with no record.
	Version int64 `json:"-"`

	// Term is the last one in which the section was read. Over is set once it has ended.
	Term osmclient.Term `json:"term,omitzero"`
	Over bool           `json:"over,omitempty"`
	// Names has, by id, the patrols that had members at NamedAt, and those that have lost theirs and still have points.
	Names   map[int64]string `json:"names,omitempty"`
	NamedAt time.Time        `json:"namedAt,omitzero"`
	// Gone has, by id, those that have left Names lately, as when they are deleted.
	Gone map[int64]string `json:"gone,omitempty"`
	// Opening is that of the running term, or of the next if Term is over.
	Opening Opening `json:"opening,omitzero"`
	// Ended is the last term that is over, until there is a reset or the next has standings.
	Ended *EndedTerm `json:"ended,omitempty"`
	// Saved has, by patrol id, the totals other than 0 of the term's latest standings.
	Saved map[int64]int64 `json:"saved,omitempty"`

	// ResetAt and ResetTermID say when the last reset was. ResetSeq is the Seq of the newest award before it.
	ResetAt     time.Time `json:"resetAt,omitzero"`
	ResetTermID int64     `json:"resetTermId,omitempty"`
	ResetSeq    int64     `json:"resetSeq,omitempty"`

	// Teams are the patrols of a [GameSection], which has no terms.
	Teams []Team `json:"teams,omitempty"`
}

func (t TermState) next() *TermState {
	t.Version++
	t.Teams = slices.Clone(t.Teams)
	return &t
}

// followTerm brings state's record of the term up to date with a read of OSM. If
// the term has ended and no leader ended it, that saves the ledger's totals as its
// standings. They are still the last ones seen in the term, because every read
// comes here before it changes any, so an error must stop the caller from doing so.
func (s *Service) followTerm(ctx context.Context, state *SectionState, reading patrolcache.Reading) error {
	now, zone := s.now(), s.cfg.Cache.Zone()
	was, change := state.Term, Change{Term: state.Term.next()}
	next := change.Term
	current, _, running := osmclient.Section{Terms: reading.Terms}.CurrentTerm(now, zone)

	ending := false
	if was.Term.ID != 0 && !was.Over {
		i := slices.IndexFunc(reading.Terms, func(t osmclient.Term) bool { return t.ID == was.Term.ID })
		if i >= 0 {
			next.Term = cleanTerm(reading.Terms[i])
		}
		// A term that is no longer listed may only be missing from an old profile, unless another has replaced it.
		_, ends, _ := next.Term.Span(zone)
		if ending = !now.Before(ends) || i < 0 && running; ending {
			next.Over = true
			// Points that were given after a reset in the last weeks count in the next term.
			if was.ResetTermID != was.Term.ID || now.Sub(was.ResetAt) >= lastWeeks && ends.Sub(was.ResetAt) >= lastWeeks {
				if err := s.endTerm(ctx, *state, now, earliest(ends, now), &change); err != nil {
					return err
				}
			}
		}
	}
	if running && (next.Term.ID == 0 || next.Over) {
		if next.Term, next.Over = cleanTerm(current), false; current.ID != was.Term.ID {
			next.Saved = nil
		}
	}
	if !reading.RepliedAt.Before(was.NamedAt) {
		next.rename(state.namesOf(reading.Patrols), reading.RepliedAt)
	}
	if next.Term == was.Term && next.Over == was.Over && maps.Equal(next.Names, was.Names) {
		return nil
	}

	if err := s.store(ctx, change); err != nil {
		if !ending {
			return nil // No total is at stake, and the next read tries again.
		}
		return err
	}
	if state.Term = *next; change.Standings != nil {
		s.reportStandings(ctx, *change.Standings)
	}
	return nil
}

// endTerm puts in the change the ledger's totals, as the next term's opening and, unless a leader has saved them, as standings.
// If the totals were reset on OSM's own site in the term's last weeks, the term ended there, as it would at a reset here.
func (s *Service) endTerm(ctx context.Context, state SectionState, now, ends time.Time, change *Change) error {
	was, next := state.Term, change.Term
	edits, err := s.editsSince(ctx, was.SectionID, latest(was.Opening.At, ends.Add(-lastWeeks)))
	if err != nil {
		return err
	}
	zeroed := state.resetInOSM(edits)
	last := Standings{SectionID: was.SectionID, TermID: was.Term.ID, Name: next.Term.Name, SavedAt: now}
	next.Opening = Opening{At: now, Totals: map[int64]int64{}}
	if len(zeroed) > 0 {
		// The edits belong to neither term.
		inOrder := slices.SortedFunc(maps.Values(zeroed), func(a, b Award) int { return a.MadeAt.Compare(b.MadeAt) })
		last.SavedAt, next.Opening.At = inOrder[0].MadeAt.Add(-time.Microsecond), inOrder[len(inOrder)-1].MadeAt.Add(time.Microsecond)
	}
	for id, p := range state.Patrols {
		total := p.LastTotal
		if edit, ok := zeroed[id]; ok {
			total = *edit.Before
		} else if total != 0 {
			next.Opening.Totals[id] = total
		}
		if name, named := was.Names[id]; named {
			last.Patrols = append(last.Patrols, Standing{PatrolID: id, Name: name, Total: total})
		}
	}
	if err := s.complete(ctx, &last, state, was.Opening); err != nil {
		return err
	}
	if totals := nonZero(last.Patrols); len(totals) > 0 && !maps.Equal(totals, was.Saved) {
		last.ID = s.cfg.NewID()
		last.Key, change.Standings, next.Saved = last.ID, &last, totals
	}
	next.Ended = nil
	if len(zeroed) == 0 {
		next.Ended = &EndedTerm{ID: was.Term.ID, Name: last.Name, Opening: was.Opening, Automatic: change.Standings != nil}
	}
	next.Gone = maps.Clone(was.Gone)
	maps.DeleteFunc(next.Gone, func(id int64, _ string) bool { return last.index(id) < 0 })
	return nil
}

// rename replaces Names, and keeps those that are no longer in it in Gone.
func (t *TermState) rename(names map[int64]string, at time.Time) {
	gone := map[int64]string{}
	maps.Copy(gone, t.Gone)
	maps.Copy(gone, t.Names)
	maps.DeleteFunc(gone, func(id int64, _ string) bool { _, named := names[id]; return named })
	t.Names, t.NamedAt, t.Gone = names, at, gone
}

func cleanTerm(t osmclient.Term) osmclient.Term {
	t.Name = text.Clean(t.Name, maxNameBytes)
	return t
}

func (s SectionState) namesOf(patrols []osmclient.Patrol) map[int64]string {
	names := make(map[int64]string, len(patrols))
	for _, p := range patrols {
		if s.lists(p, p.Points) {
			names[p.ID] = text.Clean(p.Name, maxNameBytes)
		}
	}
	return names
}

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
func (s *Service) reset(ctx context.Context, standings Standings, firstSent time.Time, req StandingsRequest) error {
	r, err := s.newRun(ctx, standings.SectionID)
	if err != nil {
		return err
	}
	if firstSent.Before(r.ledger.RestoredAt) {
		return resetMayBeMade()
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
	for id := range r.totals {
		if s.mayHaveTwin(firstSent, req.FirstAttemptAge > 0) && r.ledger.inGap(Award{PatrolID: id, FirstSentAt: firstSent}) {
			return resetMayBeMade()
		}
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
	if req.IfCertain {
		if err := r.checkCertain(ctx, nil); err != nil {
			return err
		}
	}

	standings.SavedAt = s.now()
	change := Change{Term: r.ledger.Term.next(), Database: r.ledger.Database}
	change.Term.ResetAt = standings.SavedAt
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
	if err := s.commitStandings(ctx, standings, r.ledger, change); err != nil {
		return err
	}
	if len(change.Added) > 0 {
		notify(s.cfg.Observer.Accepted, len(change.Added))
	}
	return nil
}

func resetMayBeMade() error {
	return &UnsettledError{Problem: "This server may have been restored from a backup since you asked, so the reset may have been made. Check the totals, and start again if need be."}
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
			award := r.resetAward(*standings, id, name, seen.Points)
			award.FirstSentAt = latest(award.CreatedAt, r.ledger.Start.Horizon)
			change.Messages = append(change.Messages, r.attachMessage(&award))
			change.Added = append(change.Added, award)
		}
	}
	return nil
}

// resetAward returns the award that takes one patrol's total to zero.
func (s *Service) resetAward(reset Standings, patrolID int64, name string, total int64) Award {
	return Award{
		ID: s.cfg.NewID(), BatchID: reset.ID, SectionID: reset.SectionID, PatrolID: patrolID, PatrolName: name,
		Points: -total, Note: "Reset", Reset: true, UserID: reset.UserID, UserName: reset.UserName,
		CreatedAt: reset.SavedAt, MadeAt: reset.SavedAt, Status: StatusPending,
	}
}

// checkSettled returns an *UnsettledError unless OSM's totals have all that they
// are going to get. A failed award is no obstacle, unless it is a reset or an undo:
// a retry would take points off the new term that only the old one had.
func (r *run) checkSettled(ctx context.Context) error {
	unsynced, err := r.cfg.Ledger.Awards(ctx, Filter{SectionIDs: []int64{r.sectionID}, Statuses: UnsyncedStatuses()})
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
