package app

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"

	"github.com/uptrace/bun"
	"go.uber.org/fx"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/sqlcreds"
	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/internal/redisconn"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/redislock"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sqlledger"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/patrolcache/rediscache"
	"github.com/patrolsync/patrolsync/patrolcache/sqlcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/redislimit"
	"github.com/patrolsync/patrolsync/ratelimit/sqllimit"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/board/pairing"
	"github.com/patrolsync/patrolsync/server/internal/operate"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

var storageModule = fx.Provide(
	openDatabase, sqldb.Wrap,
	sqlstore.New, sqlkv.New,
	func(db *bun.DB, cfg Config) *signin.Sessions { return signin.NewSessions(db, cfg.HTTP.SessionLifetime) },
	fx.Annotate(sqlledger.New, fx.As(new(scoresync.Ledger))),
	fx.Annotate(sqlcreds.New, fx.As(new(credentials.Store))),
	// Always in SQL, so that the block survives an emptied Redis.
	fx.Annotate(sqllimit.NewBlocks, fx.As(new(ratelimit.BlockStore))),
	openShared,
)

// OpenDatabase connects, and brings the schema up to date.
func OpenDatabase(ctx context.Context, url string) (*sql.DB, error) {
	db, err := sqldb.Open(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("%w (check DATABASE_URL and DATA_DIR)", err)
	}
	if err := Migrate(ctx, db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// Migrate brings the schema up to date.
func Migrate(ctx context.Context, db *sql.DB) error {
	for _, migrate := range []func(context.Context, *sql.DB) error{
		sqlstore.Migrate, sqlledger.Migrate, sqlcreds.Migrate, sqllimit.Migrate, sqlcache.Migrate, signin.Schema.Migrate,
		board.Schema.Migrate, pairing.Schema.Migrate, operate.Schema.Migrate,
		scores.SettingsSchema.Migrate, scores.GameSchema.Migrate, scores.GrantSchema.Migrate,
	} {
		if err := migrate(ctx, db); err != nil {
			return err
		}
	}
	return nil
}

func openDatabase(ctx context.Context, cfg Config, opened *closers) (*sql.DB, error) {
	db, err := OpenDatabase(ctx, cfg.Storage.DatabaseURL)
	if err == nil {
		opened.add(func() { _ = db.Close() })
	}
	return db, err
}

// shared is what replicas share but could lose: in Redis if there is one, else in SQL.
type shared struct {
	fx.Out
	Locker  outbox.Locker
	Budgets ratelimit.Cache
	Scores  patrolcache.Store
}

func openShared(ctx context.Context, cfg Config, db *sql.DB, log *slog.Logger, opened *closers) (shared, error) {
	if cfg.Storage.Redis == nil {
		locker, lockerErr := sqlstore.NewLocker(ctx, db)
		budgets, budgetsErr := sqllimit.New(ctx, db)
		scores, scoresErr := sqlcache.New(ctx, db)
		return shared{Locker: locker, Budgets: budgets, Scores: scores}, errors.Join(lockerErr, budgetsErr, scoresErr)
	}
	client, err := redisconn.New(*cfg.Storage.Redis)
	if client == nil {
		return shared{}, fmt.Errorf("connect to Redis: %w (check REDIS_URL)", err)
	}
	if err != nil {
		log.Warn("Redis does not answer, so starting without it", "component", "server", "event", "redis_down", "error", err)
	}
	opened.add(client.Close)
	prefix := cfg.Storage.RedisPrefix
	// Redis outlives a restore, and may hold sections that the backup never knew
	// and so cannot drop. Each restore therefore starts a cache of its own.
	restored, err := operate.LastRestore(ctx, db)
	scoresPrefix := prefix
	if restored.ID != "" {
		scoresPrefix += ":" + restored.ID
	}
	return shared{Locker: redislock.New(client, prefix), Budgets: redislimit.New(client, prefix), Scores: rediscache.New(client, scoresPrefix)}, err
}
