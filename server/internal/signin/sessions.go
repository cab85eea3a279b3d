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

// session is what is stored under a token.
type session struct {
	userID, expiresAt int64
	// restored says that it comes from a backup.
	restored bool
}

// use returns a token's session, or errNoSession. extended says that the
// session now lasts a whole lifetime again, so its cookie should too.
func (s *Sessions) use(ctx context.Context, token string) (found session, extended bool, err error) {
	now := s.now()
	if found, err = s.find(ctx, token); err != nil || time.UnixMicro(found.expiresAt).Sub(now) > s.lifetime-slideEvery {
		return found, false, err
	}
	extended, err = sqldb.Changed(s.db.ExecContext(ctx,
		"UPDATE patrolsync_sessions SET expires_at = ? WHERE token_hash = ?", now.Add(s.lifetime).UnixMicro(), scores.HashSecret(token)))
	return found, extended, err
}

// find is use that does not prolong the session.
func (s *Sessions) find(ctx context.Context, token string) (found session, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT user_id, expires_at, restored FROM patrolsync_sessions WHERE token_hash = ? AND expires_at > ?",
		scores.HashSecret(token), s.now().UnixMicro()).Scan(&found.userID, &found.expiresAt, &found.restored)
	if errors.Is(err, sql.ErrNoRows) {
		err = errNoSession
	}
	return found, err
}

// MarkRestored makes every session end as soon as its leader is able to sign in again.
// Call it after a restore, since a backup may hold some that have been ended since.
func (s *Sessions) MarkRestored(ctx context.Context) error {
	_, err := s.db.ExecContext(ctx, "UPDATE patrolsync_sessions SET restored = true")
	return err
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
