package app

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/credentials/sqlcreds"
	"github.com/patrolsync/patrolsync/internal/backoff"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sqlledger"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/operate"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

// admittedFor is several times as long as a server takes to store an award that it has admitted.
const admittedFor = 2 * time.Second

// WithLeavers calls use with what finds and erases the leaders of a migrated
// database, and then tells the running servers what has changed. It needs neither
// the encryption key nor Redis, which holds no name and no token.
func WithLeavers(ctx context.Context, db *sql.DB, use func(operate.Leavers) error) error {
	wrapped, err := sqldb.Wrap(ctx, db)
	if err != nil {
		return err
	}
	store, err := sqlstore.New(ctx, db)
	if err != nil {
		return err
	}
	ledger, ledgerErr := sqlledger.New(ctx, db, store)
	logins, loginsErr := sqlcreds.New(ctx, db)
	events, eventsErr := push.NewBus(ctx, wrapped, nil, slog.New(slog.DiscardHandler))
	if err := errors.Join(ledgerErr, loginsErr, eventsErr); err != nil {
		return err
	}
	_, stop := start([]job{events.Run})
	defer stop()
	on := func(erase func(context.Context, *bun.DB, int64) (bool, error)) operate.Eraser {
		return func(ctx context.Context, userID int64) (bool, error) { return erase(ctx, wrapped, userID) }
	}
	return use(operate.Leavers{
		Ledger: ledger, Logins: logins,
		Access:     []operate.Eraser{on(signin.ForgetSessions), on(scores.ForgetPasses)},
		Data:       []operate.Eraser{on(scores.ForgetLinks), board.NewStore(wrapped, events).Forget, on(scores.ForgetGames)},
		OtherNames: func(ctx context.Context) (map[int64]string, error) { return scores.GameOwners(ctx, wrapped) },
		SharedLinks: func(ctx context.Context, userID int64) (links []operate.Link, _ error) {
			stored, err := scores.SharedLinks(ctx, wrapped, userID)
			for _, link := range stored {
				links = append(links, operate.Link{Name: link.Name, SectionID: link.SectionID, CreatedAt: time.UnixMicro(link.CreatedAt)})
			}
			return links, err
		},
		// Sockets, links, boards and the history on leaders' screens may all have changed.
		Announce: func() { events.Publish(push.Event{Kind: push.Missed}) },
		Drain:    func(ctx context.Context) error { return backoff.Sleep(ctx, admittedFor) },
		Scrub:    func(ctx context.Context) error { return scrub(ctx, wrapped) },
	})
}

// scrub rewrites a SQLite file and empties its write-ahead log, both of which keep deleted
// rows until their space is used again. Postgres's files are beyond a client's reach.
func scrub(ctx context.Context, db *bun.DB) error {
	if sqldb.IsPostgres(db) {
		return nil
	}
	var busy bool
	var frames, copied int
	_, err := db.ExecContext(ctx, "VACUUM")
	if err == nil {
		err = db.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &frames, &copied)
	}
	if busy {
		err = errors.New("another program is reading the database")
	}
	if err != nil {
		return fmt.Errorf("the leader is forgotten, but the database's file may still hold their name, so run this again: %w", err)
	}
	return nil
}
