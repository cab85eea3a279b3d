package scoresync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// maxTypedName is the most characters in a name that a leader gives to standings or a game team.
const maxTypedName = 60

// maxSaveTries bounds the reads of OSM for one request that keeps losing to other changes.
const maxSaveTries = 8

// Standings are a section's totals as they were at one time.
type Standings struct {
	ID        string
	SectionID int64
	// TermID is the term that they belong to. It is 0 for a sum, or if the section had none.
	TermID int64
	Name   string
	// FirstName is the name that they were saved under, if they have been renamed.
	FirstName string
	SavedAt   time.Time
	// UserID is the leader who saved them with Key. It is 0 if they were saved
	// because nobody ended the term, and Name is then the term's.
	UserID   int64
	UserName string
	Key      string
	// Reset says that every total was taken to zero, by the awards whose BatchID is ID.
	Reset bool
	// Patrols are in order of their totals, highest first.
	Patrols []Standing
	// Sum is set if they were added up from other standings.
	Sum *Sum
}

// Winners returns the patrols in first place. There are none if nobody had any points.
func (s Standings) Winners() []Standing {
	if len(nonZero(s.Patrols)) == 0 {
		return nil
	}
	return pick.Where(s.Patrols, func(p Standing) bool { return p.Place == 1 })
}

// index returns a patrol's index in Patrols, or -1.
func (s Standings) index(patrolID int64) int {
	return slices.IndexFunc(s.Patrols, func(p Standing) bool { return p.PatrolID == patrolID })
}

func (s Standings) savedAs(sectionID int64, name string) bool {
	return s.SectionID == sectionID && cmp.Or(s.FirstName, s.Name) == name
}

// Standing is one patrol's result. Ledgers store it as JSON.
type Standing struct {
	PatrolID int64  `json:"id"`
	Name     string `json:"name"`
	Total    int64  `json:"total"`
	// Place counts from 1. Patrols with equal totals share one.
	Place int `json:"place"`
	// Carried is the part of Total that came from earlier terms, because nobody reset it.
	Carried int64 `json:"carried,omitempty"`
	// Since is when the patrol began to win the rest. It is zero in a section's first term.
	Since time.Time `json:"since,omitzero"`
}

// ranked sorts the list and fills in its places.
func ranked(list []Standing) []Standing {
	slices.SortFunc(list, func(a, b Standing) int {
		return cmp.Or(cmp.Compare(b.Total, a.Total), strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)), cmp.Compare(a.PatrolID, b.PatrolID))
	})
	for i := range list {
		if list[i].Place = i + 1; i > 0 && list[i].Total == list[i-1].Total {
			list[i].Place = list[i-1].Place
		}
	}
	return list
}

// nonZero returns the totals other than 0, by patrol id.
func nonZero(list []Standing) map[int64]int64 {
	totals := map[int64]int64{}
	for _, p := range list {
		if p.Total != 0 {
			totals[p.PatrolID] = p.Total
		}
	}
	return totals
}

// StandingsRequest asks for a section's standings to be saved.
type StandingsRequest struct {
	UserID    int64
	SectionID int64
	// Key makes the request idempotent. It belongs to the user, apart from their submissions' keys.
	Key  string
	Name string
	// Reset also takes every total to zero.
	Reset bool
	// IfCertain refuses the request with an *UncertainError if the totals may be wrong.
	IfCertain bool
	// FirstAttemptAge is as in a Submission. A reset that is not stored yet is
	// refused if it was first sent before a restore, or before another reset.
	FirstAttemptAge time.Duration
}

func (r *StandingsRequest) clean() error {
	return cmp.Or(cleanName(&r.Name), checkKey(r.Key), cleanAges(&r.FirstAttemptAge))
}

// cleanName puts a name that a leader typed on one line, with no spare space.
func cleanName(name *string) error {
	*name = strings.Join(strings.Fields(*name), " ")
	if n := utf8.RuneCountInString(*name); n == 0 || n > maxTypedName || !utf8.ValidString(*name) || strings.ContainsFunc(*name, unicode.IsControl) {
		return invalid("name", "must be text of 1 to %d characters", maxTypedName)
	}
	return nil
}

// SaveStandings saves a section's totals under a name and, if asked, resets them.
// The receipt is that of the reset's awards, for which it waits as Submit does.
//
// It reads OSM first. If that fails, a reset fails with the error of
// patrolcache.Cache.Read, and other standings are taken from the cache. A reset is
// also refused with an *UnsettledError or ErrAlreadyReset. Nothing is stored in
// those cases, nor with *UncertainError, *InvalidError or ErrKeyReused. After any
// other error, repeat the call with the same key.
func (s *Service) SaveStandings(ctx context.Context, req StandingsRequest) (Standings, Receipt, error) {
	if err := req.clean(); err != nil {
		return Standings{}, Receipt{}, err
	}
	account, err := s.cfg.Cache.Authorize(ctx, req.UserID, req.SectionID)
	if err != nil {
		return Standings{}, Receipt{}, err
	}
	wanted := Standings{
		ID: s.cfg.NewID(), SectionID: req.SectionID, Name: req.Name, Reset: req.Reset,
		UserID: req.UserID, UserName: text.Clean(account.Name, maxNameBytes), Key: req.Key,
	}
	if req.Reset {
		s.endBursts(ctx, req.SectionID)
	}
	stored, err := s.saveOnce(ctx, wanted, req)
	if err != nil {
		return Standings{}, Receipt{}, err
	}
	if !stored.savedAs(req.SectionID, req.Name) || stored.Reset != req.Reset || stored.Sum != nil {
		return Standings{}, Receipt{}, ErrKeyReused
	}
	receipt := Receipt{BatchID: stored.ID, Replayed: stored.ID != wanted.ID}
	if err := s.review(ctx, &receipt); err != nil {
		return Standings{}, Receipt{}, err
	}
	s.await(ctx, req.SectionID, &receipt, s.review)
	return stored, receipt, nil
}

