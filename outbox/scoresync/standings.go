package scoresync

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/patrolsync/patrolsync/internal/text"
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
	// TermID is the last term in which the section had been read, or 0.
	TermID  int64
	Name    string
	SavedAt time.Time
	// UserID is the leader who saved them with Key. It is 0 if they were saved
	// because nobody ended the term, and Name is then the term's.
	UserID   int64
	UserName string
	Key      string
	// Reset says that every total was taken to zero, by the awards whose BatchID is ID.
	Reset bool
	// Patrols are in order of their totals, highest first.
	Patrols []Standing
}

// Standing is one patrol's result. Ledgers store it as JSON.
type Standing struct {
	PatrolID int64  `json:"id"`
	Name     string `json:"name"`
	Total    int64  `json:"total"`
	// Place counts from 1. Patrols with equal totals share one.
	Place int `json:"place"`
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
// those cases, nor with *InvalidError or ErrKeyReused. After any other error,
// repeat the call with the same key.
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
	stored, err := s.saveOnce(ctx, wanted, req.FirstAttemptAge)
	if err != nil {
		return Standings{}, Receipt{}, err
	}
	if stored.SectionID != req.SectionID || stored.Name != req.Name || stored.Reset != req.Reset {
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
func (s *Service) saveOnce(ctx context.Context, wanted Standings, firstAttemptAge time.Duration) (Standings, error) {
	refusal, firstSent := ErrStale, s.now().Add(-firstAttemptAge)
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
			refusal = s.reset(ctx, wanted, firstSent, firstAttemptAge > 0)
		default:
			refusal = s.saveShown(ctx, wanted)
		}
	}
}

// saveShown saves the totals that screens show, with the awards that are on their way.
func (s *Service) saveShown(ctx context.Context, standings Standings) error {
	r, err := s.newRun(ctx, standings.SectionID)
	if err != nil {
		return err
	}
	_ = r.readAs(ctx, standings.UserID) // It renews the snapshot if it can. Scores says if there is none.
	shown, err := s.Scores(ctx, patrolcache.Request{UserID: standings.UserID, SectionID: standings.SectionID})
	if err != nil {
		return err
	}
	for _, p := range shown.Patrols {
		standings.Patrols = append(standings.Patrols, Standing{PatrolID: p.PatrolID, Name: text.Clean(p.Name, maxNameBytes), Total: p.Score + p.PendingDelta})
	}
	state, err := s.section(ctx, standings.SectionID)
	if err != nil {
		return err
	}
	standings.SavedAt = s.now()
	return s.commitStandings(ctx, standings, Change{Term: state.Term.next()})
}

// commitStandings commits the standings with a change that has the next state of their term.
func (s *Service) commitStandings(ctx context.Context, standings Standings, change Change) error {
	standings.TermID, standings.Patrols = change.Term.Term.ID, ranked(standings.Patrols)
	change.Standings, change.Term.Saved = &standings, nonZero(standings.Patrols)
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

// Standings returns a section's saved standings, newest first. It reads the scores
// as Scores does, since that is when a term that nobody ended is saved.
func (s *Service) Standings(ctx context.Context, userID, sectionID int64) ([]Standings, error) {
	if _, err := s.cfg.Cache.Authorize(ctx, userID, sectionID); err != nil {
		return nil, err
	}
	if _, err := s.Scores(ctx, patrolcache.Request{UserID: userID, SectionID: sectionID}); errors.Is(err, patrolcache.ErrNoAccess) {
		return nil, err
	}
	all, err := s.cfg.Ledger.Standings(ctx, sectionID)
	var list []Standings
	for i, one := range all {
		if i == 0 || !all[i-1].repeats(one) {
			list = append(list, one)
		}
	}
	return list, err
}

// repeats reports whether a leader has saved again the standings that were saved for
// them just before, by ending a term after its last day. Only the leader's are listed.
func (s Standings) repeats(previous Standings) bool {
	return s.UserID != 0 && previous.UserID == 0 && maps.Equal(nonZero(s.Patrols), nonZero(previous.Patrols))
}

// DeleteStandings deletes saved standings, for any leader of their section. Nothing
// else ever does. It changes no total, and does nothing if the section has none with the id.
func (s *Service) DeleteStandings(ctx context.Context, userID, sectionID int64, id string) error {
	if _, err := s.cfg.Cache.Authorize(ctx, userID, sectionID); err != nil {
		return err
	}
	all, err := s.cfg.Ledger.Standings(ctx, sectionID)
	i := slices.IndexFunc(all, func(one Standings) bool { return one.ID == id })
	if i < 0 {
		return err
	}
	change := Change{DeleteStandings: []string{id}}
	if i+1 < len(all) && all[i].repeats(all[i+1]) {
		change.DeleteStandings = append(change.DeleteStandings, all[i+1].ID)
	}
	if err := s.store(ctx, change); err != nil {
		return err
	}
	s.log.InfoContext(ctx, "a leader deleted standings", "event", "standings_deleted", "section_id", sectionID, "standings_id", id, "user_id", userID)
	s.announce(ctx, sectionID)
	return nil
}
