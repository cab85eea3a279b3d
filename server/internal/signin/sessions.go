package signin

import (
	"context"
	"crypto/rand"
	"database/sql"
	"embed"
	"errors"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// slideEvery is how stale a session's expiry may get before a request moves it on, so that most requests write nothing.
const slideEvery = time.Hour

// errNoSession means that a token's session has ended or never was.
var errNoSession = errors.New("no such session")

//go:embed migrations
var migrations embed.FS

// Schema is the tables of sessions.
var Schema = sqldb.Schema{Name: "sessions", Files: migrations}

// Sessions stores leaders' web sessions, by the hash of their token. It is safe for concurrent use.
type Sessions struct {
	db  *bun.DB
	now func() time.Time
	// lifetime is how long a session lasts after its last use.
	lifetime time.Duration
}

// NewSessions returns a store on a migrated database.
func NewSessions(db *bun.DB, lifetime time.Duration) *Sessions {
	return &Sessions{db: db, now: time.Now, lifetime: lifetime}
}

// Start begins a session and returns its token.
func (s *Sessions) Start(ctx context.Context, userID int64) (token string, err error) {
	token = rand.Text()
	_, err = s.db.ExecContext(ctx, "INSERT INTO patrolsync_sessions (token_hash, user_id, expires_at) VALUES (?, ?, ?)",
		scores.HashSecret(token), userID, s.now().Add(s.lifetime).UnixMicro())
	return token, err
}

// Use returns whose session a token is, or errNoSession. extended says that the
// session now lasts a whole lifetime again, so its cookie should too.
func (s *Sessions) Use(ctx context.Context, token string) (userID int64, extended bool, err error) {
	now, key := s.now(), scores.HashSecret(token)
	userID, expires, err := s.find(ctx, key, now)
	if err != nil || time.UnixMicro(expires).Sub(now) > s.lifetime-slideEvery {
		return userID, false, err
	}
	extended, err = sqldb.Changed(s.db.ExecContext(ctx,
		"UPDATE patrolsync_sessions SET expires_at = ? WHERE token_hash = ?", now.Add(s.lifetime).UnixMicro(), key))
	return userID, extended, err
}

// Check returns errNoSession if a token's session has ended. It does not count as a use.
func (s *Sessions) Check(ctx context.Context, token string) error {
	_, _, err := s.find(ctx, scores.HashSecret(token), s.now())
	return err
}

func (s *Sessions) find(ctx context.Context, key string, now time.Time) (userID, expires int64, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT user_id, expires_at FROM patrolsync_sessions WHERE token_hash = ? AND expires_at > ?",
		key, now.UnixMicro()).Scan(&userID, &expires)
	if errors.Is(err, sql.ErrNoRows) {
		err = errNoSession
	}
	return userID, expires, err
}

// HasSession reports whether a user is signed in anywhere.
func (s *Sessions) HasSession(ctx context.Context, userID int64) (has bool, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM patrolsync_sessions WHERE user_id = ? AND expires_at > ?)",
		userID, s.now().UnixMicro()).Scan(&has)
	return has, err
}

// End ends the session of a token, if it has one.
func (s *Sessions) End(ctx context.Context, token string) error {
	_, err := s.db.ExecContext(ctx, "DELETE FROM patrolsync_sessions WHERE token_hash = ?", scores.HashSecret(token))
	return err
}

// DeleteExpired removes the sessions that have ended by themselves.
func (s *Sessions) DeleteExpired(ctx context.Context) error {
	_, err := s.db.ExecContext(ctx, "DELETE FROM patrolsync_sessions WHERE expires_at <= ?", s.now().UnixMicro())
	return err
}

// ForgetSessions signs a leader out everywhere, and reports whether they were signed in.
func ForgetSessions(ctx context.Context, db *bun.DB, userID int64) (bool, error) {
	return sqldb.Changed(db.ExecContext(ctx, "DELETE FROM patrolsync_sessions WHERE user_id = ?", userID))
}
