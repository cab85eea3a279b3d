package board

import (
	"context"
	"slices"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// share is a row of patrolsync_board_shares.
type share struct{ sectionID, userID int64 }

func (b Board) shares() (all []share) {
	for _, id := range b.Sections() {
		all = append(all, share{id, b.AddedBy[id]})
	}
	for _, t := range b.Targets() {
		if teams := (share{userID: t.OwnerID}); t.OwnerID != 0 && !slices.Contains(all, teams) {
			all = append(all, teams)
		}
	}
	return all
}

// index rewrites the rows by which a leader's boards are found.
func index(ctx context.Context, tx bun.Tx, b Board) error {
	_, err := tx.ExecContext(ctx, "DELETE FROM patrolsync_board_shares WHERE board_id = ?", b.ID)
	for _, s := range b.shares() {
		if err == nil {
			_, err = tx.ExecContext(ctx, "INSERT INTO patrolsync_board_shares (board_id, section_id, user_id) VALUES (?, ?, ?)", b.ID, s.sectionID, s.userID)
		}
	}
	return err
}

// LinkedTo returns the boards that a leader can see, and perhaps some that they no longer can.
func (s *Store) LinkedTo(ctx context.Context, account credentials.Account) ([]Board, error) {
	ids := []int64{-1} // SQL has no empty list.
	for _, section := range account.Sections {
		ids = append(ids, section.ID)
	}
	return s.read(ctx, `id IN (SELECT id FROM patrolsync_boards WHERE user_id = ?0
		UNION SELECT board_id FROM patrolsync_board_shares WHERE section_id IN (?1) OR user_id = ?0)`, account.UserID, bun.List(ids))
}

// HasBoard reports whether a user paired a board or put a section on one, so that their login should be kept.
func (s *Store) HasBoard(ctx context.Context, userID int64) (has bool, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM patrolsync_boards WHERE user_id = ?0)
		OR EXISTS (SELECT 1 FROM patrolsync_board_shares WHERE user_id = ?0)`, userID).Scan(&has)
	return has, err
}

// audience returns the scopes whose leaders may be able to see the board.
func (b Board) audience() []scores.Scope {
	scopes := []scores.Scope{{OwnerID: b.UserID}}
	for _, s := range b.shares() {
		scopes = append(scopes, scores.ScopeOf(s.userID, s.sectionID))
	}
	return scopes
}

// Announce has the apps of a board's leaders read their lists of boards again.
func (s *Store) Announce(b Board) { s.tellLeaders(b.audience()) }

// tellLeaders has the apps of an audience read their lists of boards again.
func (s *Store) tellLeaders(audience []scores.Scope) {
	for i, scope := range audience {
		if !slices.Contains(audience[:i], scope) {
			s.events.Publish(push.Event{Kind: push.BoardListChanged, Scope: scope})
		}
	}
}
