package board

import (
	"context"
	"slices"
	"time"

	"github.com/uptrace/bun"
)

// RenewEvery is how often a replica must call Connected for the boards that it holds.
const RenewEvery = 30 * time.Second

// lapsed is the time before which a socket's row says nothing, since its replica may be dead.
func lapsed() int64 { return time.Now().Add(-5 * RenewEvery / 2).UnixMicro() }

// Connected records that this replica has sockets of these boards.
func (s *Store) Connected(ctx context.Context, ids ...string) error {
	return s.forEach(ctx, ids, `
		INSERT INTO patrolsync_board_sockets (board_id, replica, seen_at) SELECT id, ?1, ?2 FROM patrolsync_boards WHERE id IN (?0)
		ON CONFLICT (board_id, replica) DO UPDATE SET seen_at = excluded.seen_at`, s.events.Replica(), time.Now().UnixMicro())
}

// Disconnected undoes Connected, and clears what dead replicas left of these boards.
func (s *Store) Disconnected(ctx context.Context, ids ...string) error {
	err := s.forEach(ctx, ids, `
		UPDATE patrolsync_boards SET last_seen_at = coalesce(
			(SELECT max(seen_at) FROM patrolsync_board_sockets WHERE board_id = id AND seen_at > last_seen_at), last_seen_at)
		WHERE id IN (?0)`)
	if err != nil {
		return err
	}
	return s.forEach(ctx, ids, "DELETE FROM patrolsync_board_sockets WHERE board_id IN (?0) AND (replica = ?1 OR seen_at <= ?2)", s.events.Replica(), lapsed())
}

// Seen records that these boards have just called.
func (s *Store) Seen(ctx context.Context, ids ...string) error {
	return s.forEach(ctx, ids, "UPDATE patrolsync_boards SET last_seen_at = ?1 WHERE id IN (?0)", time.Now().UnixMicro())
}

// forEach runs a statement whose first argument is a list of ids.
func (s *Store) forEach(ctx context.Context, ids []string, statement string, args ...any) error {
	for chunk := range slices.Chunk(ids, perQuery) {
		if _, err := s.db.ExecContext(ctx, statement, append([]any{bun.List(chunk)}, args...)...); err != nil {
			return err
		}
	}
	return nil
}

// CountOnline counts the boards that have a socket on any replica.
func (s *Store) CountOnline(ctx context.Context) (n int, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT count(DISTINCT board_id) FROM patrolsync_board_sockets WHERE seen_at > ?", lapsed()).Scan(&n)
	return n, err
}
