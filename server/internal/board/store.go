package board

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// perQuery bounds the ids in one statement.
const perQuery = 1000

// errNoBoard means that no board has an id or a token.
var errNoBoard = errors.New("no such board")

//go:embed migrations/*_boards*.sql
var boardMigrations embed.FS

// MigrateBoards creates or updates the tables.
func MigrateBoards(ctx context.Context, db *sql.DB) error {
	return sqldb.Schema{Name: "boards", Files: boardMigrations}.Migrate(ctx, db)
}

// Store is safe for concurrent use.
type Store struct {
	db     *bun.DB
	events *push.Bus
}

// NewStore returns a store on a migrated database.
func NewStore(ctx context.Context, pool *sql.DB, events *push.Bus) (*Store, error) {
	db, err := sqldb.Wrap(ctx, pool)
	return &Store{db: db, events: events}, err
}

// hashSecret is how a board's secrets are stored.
func hashSecret(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// createBoard stores a new board, which has no token yet. Call Listed after the commit.
func createBoard(ctx context.Context, tx bun.Tx, userID int64, name string, sectionID *int64) (Board, error) {
	b := Board{ID: uuid.NewString(), UserID: userID, Name: name, SectionID: sectionID}
	_, err := tx.ExecContext(ctx, `
		INSERT INTO patrolsync_boards (id, user_id, name, section_id, schedule, timer, version, created_at, last_seen_at)
		VALUES (?, ?, ?, ?, '[]', '{}', 0, ?, 0)`, b.ID, userID, name, sectionID, time.Now().UnixMicro())
	if err != nil {
		return b, err
	}
	return b, index(ctx, tx, b)
}

// issueToken gives a board its token, or returns errNoBoard if it has been unpaired.
func issueToken(ctx context.Context, tx bun.Tx, id string) (string, error) {
	token := rand.Text()
	found, err := sqldb.Changed(tx.ExecContext(ctx, "UPDATE patrolsync_boards SET token_hash = ? WHERE id = ?", hashSecret(token), id))
	if err == nil && !found {
		err = errNoBoard
	}
	return token, err
}

func index(ctx context.Context, tx bun.Tx, b Board) error {
	_, err := tx.ExecContext(ctx, "DELETE FROM patrolsync_board_sections WHERE board_id = ?", b.ID)
	for _, id := range b.sectionIDs() {
		if err == nil && id != scores.GameTeams {
			_, err = tx.ExecContext(ctx, "INSERT INTO patrolsync_board_sections (board_id, section_id) VALUES (?, ?)", b.ID, id)
		}
	}
	return err
}

func (s *Store) read(ctx context.Context, where string, args ...any) (boards []Board, err error) {
	rows, err := s.db.QueryContext(ctx, `
		SELECT id, user_id, name, section_id, schedule, timer, version, last_seen_at,
			(SELECT coalesce(max(seen_at), 0) FROM patrolsync_board_sockets WHERE board_id = id)
		FROM patrolsync_boards WHERE `+where+" ORDER BY created_at, id", args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var b Board
		var schedule, timer []byte
		var seen, connected int64
		if err := rows.Scan(&b.ID, &b.UserID, &b.Name, &b.SectionID, &schedule, &timer, &b.Version, &seen, &connected); err != nil {
			return nil, err
		}
		if err := errors.Join(json.Unmarshal(schedule, &b.Schedule), json.Unmarshal(timer, &b.Timer)); err != nil {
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
		err = errNoBoard
	}
	if err != nil {
		return Board{}, err
	}
	return boards[0], nil
}

// ByToken returns the board that holds a token, or errNoBoard.
func (s *Store) ByToken(ctx context.Context, token string) (Board, error) {
	return one(s.read(ctx, "token_hash = ?", hashSecret(token)))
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

func (s *Store) managedBy(ctx context.Context, account credentials.Account) ([]Board, error) {
	ids := []int64{scores.GameTeams} // It is never in the index, and keeps the list from being empty.
	for _, section := range account.Sections {
		ids = append(ids, section.ID)
	}
	return s.read(ctx, `id IN (SELECT id FROM patrolsync_boards WHERE user_id = ?
		UNION SELECT board_id FROM patrolsync_board_sections WHERE section_id IN (?))`, account.UserID, bun.List(ids))
}

// replace stores next unless the board has changed since it was old.
func (s *Store) replace(ctx context.Context, old, next Board) (stored bool, err error) {
	schedule, scheduleErr := json.Marshal(next.Schedule)
	timer, timerErr := json.Marshal(next.Timer)
	if err := errors.Join(scheduleErr, timerErr); err != nil {
		return false, err
	}
	err = s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		stored, err = sqldb.Changed(tx.ExecContext(ctx, `
			UPDATE patrolsync_boards SET user_id = ?, name = ?, section_id = ?, schedule = ?, timer = ?, version = version + 1
			WHERE id = ? AND version = ?`, next.UserID, next.Name, next.SectionID, string(schedule), string(timer), old.ID, old.Version))
		if !stored || slices.Equal(old.sectionIDs(), next.sectionIDs()) {
			return err
		}
		return index(ctx, tx, next)
	})
	if err == nil && stored {
		s.changed(next)
		s.Listed(old)
	}
	return stored, err
}

func (s *Store) delete(ctx context.Context, b Board) error {
	_, err := s.db.ExecContext(ctx, "DELETE FROM patrolsync_boards WHERE id = ?", b.ID)
	if err == nil {
		s.changed(b)
	}
	return err
}

// HasBoard reports whether any board reads OSM with a user's login.
func (s *Store) HasBoard(ctx context.Context, userID int64) (has bool, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM patrolsync_boards WHERE user_id = ?)", userID).Scan(&has)
	return has, err
}

// CountPaired counts all boards.
func (s *Store) CountPaired(ctx context.Context) (n int, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT count(*) FROM patrolsync_boards").Scan(&n)
	return n, err
}
