package sdk

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/sqlcreds"
	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sqlledger"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/kvlimit"
)

// SDK is the parts of a score server, joined. It is safe for concurrent use, and
// any number of replicas may share a Postgres.
type SDK struct {
	// Scores accepts awards, and shows scores and history.
	Scores *scoresync.Service
	// Guard is the client for any other call to OSM, with a token from Logins.
	Guard  *ratelimit.Guard
	Logins *credentials.Manager
	Cache  *patrolcache.Cache
	Groups *Groups

	cfg       Config
	values    *sqlkv.Store
	restores  *restores
	rules     []func(context.Context) error
	loginUses []func(context.Context, int64) (bool, error)
}

// Migrate creates or updates the tables, as [Open] does unless told not to.
// Several processes may call it at once.
func Migrate(ctx context.Context, db *sql.DB) error {
	for _, migrate := range []func(context.Context, *sql.DB) error{sqlstore.Migrate, sqlledger.Migrate, sqlcreds.Migrate, restoreSchema.Migrate} {
		if err := migrate(ctx, db); err != nil {
			return err
		}
	}
	return nil
}

// Open migrates db and builds the parts on it. If db was restored from a backup,
// Open returns only once its unsynced awards are conflicts. It starts nothing, and
// the SDK needs no closing beyond that of db, which sqlstore.Open can supply.
func Open(ctx context.Context, db *sql.DB, cfg Config) (*SDK, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	prepare := Migrate
	if cfg.SkipMigration {
		prepare = restoreSchema.Require // Each store checks its own tables.
	}
	if err := prepare(ctx, db); err != nil {
		return nil, fmt.Errorf("sdk: %w", err)
	}
	values, err := sqlkv.New(ctx, db)
	if err != nil {
		return nil, err
	}
	if err := cfg.fillStores(ctx, db, values); err != nil {
		return nil, err
	}
	cfg.fillShared(values)
	s := &SDK{cfg: cfg, values: values}
	if s.Groups, err = openGroups(ctx, cfg, values); err != nil {
		return nil, err
	}
	if s.restores, err = newRestores(ctx, db, values, cfg, s.quarantine); err != nil {
		return nil, err
	}
	if cfg.Cache.Store, err = newOwnCache(ctx, cfg, values, s.restores); err != nil {
		return nil, err
	}
	if err := s.join(cfg); err != nil {
		return nil, err
	}
	if err := s.restores.check(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func (c Config) check() error {
	switch {
	case c.OSM == nil || len(c.Keys) == 0:
		return errors.New("sdk: OSM and Keys are required")
	case c.AnyGroup && len(c.Groups) > 0:
		return errors.New("sdk: set Groups or AnyGroup, and not both")
	case (c.Scores.Ledger == nil) != (c.Scores.Outbox == nil):
		return errors.New("sdk: set both or neither of Scores.Ledger and Scores.Outbox, since a ledger enqueues in its outbox")
	case c.KeepHistory != 0 && c.KeepHistory < time.Hour:
		return fmt.Errorf("sdk: a KeepHistory of %v is under an hour: it is a time.Duration, not days", c.KeepHistory)
	}
	return nil
}

// fillStores puts in db each store that the caller did not supply.
func (c *Config) fillStores(ctx context.Context, db *sql.DB, values kv.Store) (err error) {
	if c.Scores.Ledger == nil {
		store, err := sqlstore.New(ctx, db)
		if err != nil {
			return err
		}
		c.Scores.Outbox = store
		if c.Scores.Ledger, err = sqlledger.New(ctx, db, store); err != nil {
			return err
		}
	}
	if c.Logins.Store == nil {
		c.Logins.Store, err = sqlcreds.New(ctx, db)
	}
	c.Guard.Cache = cmp.Or[ratelimit.Cache](c.Guard.Cache, kvlimit.New(values))
	c.Guard.Blocks = cmp.Or[ratelimit.BlockStore](c.Guard.Blocks, kvlimit.NewBlocks(values))
	return err
}

// fillShared gives the parts the locker, the logger and the clock, unless they have their own.
func (c *Config) fillShared(values kv.Store) {
	c.KeepHistory = cmp.Or(c.KeepHistory, 400*24*time.Hour)
	c.Locker = cmp.Or(c.Locker, kv.NewLocker(values))
	c.Logins.Locker, c.Cache.Locker = cmp.Or(c.Logins.Locker, c.Locker), cmp.Or(c.Cache.Locker, c.Locker)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	for _, logger := range []**slog.Logger{&c.Guard.Logger, &c.Logins.Logger, &c.Cache.Logger, &c.Scores.Logger} {
		*logger = cmp.Or(*logger, c.Logger)
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	for _, now := range []*func() time.Time{&c.Guard.Now, &c.Logins.Now, &c.Cache.Now, &c.Scores.Now} {
		if *now == nil {
			*now = c.Now
		}
	}
}

// join builds each part on those before it.
func (s *SDK) join(c Config) (err error) {
	c.Guard.Client = stepping{allowedOnly{c.OSM, s.Groups, c.Logins.Store}, s.restores}
	if s.Guard, err = ratelimit.New(c.Guard); err != nil {
		return err
	}
	c.Logins.OSM, c.Logins.Keys = s.Guard, c.Keys
	if s.Logins, err = credentials.New(c.Logins); err != nil {
		return err
	}
	c.Cache.OSM, c.Cache.Credentials, c.Cache.Allows = s.Guard, s.Logins, s.Groups.and(c.Cache.Allows)
	if s.Cache, err = patrolcache.New(c.Cache); err != nil {
		return err
	}
	c.Scores.OSM, c.Scores.Credentials, c.Scores.Cache = s.Guard, s.Logins, s.Cache
	if s.Scores, err = scoresync.New(c.Scores); err != nil {
		return err
	}
	// Awards that wait for a revoked login go on as soon as its leader signs in.
	s.Logins.OnNewToken(s.Scores.Resume)
	return nil
}

// Run does all the background work until ctx ends or the worker fails, and returns
// once every part has stopped. Stop serving requests before ctx ends, so that the
// worker can finish what the last of them wait for.
func (s *SDK) Run(ctx context.Context) error {
	// These outlast the worker, to save a block or a token that its last call met.
	// They ride out every failure, and so return no error.
	defer background(ctx, s.restores.watch, func(ctx context.Context) { _ = s.Guard.Run(ctx) }, func(ctx context.Context) { _ = s.Logins.Run(ctx) })()
	// On every replica and under no lock, so that any restart completes a rotation of keys.
	defer background(ctx, s.regularly(s.reencrypt))()
	if s.cfg.AcceptOnly {
		<-ctx.Done()
		return nil
	}
	defer background(ctx, s.regularly(s.clean))()
	return s.Scores.Run(ctx)
}

// background runs jobs until stop is called, even after ctx has ended. stop waits for them.
func background(ctx context.Context, jobs ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	for _, job := range jobs {
		running.Go(func() { job(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}
