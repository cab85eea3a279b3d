package scoresync

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/patrolsync/patrolsync/internal/text"
)

// MaxTermsInSum is the most standings that can be added up at once.
const MaxTermsInSum = 60

// Method is a way to add up standings.
type Method string

const (
	// ByPoints adds the points that each patrol won in each term.
	ByPoints Method = "points"
	// ByPlaces ranks each term by those points, and adds a score for each place. First place
	// scores as many as there are patrols in the sum, and each place below it one fewer.
	ByPlaces Method = "places"
)

// Sum says how standings were added up from others. Ledgers store it as JSON.
type Sum struct {
	By Method `json:"by"`
	// Terms are oldest first.
	Terms []SumTerm `json:"terms"`
}

// SumTerm is the part that one term's standings have in a Sum.
type SumTerm struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Scores has what it added to each total, by patrol id. A patrol to which it does not apply has no entry.
	Scores map[int64]int64 `json:"scores"`
}

// AddUp returns the Patrols and the Sum of some of one section's standings, in any order.
//
// Each point counts once. What a total carried over from an earlier term is left out, and
// so is what it held already in earlier standings of the same term that are among them.
// Standings that later ones of them supersede add nothing, so that no term is ranked twice.
// Patrols are matched by id, and have their latest names.
func AddUp(terms []Standings, by Method) Standings {
	terms = slices.SortedFunc(slices.Values(terms), func(a, b Standings) int { return cmp.Or(a.SavedAt.Compare(b.SavedAt), cmp.Compare(a.ID, b.ID)) })
	totals := map[int64]Standing{}
	for _, term := range terms {
		for _, p := range term.Patrols {
			totals[p.PatrolID] = Standing{PatrolID: p.PatrolID, Name: cmp.Or(p.Name, totals[p.PatrolID].Name)}
		}
	}
	sum := &Sum{By: by}
	var counted []Standings
	for i, term := range terms {
		part := SumTerm{ID: term.ID, Name: term.Name, Scores: map[int64]int64{}}
		sum.Terms = append(sum.Terms, part)
		if i+1 < len(terms) && terms[i+1].supersedes(term) {
			continue
		}
		for _, p := range term.wonAfter(counted) {
			if by == ByPlaces {
				p.Total = int64(len(totals) + 1 - p.Place)
			}
			total := totals[p.PatrolID]
			total.Total += p.Total
			totals[p.PatrolID], part.Scores[p.PatrolID] = total, p.Total
		}
		counted = append(counted, term)
	}
	return Standings{Sum: sum, Patrols: ranked(slices.Collect(maps.Values(totals)))}
}

// supersedes reports whether these are a later result of the same term, with all the points of the earlier.
// Two that leaders saved under different names are separate parts of the term, unless no total moved between them.
func (s Standings) supersedes(earlier Standings) bool {
	lacks := func(p Standing) bool {
		i := s.index(p.PatrolID)
		return p.Total != p.Carried && (i < 0 || !earlier.SavedAt.After(s.Patrols[i].Since))
	}
	same := s.UserID == 0 || earlier.UserID == 0 || strings.EqualFold(s.Name, earlier.Name) || s.sameTotals(earlier)
	return same && s.TermID == earlier.TermID && !earlier.Reset && !slices.ContainsFunc(earlier.Patrols, lacks)
}

// wonAfter ranks the patrols by the points that they won in the term, less those that the earlier standings count.
func (s Standings) wonAfter(earlier []Standings) []Standing {
	won := slices.Clone(s.Patrols)
	for i, p := range won {
		counted := p.Carried
		for _, other := range earlier {
			if j := other.index(p.PatrolID); j >= 0 && other.SavedAt.After(p.Since) {
				counted = other.Patrols[j].Total
			}
		}
		won[i].Total -= counted
	}
	return ranked(won)
}

// SumRequest asks for some of a section's standings to be added up, as for a year.
type SumRequest struct {
	UserID    int64
	SectionID int64
	// Key makes the request idempotent, as in a StandingsRequest.
	Key  string
	Name string
	// IDs are those of 2 to MaxTermsInSum standings, none of which is a sum itself.
	IDs []string
	By  Method
}

func (r *SumRequest) clean() error {
	r.IDs = slices.Compact(slices.Sorted(slices.Values(r.IDs)))
	switch {
	case len(r.IDs) < 2 || len(r.IDs) > MaxTermsInSum:
		return invalid("terms", "must name 2 to %d different standings", MaxTermsInSum)
	case r.By != ByPoints && r.By != ByPlaces:
		return invalid("by", "must be %s or %s", ByPoints, ByPlaces)
	}
	return cmp.Or(cleanName(&r.Name), checkKey(r.Key))
}

// SaveSum saves what [AddUp] makes of some standings, as standings of their own. Deleting
// those terms later does not change them. Nothing is stored with an *InvalidError or ErrKeyReused.
func (s *Service) SaveSum(ctx context.Context, req SumRequest) (Standings, error) {
	if err := req.clean(); err != nil {
		return Standings{}, err
	}
	account, err := s.cfg.Cache.Authorize(ctx, req.UserID, req.SectionID)
	if err != nil {
		return Standings{}, err
	}
	if stored, found, err := s.storedSum(ctx, req); found || err != nil {
		return stored, err
	}
	all, err := s.allStandings(ctx, req.SectionID)
	if err != nil {
		return Standings{}, err
	}
	terms := slices.DeleteFunc(all, func(one Standings) bool { return !slices.Contains(req.IDs, one.ID) })
	switch {
	case len(terms) < len(req.IDs):
		return Standings{}, invalid("terms", "has standings that this section does not have. They may have been deleted.")
	case slices.ContainsFunc(terms, func(one Standings) bool { return one.Sum != nil }):
		return Standings{}, invalid("terms", "has standings that are a sum already. Pick their terms instead.")
	}
	sum := AddUp(terms, req.By)
	sum.ID, sum.SectionID, sum.Name, sum.SavedAt = s.cfg.NewID(), req.SectionID, req.Name, s.now()
	sum.UserID, sum.UserName, sum.Key = req.UserID, text.Clean(account.Name, maxNameBytes), req.Key
	err = s.store(ctx, Change{Standings: &sum})
	if errors.Is(err, ErrStale) {
		// A copy of the request came first.
		if stored, found, err := s.storedSum(ctx, req); found || err != nil {
			return stored, err
		}
	}
	if err != nil {
		return Standings{}, err
	}
	s.reportStandings(ctx, sum)
	return sum, nil
}

// storedSum returns what an earlier copy of the request stored, if there was one.
func (s *Service) storedSum(ctx context.Context, req SumRequest) (Standings, bool, error) {
	stored, found, err := s.cfg.Ledger.StandingsByKey(ctx, req.UserID, req.Key)
	if !found || err != nil {
		return Standings{}, false, err
	}
	other := func(term SumTerm) bool { return !slices.Contains(req.IDs, term.ID) }
	if sum := stored.Sum; sum == nil || sum.By != req.By || len(sum.Terms) != len(req.IDs) || slices.ContainsFunc(sum.Terms, other) || !stored.savedAs(req.SectionID, req.Name) {
		return Standings{}, false, ErrKeyReused
	}
	return stored, true, nil
}
