package pairing

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/google/uuid"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/board/manage"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

const (
	maxGuesses  = 10
	guessWindow = 10 * time.Minute
	defaultName = "Scoreboard"
	// adapterClientID is what the Python client of the OSM Device Adapter project calls itself.
	adapterClientID = "scoreboard-rpi"
)

// Pairing approves the board that shows a code.
type Pairing struct {
	UserCode  string `json:"userCode" doc:"In any case, with or without spaces and the dash." example:"BDWP-HQTK"`
	SectionID *int64 `json:"sectionId,omitempty" doc:"0 is the caller's game teams. With none, the board waits for a section or a schedule." example:"9001"`
	Name      string `json:"name,omitempty" doc:"At most 60 characters. The default is Scoreboard." example:"Main hall"`
}

type pairOutput struct {
	Status int
	Body   manage.Scoreboard
}

func (s *Pairings) registerPair(signedIn huma.API) {
	responses := httpapi.Errors{
		400: "`invalid_request`: no board is waiting with this code, or the name is wrong.",
		403: "`forbidden`: the section is not the caller's.",
	}.Responses(signedIn)
	responses["200"] = &huma.Response{Description: "The caller has already paired this board.", Content: httpapi.JSON[manage.Scoreboard](signedIn.OpenAPI())}
	huma.Register(signedIn, huma.Operation{
		OperationID: "pairScoreboard", Method: http.MethodPost, Path: manage.Path, Tags: []string{"Scoreboards"},
		Summary: "Pair the board that shows a code", DefaultStatus: http.StatusCreated,
		Description: "After 10 wrong codes in 10 minutes, a leader must wait. A board that never fetches its token is deleted by the next cleanup.",
		Responses:   responses,
	}, func(ctx context.Context, in *httpapi.Body[Pairing]) (*pairOutput, error) {
		b, created, err := s.approve(ctx, scores.LeaderOf(ctx), in.Body)
		if err != nil {
			return nil, explainCode(err)
		}
		reply, err := s.cfg.Boards.Reply(ctx, b)
		if err != nil {
			return nil, err
		}
		if created {
			return &pairOutput{http.StatusCreated, reply.Body}, nil
		}
		return &pairOutput{http.StatusOK, reply.Body}, nil
	})
}

var errWrongCode = errors.New("wrong code")

func explainCode(err error) error {
	if errors.Is(err, errWrongCode) {
		return httpapi.Invalid("No board is waiting with that code. Check it against the board, which shows a new one every 10 minutes.").About("userCode")
	}
	return err
}

// find returns the request that has the code that a leader typed, whether or not it has been
// answered. The guess is counted first and forgiven after, so that many at once do not pass the limit.
func (s *Pairings) find(ctx context.Context, userID int64, typed string) (req request, err error) {
	if err := s.countGuess(ctx, userID); err != nil {
		return req, err
	}
	code, _ := board.ParseCode(typed)
	err = s.db.NewSelect().Model(&req).Where("user_code = ? AND expires_at > ?", code, time.Now().UnixMicro()).Scan(ctx)
	if errors.Is(err, sql.ErrNoRows) {
		s.note(ctx, "wrong_code", "user_id", userID)
		return req, errWrongCode
	}
	return req, errors.Join(err, s.forgiveGuess(ctx, userID))
}

// pairedBy returns the board of a request that this leader has approved. To any other, a used code is a wrong one.
func (s *Pairings) pairedBy(ctx context.Context, userID int64, req request) (board.Board, error) {
	var b board.Board
	// The answer may have come after req was read.
	err := s.db.QueryRowContext(ctx, "SELECT board_id FROM patrolsync_pairings WHERE user_code = ?", req.UserCode).Scan(&req.BoardID)
	if err == nil {
		b, err = s.cfg.Boards.Store.ByID(ctx, req.BoardID)
	}
	if errors.Is(err, sql.ErrNoRows) || errors.Is(err, board.ErrNoBoard) || err == nil && b.UserID != userID {
		return board.Board{}, errWrongCode
	}
	return b, err
}

