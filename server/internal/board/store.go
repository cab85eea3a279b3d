package board

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// perQuery bounds the ids in one statement.
const perQuery = 1000

// ErrNoBoard means that no board has an id or a token.
var ErrNoBoard = errors.New("no such board")

//go:embed migrations
var migrations embed.FS

// Schema is the tables of boards.
var Schema = sqldb.Schema{Name: "boards", Files: migrations}

// Store keeps the boards, and announces their changes. It is safe for concurrent use.
type Store struct {
	db     *bun.DB
	events *push.Bus
}

// NewStore returns a store on a migrated database.
func NewStore(db *bun.DB, events *push.Bus) *Store {
	return &Store{db: db, events: events}
}

// stored is a board's JSON columns.
type stored struct{ nights, timer, extras []byte }

func (b Board) encode() (s stored, err error) {
	var errs [3]error
	s.nights, errs[0] = json.Marshal(b.Schedule)
	s.timer, errs[1] = json.Marshal(b.Timer)
	s.extras, errs[2] = json.Marshal(b.extras)
	return s, errors.Join(errs[:]...)
}

func (b *Board) decode(s stored) error {
	err := errors.Join(json.Unmarshal(s.nights, &b.Schedule), json.Unmarshal(s.timer, &b.Timer), json.Unmarshal(s.extras, &b.extras))
	b.Tidy(time.Now())
	return err
}

// Create stores a new board, which has no token yet. Call [Store.Announce] after the commit.
func Create(ctx context.Context, tx bun.Tx, b Board) error {
	s, err := b.encode()
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO patrolsync_boards (id, user_id, name, section_id, nights, timer, extras, version, created_at, last_seen_at)
		VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?, 0)`, b.ID, b.UserID, b.Name, b.SectionID, string(s.nights), string(s.timer), string(s.extras), time.Now().UnixMicro())
	if err != nil {
		return err
	}
	return index(ctx, tx, b)
}

// IssueToken gives a board its token, or returns ErrNoBoard if it has been unpaired.
func IssueToken(ctx context.Context, tx bun.Tx, id string) (string, error) {
	token := rand.Text()
	found, err := sqldb.Changed(tx.ExecContext(ctx, "UPDATE patrolsync_boards SET token_hash = ? WHERE id = ?", scores.HashSecret(token), id))
	if err == nil && !found {
		err = ErrNoBoard
	}
	return token, err
}

func (s *Store) read(ctx context.Context, where string, args ...any) (boards []Board, err error) {
	rows, err := s.db.QueryContext(ctx, `
		SELECT id, user_id, name, section_id, nights, timer, extras, version, token_hash IS NULL, last_seen_at,
			(SELECT coalesce(max(seen_at), 0) FROM patrolsync_board_sockets WHERE board_id = id)
		FROM patrolsync_boards WHERE `+where+" ORDER BY created_at, id", args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var b Board
		var s stored
		var seen, connected int64
		if err := rows.Scan(&b.ID, &b.UserID, &b.Name, &b.SectionID, &s.nights, &s.timer, &s.extras, &b.Version, &b.Waiting, &seen, &connected); err != nil {
			return nil, err
		}
		if err := b.decode(s); err != nil {
			return nil, err
		}
		if seen = max(seen, connected); seen > 0 {
			b.LastSeenAt = time.UnixMicro(seen)
		}
		b.Online = connected > lapsed()
		boards = append(boards, b)
	}
	return boards, rows.Err()
}

func one(boards []Board, err error) (Board, error) {
	if err == nil && len(boards) == 0 {
		err = ErrNoBoard
	}
	if err != nil {
		return Board{}, err
	}
	return boards[0], nil
}

// ByToken returns the board that holds a token, or ErrNoBoard.
func (s *Store) ByToken(ctx context.Context, token string) (Board, error) {
	return one(s.read(ctx, "token_hash = ?", scores.HashSecret(token)))
}

// ByID returns a board, or ErrNoBoard.
func (s *Store) ByID(ctx context.Context, id string) (Board, error) {
	return one(s.read(ctx, "id = ?", id))
}

// ByIDs returns those of the boards that are still paired.
func (s *Store) ByIDs(ctx context.Context, ids []string) (map[string]Board, error) {
	found := make(map[string]Board, len(ids))
	for chunk := range slices.Chunk(ids, perQuery) {
		boards, err := s.read(ctx, "id IN (?)", bun.List(chunk))
		if err != nil {
			return nil, err
		}
		for _, b := range boards {
			found[b.ID] = b
		}
	}
	return found, nil
}

// Inviting returns the boards that have an invitation, open or accepted.
func (s *Store) Inviting(ctx context.Context) ([]Board, error) {
	return s.read(ctx, "invitation IS NOT NULL")
}

// Update stores what edit makes of a board, and runs it again if another
// leader got in between. If edit fails, it returns the board as edit left it.
func (s *Store) Update(ctx context.Context, id string, edit func(*Board) error) (Board, error) {
	for {
		b, err := s.ByID(ctx, id)
		if err != nil {
			return b, err
		}
		before := b.audience()
		if err := edit(&b); err != nil {
			return b, err
		}
		b.Tidy(time.Now())
		saved, err := s.save(ctx, b)
		if saved && err == nil {
			s.events.Publish(push.Event{Kind: push.BoardChanged, BoardID: b.ID})
			s.tellLeaders(append(before, b.audience()...))
		}
		if saved || err != nil {
			return b, err
		}
	}
}

// save reports false if the board has changed since it was read.
func (s *Store) save(ctx context.Context, b Board) (saved bool, err error) {
	columns, err := b.encode()
	if err != nil {
		return false, err
	}
	err = s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		saved, err = sqldb.Changed(tx.ExecContext(ctx, `
			UPDATE patrolsync_boards SET user_id = ?, name = ?, section_id = ?, nights = ?, timer = ?, extras = ?, invitation = nullif(?, ''), version = version + 1
			WHERE id = ? AND version = ?`,
			b.UserID, b.Name, b.SectionID, string(columns.nights), string(columns.timer), string(columns.extras), b.Invitation.Seed+b.Invitation.ClearCode, b.ID, b.Version))
		if !saved {
			return err
		}
		return index(ctx, tx, b)
	})
	return saved, err
}

// Delete unpairs a board.
func (s *Store) Delete(ctx context.Context, b Board) error {
	_, err := s.db.ExecContext(ctx, "DELETE FROM patrolsync_boards WHERE id = ?", b.ID)
	if err == nil {
		s.events.Publish(push.Event{Kind: push.BoardChanged, BoardID: b.ID})
		s.Announce(b)
	}
	return err
}

// CountPaired counts all boards.
func (s *Store) CountPaired(ctx context.Context) (n int, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT count(*) FROM patrolsync_boards").Scan(&n)
	return n, err
}
