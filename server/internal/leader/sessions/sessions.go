// Package sessions stores leaders' web sessions, by the hash of their token.
package sessions

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
)

// Lifetime is how long a session lasts after its last use.
const Lifetime = 7 * 24 * time.Hour

// slideEvery spares most requests a write.
const slideEvery = time.Hour

// ErrNone means that a token's session has ended or never was.
var ErrNone = errors.New("no such session")

//go:embed migrations
var migrations embed.FS

// Migrate creates or updates the table.
func Migrate(ctx context.Context, db *sql.DB) error {
	return sqldb.Schema{Name: "sessions", Files: migrations}.Migrate(ctx, db)
}

// Store is safe for concurrent use.
type Store struct {
	db  *bun.DB
	now func() time.Time
}

// New returns a store on a migrated database.
func New(ctx context.Context, pool *sql.DB) (*Store, error) {
	db, err := sqldb.Wrap(ctx, pool)
	if err != nil {
		return nil, err
	}
	return &Store{db: db, now: time.Now}, nil
}

func hash(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

// Start begins a session and returns its token.
func (s *Store) Start(ctx context.Context, userID int64) (token string, err error) {
	token = rand.Text()
	_, err = s.db.ExecContext(ctx, "INSERT INTO patrolsync_sessions (token_hash, user_id, expires_at) VALUES (?, ?, ?)",
		hash(token), userID, s.now().Add(Lifetime).UnixMicro())
	return token, err
}

// Use returns whose session a token is, or ErrNone. extended says that the
// session now lasts a whole Lifetime again, so its cookie should too.
func (s *Store) Use(ctx context.Context, token string) (userID int64, extended bool, err error) {
	now, key := s.now(), hash(token)
	userID, expires, err := s.find(ctx, key, now)
	if err != nil || time.UnixMicro(expires).Sub(now) > Lifetime-slideEvery {
		return userID, false, err
	}
	extended, err = sqldb.Changed(s.db.ExecContext(ctx,
		"UPDATE patrolsync_sessions SET expires_at = ? WHERE token_hash = ?", now.Add(Lifetime).UnixMicro(), key))
	return userID, extended, err
}

// Check returns ErrNone if a token's session has ended. It does not count as a use.
func (s *Store) Check(ctx context.Context, token string) error {
	_, _, err := s.find(ctx, hash(token), s.now())
	return err
}

func (s *Store) find(ctx context.Context, key string, now time.Time) (userID, expires int64, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT user_id, expires_at FROM patrolsync_sessions WHERE token_hash = ? AND expires_at > ?",
		key, now.UnixMicro()).Scan(&userID, &expires)
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNone
	}
	return userID, expires, err
}

// HasSession reports whether a user is signed in anywhere.
func (s *Store) HasSession(ctx context.Context, userID int64) (has bool, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM patrolsync_sessions WHERE user_id = ? AND expires_at > ?)",
		userID, s.now().UnixMicro()).Scan(&has)
	return has, err
}

// End ends the session of a token, if it has one.
func (s *Store) End(ctx context.Context, token string) error {
	_, err := s.db.ExecContext(ctx, "DELETE FROM patrolsync_sessions WHERE token_hash = ?", hash(token))
	return err
}

// DeleteExpired removes the sessions that have ended by themselves.
func (s *Store) DeleteExpired(ctx context.Context) error {
	_, err := s.db.ExecContext(ctx, "DELETE FROM patrolsync_sessions WHERE expires_at <= ?", s.now().UnixMicro())
	return err
}