func (s *Pairings) forgiveGuess(ctx context.Context, userID int64) (err error) {
	if s.cfg.Limits {
		_, err = s.db.ExecContext(ctx, "UPDATE patrolsync_pairing_guesses SET guesses = guesses - 1 WHERE user_id = ? AND guesses > 0", userID)
	}
	return err
}

// countGuess counts in the database, so that more replicas allow no more guesses.
func (s *Pairings) countGuess(ctx context.Context, userID int64) error {
	if !s.cfg.Limits {
		return nil
	}
	now := time.Now()
	var guesses, ends int64
	err := s.db.QueryRowContext(ctx, `
		INSERT INTO patrolsync_pairing_guesses AS g (user_id, guesses, expires_at) VALUES (?0, 1, ?2)
		ON CONFLICT (user_id) DO UPDATE SET
			guesses = CASE WHEN g.expires_at <= ?1 THEN 1 ELSE g.guesses + 1 END,
			expires_at = CASE WHEN g.expires_at <= ?1 OR g.guesses = 0 THEN ?2 ELSE g.expires_at END
		RETURNING guesses, expires_at`, userID, now.UnixMicro(), now.Add(guessWindow).UnixMicro()).Scan(&guesses, &ends)
	if err == nil && guesses > maxGuesses {
		// A code that was not looked at was no guess.
		return cmp.Or(s.forgiveGuess(ctx, userID), error(httpapi.RateLimited("You have entered too many wrong codes.", time.UnixMicro(ends).Sub(now))))
	}
	return err
}

// answer records the one answer that a request gets, and leaves the board time to fetch it.
func answer(ctx context.Context, db bun.IDB, req request, state string) error {
	req.State, req.ExpiresAt = state, time.Now().Add(codeLife).UnixMicro()
	first, err := sqldb.Changed(db.NewUpdate().Model(&req).Column("state", "board_id", "expires_at").WherePK().Where("state = ?", waiting).Exec(ctx))
	if err == nil && !first {
		return errWrongCode
	}
	return err
}

// approve pairs a board. A repeat by the same leader returns the same board, with created false.
func (s *Pairings) approve(ctx context.Context, leader scores.Leader, p Pairing) (b board.Board, created bool, err error) {
	name, err := httpapi.Name("name", cmp.Or(strings.TrimSpace(p.Name), defaultName))
	if err == nil && p.SectionID != nil {
		err = httpapi.About("sectionId", signin.CheckSection(leader.Account, *p.SectionID))
	}
	if err != nil {
		return b, false, err
	}
	req, err := s.find(ctx, leader.UserID, p.UserCode)
	if err != nil {
		return b, false, err
	}
	b = board.Board{ID: uuid.NewString(), UserID: leader.UserID, Name: name, SectionID: p.SectionID, Waiting: true}
	b.PairedBy, b.Adapter, req.BoardID = leader.UserID, req.ClientID == adapterClientID, b.ID
	err = s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		if err := answer(ctx, tx, req, approved); err != nil {
			return err
		}
		return board.Create(ctx, tx, b)
	})
	if errors.Is(err, errWrongCode) {
		b, err = s.pairedBy(ctx, leader.UserID, req)
		return b, false, err
	}
	if err == nil {
		s.cfg.Boards.Store.Announce(b)
		s.note(ctx, approved, req.device(), "board_id", b.ID, "user_id", leader.UserID)
	}
	return b, true, err
}

// deny refuses a board. A repeat does nothing.
func (s *Pairings) deny(ctx context.Context, leader scores.Leader, req request) error {
	err := answer(ctx, s.db, req, denied)
	if err == nil {
		s.note(ctx, denied, req.device(), "user_id", leader.UserID)
	} else if errors.Is(err, errWrongCode) {
		// The answer that came first may have come after req was read.
		if repeat, err := s.db.NewSelect().Model(&req).WherePK().Where("state = ?", denied).Exists(ctx); repeat || err != nil {
			return err
		}
	}
	return err
}
