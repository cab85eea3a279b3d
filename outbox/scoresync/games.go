package scoresync

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// MaxTeams is the most game teams that one leader can have.
const MaxTeams = 50

const (
	// maxTeamID keeps an id exact as a JavaScript number.
	maxTeamID = 1 << 50
	// gamePoll is how long the scores of game teams count as fresh. Reading them again costs no call to OSM.
	gamePoll = 15 * time.Second
)

var (
	// ErrNoTeam means that a leader has no game team with the id.
	ErrNoTeam = errors.New("scoresync: no such game team")
	// ErrTooManyTeams means that a leader has MaxTeams game teams already.
	ErrTooManyTeams = fmt.Errorf("scoresync: a leader can have at most %d game teams", MaxTeams)
)

// TeamDeletedError refuses to undo an award to a game team that has been deleted. It is also an ErrNotUndoable.
type TeamDeletedError struct{ Name string }

// Error implements error.
func (e *TeamDeletedError) Error() string {
	return e.Name + " has been deleted, so there is nothing to undo."
}

// Unwrap returns ErrNotUndoable.
func (e *TeamDeletedError) Unwrap() error { return ErrNotUndoable }

// GameSection returns the id of the section that holds a leader's game teams: those
// that the leader makes up for an evening. It is the negative of the leader's id.
//
// Submit, Undo, History, BlankNote, PointsSince and Scores take it like any other
// section, from that leader alone. Nothing of it reaches OSM, so an award is applied in
// the transaction that accepts it. Its idempotency keys are apart from those of other sections.
func GameSection(userID int64) int64 { return -userID }

func isGame(sectionID int64) bool { return sectionID < 0 }

// Team is a game team. Its ID is the PatrolID of its awards. Ledgers store it as JSON.
type Team struct {
	ID    int64  `json:"id"`
	Name  string `json:"name"`
	Total int64  `json:"total"`
}

// team returns the index of a game team in Teams, or -1.
func (t TermState) team(id int64) int {
	return slices.IndexFunc(t.Teams, func(team Team) bool { return team.ID == id })
}

// apply adds new awards to the totals of their game teams, and marks them applied.
func (t *TermState) apply(awards []Award) error {
	for i := range awards {
		a := &awards[i]
		n := t.team(a.PatrolID)
		if n < 0 {
			return invalid("patrolId", "is not one of your game teams. It may have been deleted.")
		}
		team := &t.Teams[n]
		a.Status, a.AppliedAt, a.PatrolName = StatusApplied, a.CreatedAt, team.Name
		a.Before, a.After = new(team.Total), new(team.Total+a.Points)
		team.Total += a.Points
	}
	return nil
}

// authorize returns a leader's account if they may use the section, and otherwise patrolcache.ErrNoAccess.
func (s *Service) authorize(ctx context.Context, userID, sectionID int64) (credentials.Account, error) {
	if !isGame(sectionID) || sectionID != GameSection(userID) {
		return s.cfg.Cache.Authorize(ctx, userID, sectionID)
	}
	account, err := s.cfg.Credentials.Account(ctx, userID)
	if errors.Is(err, credentials.ErrNotFound) {
		err = patrolcache.ErrNoAccess
	}
	return account, err
}

// changeGame commits what edit makes of a leader's teams, and calls edit again if
// someone else changed them first. Nothing is stored if edit sets change.Term to nil.
func (s *Service) changeGame(ctx context.Context, userID int64, edit func(change *Change) error) error {
	if _, err := s.authorize(ctx, userID, GameSection(userID)); err != nil {
		return err
	}
	for {
		state, err := s.section(ctx, GameSection(userID))
		if err != nil {
			return err
		}
		change := Change{Term: state.Term.next()}
		if err := edit(&change); err != nil || change.Term == nil {
			return err
		}
		if err = s.store(ctx, change); err == nil {
			s.announce(ctx, GameSection(userID))
		}
		if !errors.Is(err, ErrStale) {
			return err
		}
	}
}

// acceptForGame is Ledger.Accept for awards to game teams, which it applies at once.
// Unless the batch is a repeat, prepare may first add to the change, or refuse it.
func (s *Service) acceptForGame(ctx context.Context, userID int64, batch Batch, awards []Award, prepare func(*Change) error) (stored Batch, err error) {
	batch.UserID = GameSection(userID)
	err = s.changeGame(ctx, userID, func(change *Change) (err error) {
		var found bool
		if stored, found, err = s.cfg.Ledger.Batch(ctx, batch.UserID, batch.Key); found || err != nil {
			change.Term = nil
			return err
		}
		stored, change.Batch, change.Added = batch, &batch, awards
		if err := prepare(change); err != nil {
			return err
		}
		return change.Term.apply(change.Added)
	})
	return stored, err
}

