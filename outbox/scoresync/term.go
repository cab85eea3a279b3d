package scoresync

import (
	"context"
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
	// Names has, by id, the patrols that had members at NamedAt.
	Names   map[int64]string `json:"names,omitempty"`
	NamedAt time.Time        `json:"namedAt,omitzero"`
	// Saved has, by patrol id, the totals other than 0 of the term's latest standings.
	Saved map[int64]int64 `json:"saved,omitempty"`

	// ResetAt and ResetTermID say when the last reset was. ResetSeq is the Seq of the newest award before it.
	ResetAt     time.Time `json:"resetAt,omitzero"`
	ResetTermID int64     `json:"resetTermId,omitempty"`
	ResetSeq    int64     `json:"resetSeq,omitempty"`
}

func (t TermState) next() *TermState {
	t.Version++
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
			resetAtEnd := was.ResetTermID == was.Term.ID && (now.Sub(was.ResetAt) < lastWeeks || ends.Sub(was.ResetAt) < lastWeeks)
			if last := state.lastTotals(); !resetAtEnd && len(nonZero(last)) > 0 && !maps.Equal(nonZero(last), was.Saved) {
				id := s.cfg.NewID()
				change.Standings = &Standings{ID: id, Key: id, SectionID: was.SectionID, TermID: was.Term.ID, Name: next.Term.Name, SavedAt: now, Patrols: last}
				next.Saved = nonZero(last)
			}
		}
	}
	if running && (next.Term.ID == 0 || next.Over) {
		if next.Term, next.Over = cleanTerm(current), false; current.ID != was.Term.ID {
			next.Saved = nil
		}
	}
	if !reading.RepliedAt.Before(was.NamedAt) {
		next.Names, next.NamedAt = namesOf(reading.Patrols), reading.RepliedAt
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

// lastTotals returns the ledger's totals of the patrols that the term's record names.
func (s SectionState) lastTotals() (list []Standing) {
	for id, name := range s.Term.Names {
		if p, known := s.Patrols[id]; known {
			list = append(list, Standing{PatrolID: id, Name: name, Total: p.LastTotal})
		}
	}
	return ranked(list)
}

func cleanTerm(t osmclient.Term) osmclient.Term {
	t.Name = text.Clean(t.Name, maxNameBytes)
	return t
}

func namesOf(patrols []osmclient.Patrol) map[int64]string {
	names := make(map[int64]string, len(patrols))
	for _, p := range patrols {
		if p.Members > 0 {
			names[p.ID] = text.Clean(p.Name, maxNameBytes)
		}
	}
	return names
}
