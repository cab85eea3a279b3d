package scoresync

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/patrolsync/patrolsync/patrolcache"
)

// ErrNoStandings means that a section has no standings with the id.
var ErrNoStandings = errors.New("scoresync: no such standings")

// Standings returns a section's saved standings, newest first. It reads the scores
// as Scores does, since that is when a term that nobody ended is saved.
func (s *Service) Standings(ctx context.Context, userID, sectionID int64) ([]Standings, error) {
	if _, err := s.cfg.Cache.Authorize(ctx, userID, sectionID); err != nil {
		return nil, err
	}
	if _, err := s.Scores(ctx, patrolcache.Request{UserID: userID, SectionID: sectionID}); errors.Is(err, patrolcache.ErrNoAccess) {
		return nil, err
	}
	all, err := s.allStandings(ctx, sectionID)
	hidden := slices.Collect(maps.Values(repeated(all)))
	return slices.DeleteFunc(all, func(one Standings) bool { return slices.Contains(hidden, one.ID) }), err
}

// allStandings returns the ledger's, with what each total carried over, and with the terms of each sum under their present names.
func (s *Service) allStandings(ctx context.Context, sectionID int64) ([]Standings, error) {
	all, err := s.cfg.Ledger.Standings(ctx, sectionID)
	if len(all) == 0 {
		return nil, err
	}
	names := make(map[string]string, len(all))
	for i, one := range slices.Backward(all) {
		if names[one.ID] = one.Name; one.Sum == nil {
			continue
		}
		all[i].Sum = &Sum{By: one.Sum.By}
		for _, term := range one.Sum.Terms {
			if name, exists := names[term.ID]; exists {
				term.Name = name
			}
			all[i].Sum.Terms = append(all[i].Sum.Terms, term)
		}
	}
	return all, s.inferCarried(ctx, sectionID, all)
}

// repeated finds the automatic standings that a leader has saved again, by ending a term after
// its last day. Only the leader's are listed. It returns their ids by those of the leader's.
func repeated(newestFirst []Standings) map[string]string {
	ids := map[string]string{}
	var previous Standings
	for _, one := range slices.Backward(newestFirst) {
		if one.Sum != nil {
			continue
		}
		sameTerm := one.TermID == previous.TermID || one.savedAs(previous.SectionID, previous.Name)
		if previous.ID != "" && previous.UserID == 0 && one.UserID != 0 && sameTerm && one.sameTotals(previous) {
			ids[one.ID] = previous.ID
		}
		previous = one
	}
	return ids
}

func (s Standings) sameTotals(other Standings) bool {
	return maps.Equal(nonZero(s.Patrols), nonZero(other.Patrols))
}

// RenameStandings gives saved standings another name, for any leader of their section.
// Its errors include *InvalidError and ErrNoStandings.
func (s *Service) RenameStandings(ctx context.Context, userID, sectionID int64, id, name string) error {
	if err := cleanName(&name); err != nil {
		return err
	}
	return s.changeStandings(ctx, userID, sectionID, id, "renamed", func([]Standings) Change {
		return Change{RenameStandings: map[string]string{id: name}}
	})
}

// DeleteStandings deletes saved standings, for any leader of their section. Nothing
// else ever does. It changes no total, and does nothing if the section has none with the id.
func (s *Service) DeleteStandings(ctx context.Context, userID, sectionID int64, id string) error {
	err := s.changeStandings(ctx, userID, sectionID, id, "deleted", func(all []Standings) Change {
		if automatic, ok := repeated(all)[id]; ok {
			return Change{DeleteStandings: []string{id, automatic}}
		}
		return Change{DeleteStandings: []string{id}}
	})
	if errors.Is(err, ErrNoStandings) {
		return nil
	}
	return err
}

// changeStandings commits the change that edit returns, if the id is among the standings of the leader's section.
func (s *Service) changeStandings(ctx context.Context, userID, sectionID int64, id, verb string, edit func(all []Standings) Change) error {
	if _, err := s.cfg.Cache.Authorize(ctx, userID, sectionID); err != nil {
		return err
	}
	all, err := s.cfg.Ledger.Standings(ctx, sectionID)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(all, func(one Standings) bool { return one.ID == id }) {
		return ErrNoStandings
	}
	if err := s.store(ctx, edit(all)); err != nil {
		return err
	}
	s.log.InfoContext(ctx, "a leader "+verb+" standings", "event", "standings_"+verb, "section_id", sectionID, "standings_id", id, "user_id", userID)
	s.announce(ctx, sectionID)
	return nil
}
