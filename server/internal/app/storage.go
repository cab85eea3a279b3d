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
	"github.com/patrolsync/patrolsync/internal/redisconn"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/redislock"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sqlledger"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/patrolcache/rediscache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/redislimit"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/board/pairing"
	"github.com/patrolsync/patrolsync/server/internal/operate"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

var storageModule = fx.Provide(
	openDatabase, sqldb.Wrap,
	sqlstore.New, sqlledger.New, openRedis,
	fx.Annotate(sqlcreds.New, fx.As(new(credentials.Store))),
	func(db *bun.DB, cfg Config) *signin.Sessions { return signin.NewSessions(db, cfg.HTTP.SessionLifetime) },
)

// OpenDatabase connects, and brings the schema up to date. It refuses a damaged
// SQLite file, which might otherwise serve wrong rows and accept awards into the damage.
func OpenDatabase(ctx context.Context, url string) (*sql.DB, error) {
	db, err := operate.Open(ctx, url)
	if err != nil {
		return nil, err
	}
	if _, sqlite := sqldb.SQLitePath(url); sqlite {
		err = operate.CheckSQLite(ctx, db)
	}
	if err == nil {
		err = Migrate(ctx, db)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// Migrate brings the schema up to date.
func Migrate(ctx context.Context, db *sql.DB) error {
	for _, migrate := range []func(context.Context, *sql.DB) error{
		sdk.Migrate, signin.Schema.Migrate, board.Schema.Migrate, pairing.Schema.Migrate,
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
	if err != nil {
		return nil, err
	}
	opened.add(func() {
		if _, sqlite := sqldb.SQLitePath(cfg.Storage.DatabaseURL); sqlite {
			// A copy of the file then looks like a backup to backup.CheckNotCopiedOver. It fails while another process has the file open.
			_, _ = db.ExecContext(context.WithoutCancel(ctx), "PRAGMA journal_mode=DELETE")
		}
		_ = db.Close()
	})
	return db, nil
}

// inRedis is what replicas share but could lose. Without REDIS_URL it is zero, and the SDK uses the database.
type inRedis struct {
	locker  outbox.Locker
	budgets ratelimit.Cache
	scores  patrolcache.Store
}

func openRedis(cfg Config, log *slog.Logger, opened *closers) (inRedis, error) {
	if cfg.Storage.Redis == nil {
		return inRedis{}, nil
	}
	client, err := redisconn.New(*cfg.Storage.Redis)
	if client == nil {
		return inRedis{}, fmt.Errorf("connect to Redis: %w (check REDIS_URL)", err)
	}
	if err != nil {
		log.Warn("Redis does not answer, so starting without it", "component", "server", "event", "redis_down", "error", err)
	}
	opened.add(client.Close)
	prefix := cfg.Storage.RedisPrefix
	return inRedis{locker: redislock.New(client, prefix), budgets: redislimit.New(client, prefix), scores: rediscache.New(client, prefix)}, nil
}