// Teams returns a leader's game teams, in name order.
func (s *Service) Teams(ctx context.Context, userID int64) ([]Team, error) {
	state, err := s.section(ctx, GameSection(userID))
	return slices.SortedFunc(slices.Values(state.Term.Teams), func(a, b Team) int {
		return cmp.Or(strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)), cmp.Compare(a.ID, b.ID))
	}), err
}

// gameScores is Scores for a leader's game teams.
func (s *Service) gameScores(ctx context.Context, sectionID int64) (Scores, error) {
	now := s.now()
	// The expiry moves in steps, so that a reply which carries it stays the same from one request to the next.
	scores := Scores{Freshness: patrolcache.Freshness{FetchedAt: now, ExpiresAt: now.Truncate(gamePoll).Add(gamePoll)}}
	teams, err := s.Teams(ctx, -sectionID)
	for _, t := range teams {
		scores.Patrols = append(scores.Patrols, Score{PatrolID: t.ID, Name: t.Name, Score: t.Total})
	}
	return scores, err
}

// idFor returns the id of what a request makes. It is the same for each repeat of
// a request that has an idempotency key, and otherwise random.
func idFor(userID int64, key string) uuid.UUID {
	if key == "" {
		return uuid.New()
	}
	return uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%d %s", userID, key))
}

// CreateTeam gives a leader another game team, with a name of 1 to 60 characters. A
// repeat with the same key, which is optional, returns that team as it then is.
func (s *Service) CreateTeam(ctx context.Context, userID int64, key, name string) (team Team, err error) {
	if err := cleanName(&name); err != nil {
		return team, err
	}
	// Ids are not counted up, so that a late award to a deleted team reaches no other.
	random := idFor(userID, key)
	id := 1 + int64(binary.BigEndian.Uint64(random[8:])%maxTeamID)
	err = s.changeGame(ctx, userID, func(change *Change) error {
		switch game := change.Term; {
		case game.team(id) >= 0:
			team, change.Term = game.Teams[game.team(id)], nil
		case len(game.Teams) >= MaxTeams:
			return ErrTooManyTeams
		default:
			team = Team{ID: id, Name: name}
			game.Teams = append(game.Teams, team)
		}
		return nil
	})
	return team, err
}

// RenameTeam renames one of a leader's game teams, or returns ErrNoTeam. Its earlier awards keep the old name.
func (s *Service) RenameTeam(ctx context.Context, userID, teamID int64, name string) error {
	if err := cleanName(&name); err != nil {
		return err
	}
	return s.changeTeam(ctx, userID, teamID, func(game *TermState, i int) { game.Teams[i].Name = name })
}

// DeleteTeam deletes one of a leader's game teams, or returns ErrNoTeam. Its awards stay in the history.
func (s *Service) DeleteTeam(ctx context.Context, userID, teamID int64) error {
	return s.changeTeam(ctx, userID, teamID, func(game *TermState, i int) { game.Teams = slices.Delete(game.Teams, i, i+1) })
}

func (s *Service) changeTeam(ctx context.Context, userID, teamID int64, edit func(game *TermState, i int)) error {
	return s.changeGame(ctx, userID, func(change *Change) error {
		i := change.Term.team(teamID)
		if i < 0 {
			return ErrNoTeam
		}
		edit(change.Term, i)
		return nil
	})
}

// ResetTeams brings every game team of a leader to 0. It does so with awards, so that the
// history still adds up to the totals, and nothing from before it can be undone. A repeat
// with the same key, which is optional, leaves alone the points that have been awarded since.
func (s *Service) ResetTeams(ctx context.Context, userID int64, key string) error {
	sectionID, id := GameSection(userID), idFor(userID, key).String()
	account, err := s.authorize(ctx, userID, sectionID)
	if err != nil {
		return err
	}
	reset := Standings{ID: id, SectionID: sectionID, SavedAt: s.now(), UserID: userID, UserName: text.Clean(account.Name, maxNameBytes)}
	_, err = s.acceptForGame(ctx, userID, Batch{ID: id, Key: id, CreatedAt: reset.SavedAt}, nil, func(change *Change) error {
		change.Term.ResetAt = reset.SavedAt
		newest, err := s.cfg.Ledger.Awards(ctx, Filter{SectionIDs: []int64{sectionID}, Limit: 1})
		if len(newest) > 0 {
			change.Term.ResetSeq = newest[0].Seq
		}
		for _, t := range change.Term.Teams {
			if t.Total != 0 {
				change.Added = append(change.Added, s.resetAward(reset, t.ID, t.Name, t.Total))
			}
		}
		return err
	})
	return err
}