// saveOnce returns the standings that have wanted's key, and saves them if there
// are none. It looks again after each refusal, since a copy of the same request may be its cause.
func (s *Service) saveOnce(ctx context.Context, wanted Standings, req StandingsRequest) (Standings, error) {
	refusal, firstSent := ErrStale, s.now().Add(-req.FirstAttemptAge)
	for try := 0; ; try++ {
		stored, found, err := s.cfg.Ledger.StandingsByKey(ctx, wanted.UserID, wanted.Key)
		switch {
		case found || err != nil:
			return stored, err
		case refusal == nil:
			return wanted, ErrStale // They were stored, and have been deleted or lost since.
		case !errors.Is(refusal, ErrStale):
			return stored, refusal
		case try == maxSaveTries:
			return stored, &UnsettledError{Problem: "The scores are changing just now. Try again in a moment."}
		case wanted.Reset:
			refusal = s.reset(ctx, wanted, firstSent, req)
		default:
			refusal = s.saveShown(ctx, wanted, req.IfCertain)
		}
	}
}

// saveShown saves the totals that screens show, with the awards that are on their way.
func (s *Service) saveShown(ctx context.Context, standings Standings, ifCertain bool) error {
	r, err := s.newRun(ctx, standings.SectionID)
	if err != nil {
		return err
	}
	unread := r.readAs(ctx, standings.UserID) // It renews the snapshot if it can. Scores says if there is none.
	if errors.Is(unread, ErrStale) {
		return unread
	}
	shown, err := s.Scores(ctx, patrolcache.Request{UserID: standings.UserID, SectionID: standings.SectionID})
	if err != nil {
		return err
	}
	if ifCertain {
		var doubts []string
		if unread != nil {
			doubts = append(doubts, fmt.Sprintf("OSM could not be read, so any change made there since %s is missing.", shown.FetchedAt.In(s.cfg.Cache.Zone()).Format("15:04 on 2 January")))
		}
		if err := r.checkCertain(ctx, doubts); err != nil {
			return err
		}
	}
	state, err := s.section(ctx, standings.SectionID)
	if err != nil {
		return err
	}
	standings.SavedAt, standings.Patrols = s.now(), standingsOf(shown.Patrols)
	return s.commitStandings(ctx, standings, state, Change{Term: state.Term.next()})
}

func standingsOf(shown []Score) (list []Standing) {
	for _, p := range shown {
		list = append(list, Standing{PatrolID: p.PatrolID, Name: text.Clean(p.Name, maxNameBytes), Total: p.Score + p.PendingDelta})
	}
	return list
}

// UncertainError means that standings were not saved, because their totals may be wrong.
type UncertainError struct {
	// Doubts each say in a leader's words what is uncertain.
	Doubts []string
}

// Error implements error.
func (e *UncertainError) Error() string { return strings.Join(e.Doubts, " ") }

// checkCertain returns an *UncertainError if there are doubts already, or the run finds any.
// An award that is on its way is none, since the totals count it.
func (r *run) checkCertain(ctx context.Context, doubts []string) error {
	const mostNamed = 5
	for _, id := range slices.Sorted(maps.Keys(r.totals)) {
		if p := r.totals[id]; p.PointsUnreadable && r.patrol(id).LastTotal != 0 {
			doubts = append(doubts, fmt.Sprintf("OSM has no readable total for %s.", text.Clean(p.Name, maxNameBytes)))
		}
	}
	open, err := r.cfg.Ledger.Awards(ctx, Filter{SectionIDs: []int64{r.sectionID}, Statuses: attentionStatuses(), Limit: mostNamed + 1})
	if err != nil {
		return err
	}
	for i, a := range open {
		switch name := cmp.Or(a.PatrolName, "a patrol"); {
		case i == mostNamed:
			doubts = append(doubts, "More awards need an answer too.")
		case a.Status == StatusConflict:
			doubts = append(doubts, fmt.Sprintf("%+d to %s may or may not be in the total, and needs an answer.", a.Points, name))
		default:
			doubts = append(doubts, fmt.Sprintf("%+d to %s is not in the total, and needs an answer.", a.Points, name))
		}
	}
	if len(doubts) > 0 {
		return &UncertainError{Doubts: doubts}
	}
	return nil
}

// commitStandings commits a leader's standings, with a change that has the next version of state's term.
func (s *Service) commitStandings(ctx context.Context, standings Standings, state SectionState, change Change) error {
	next, opening := change.Term, state.Term.Opening
	standings.TermID, next.Ended = next.Term.ID, nil
	if state.Term.endsLastTerm(standings) {
		ended := *state.Term.Ended
		ended.Automatic = false
		standings.TermID, opening, next.Ended = ended.ID, ended.Opening, &ended
	}
	if err := s.complete(ctx, &standings, state, opening); err != nil {
		return err
	}
	change.Standings, next.Saved = &standings, nonZero(standings.Patrols)
	if standings.Reset {
		next.ResetTermID, next.Opening, next.Ended, next.Gone = standings.TermID, Opening{At: standings.SavedAt}, nil, nil
	}
	if err := s.store(ctx, change); err != nil {
		return err
	}
	s.reportStandings(ctx, standings)
	return nil
}

func (s *Service) reportStandings(ctx context.Context, standings Standings) {
	s.log.InfoContext(ctx, "saved a section's standings", "event", "standings_saved",
		"section_id", standings.SectionID, "standings_id", standings.ID, "user_id", standings.UserID, "reset", standings.Reset)
	s.announce(ctx, standings.SectionID)
}
