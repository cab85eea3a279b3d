package scoresync

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"
)

// Opening is the totals with which a term began. A reset begins it again, with none.
// It is the zero value until a section's first reset or end of term.
type Opening struct {
	At time.Time `json:"at,omitzero"`
	// Totals has those other than 0, by patrol id.
	Totals map[int64]int64 `json:"totals,omitempty"`
}

// EndedTerm is a term that is over, and to which a leader's standings can still belong.
type EndedTerm struct {
	ID      int64   `json:"id"`
	Name    string  `json:"name"`
	Opening Opening `json:"opening,omitzero"`
	// Automatic says that its standings were saved for it, and that no leader has saved any since.
	Automatic bool `json:"automatic,omitempty"`
}

// carry fills in what the patrols that have no Since yet brought into the term.
//
// A leader can also reset a total on OSM's own site. That shows as an edit to zero or, if
// they gave points there before the next read, as one that takes off most of what was carried.
func (o Opening) carry(standings *Standings, edits []Award) {
	for i := range standings.Patrols {
		p := &standings.Patrols[i]
		if !p.Since.IsZero() {
			continue
		}
		p.Carried, p.Since = o.Totals[p.PatrolID], o.At
		for _, edit := range slices.Backward(edits) {
			inTerm := edit.PatrolID == p.PatrolID && !edit.MadeAt.Before(o.At) && !edit.MadeAt.After(standings.SavedAt)
			if inTerm && (*edit.After == 0 || p.Carried > 0 && edit.Points < 0 && *edit.After < p.Carried/2) {
				p.Carried, p.Since = 0, edit.MadeAt
			}
		}
	}
}

// resetInOSM returns, by patrol id, the first of the edits that took a term's points to zero. The edits are newest first.
// It returns none unless they did that to most of the patrols with points, since a single total may be zeroed as a penalty.
func (s SectionState) resetInOSM(edits []Award) map[int64]Award {
	zeroed, others := map[int64]Award{}, 0
	for _, edit := range edits {
		if *edit.After == 0 && *edit.Before != s.Term.Opening.Totals[edit.PatrolID] {
			zeroed[edit.PatrolID] = edit
		}
	}
	for id := range s.Term.Names {
		if _, ok := zeroed[id]; !ok && s.patrol(id).LastTotal != 0 {
			others++
		}
	}
	if len(zeroed) <= max(1, others) {
		return nil
	}
	return zeroed
}

// editsSince returns the changes of a section's totals that were seen in OSM, newest first.
func (s *Service) editsSince(ctx context.Context, sectionID int64, from time.Time) ([]Award, error) {
	return s.cfg.Ledger.Awards(ctx, Filter{SectionIDs: []int64{sectionID}, SeenInOSM: true, From: from})
}

// complete makes standings those of a term that began with the opening. Patrols that have
// been emptied or deleted are added with their last totals, if they had scored in it.
func (s *Service) complete(ctx context.Context, standings *Standings, state SectionState, opening Opening) error {
	opening, err := s.withUnreset(ctx, standings.SectionID, opening)
	if err != nil {
		return err
	}
	for id, name := range state.Term.Gone {
		if total := state.patrol(id).LastTotal; total != 0 && total != opening.Totals[id] && standings.index(id) < 0 {
			standings.Patrols = append(standings.Patrols, Standing{PatrolID: id, Name: name, Total: total})
		}
	}
	edits, err := s.editsSince(ctx, standings.SectionID, opening.At)
	opening.carry(standings, edits)
	standings.Patrols = ranked(standings.Patrols)
	return err
}

// withUnreset adds to an opening the totals that its reset did not take to zero, because OSM never got those awards.
func (s *Service) withUnreset(ctx context.Context, sectionID int64, opening Opening) (Opening, error) {
	unsent, err := s.cfg.Ledger.Awards(ctx, Filter{
		SectionIDs: []int64{sectionID}, Statuses: []Status{StatusFailed, StatusDiscarded}, From: opening.At, To: opening.At.Add(time.Microsecond),
	})
	totals := map[int64]int64{}
	maps.Copy(totals, opening.Totals)
	for _, a := range unsent {
		if a.Reset {
			totals[a.PatrolID] = -a.Points
		}
	}
	return Opening{At: opening.At, Totals: totals}, err
}

// inferCarried fills in Carried and Since for standings that were saved with no Opening
// on record, from the standings before them. The list is newest first.
func (s *Service) inferCarried(ctx context.Context, sectionID int64, list []Standings) error {
	edits, err := s.editsSince(ctx, sectionID, time.Time{})
	var opening Opening
	var previous *Standings
	totals := map[int64]int64{}
	for i := range slices.Backward(list) {
		one := &list[i]
		switch {
		case one.Sum != nil:
			continue
		case previous == nil:
		case previous.Reset:
			opening, totals = Opening{At: previous.SavedAt}, map[int64]int64{}
		case previous.TermID != one.TermID && !one.sameTotals(*previous):
			opening = Opening{At: previous.SavedAt, Totals: maps.Clone(totals)}
		}
		opening.carry(one, edits)
		for _, p := range one.Patrols {
			totals[p.PatrolID] = p.Total
		}
		previous = one
	}
	return err
}

// endsLastTerm reports whether a leader's standings belong to the term that is over, and not
// to the one that has begun since. Their name decides, or else whether any total has moved.
func (t TermState) endsLastTerm(standings Standings) bool {
	switch {
	case t.Ended == nil:
		return false
	case t.Over || strings.EqualFold(standings.Name, t.Ended.Name):
		return true
	case strings.EqualFold(standings.Name, t.Term.Name):
		return false
	}
	return t.unmoved(standings.Patrols)
}

// unmoved reports whether there are points, and all of them are as the last term left them.
func (t TermState) unmoved(patrols []Standing) bool {
	return len(nonZero(patrols)) > 0 && !slices.ContainsFunc(patrols, func(p Standing) bool { return p.Total != t.Opening.Totals[p.PatrolID] })
}

// TermToEnd returns the name to offer for standings that are saved now, or "" if the section has no term.
// It is the last term's while the totals are as that term left them. If nobody ended that term, it
// stays so for the first two weeks of the next, since leaders often reset after the first night's awards.
func (s *Service) TermToEnd(ctx context.Context, userID, sectionID int64) (string, error) {
	if _, err := s.cfg.Cache.Authorize(ctx, userID, sectionID); err != nil {
		return "", err
	}
	state, err := s.section(ctx, sectionID)
	t := state.Term
	if err != nil || t.Ended == nil {
		return t.Term.Name, err
	}
	shown, err := s.CachedScores(ctx, sectionID)
	if err != nil {
		return "", err
	}
	now := Standings{SectionID: sectionID, SavedAt: s.now(), Patrols: standingsOf(shown)}
	err = s.complete(ctx, &now, state, t.Opening)
	starts, _, _ := t.Term.Span(s.cfg.Cache.Zone())
	carries := slices.ContainsFunc(now.Patrols, func(p Standing) bool { return p.Carried != 0 })
	if t.unmoved(now.Patrols) || carries && t.Ended.Automatic && now.SavedAt.Sub(starts) < lastWeeks {
		return t.Ended.Name, err
	}
	return t.Term.Name, err
}
