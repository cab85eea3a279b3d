package main

import (
	"context"
	"database/sql"
	"errors"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/sqlcreds"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sqlledger"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/patrolcache/sqlcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/sqllimit"
)

type sdk struct {
	guard  *ratelimit.Guard
	logins *credentials.Manager
	scores *scoresync.Service
}

// build wires the SDK on one database, for one process.
func build(ctx context.Context, db *sql.DB, client osmclient.Client, key []byte) (*sdk, error) {
	for _, migrate := range []func(context.Context, *sql.DB) error{
		sqlstore.Migrate, sqlledger.Migrate, sqlcreds.Migrate, sqllimit.Migrate, sqlcache.Migrate,
	} {
		if err := migrate(ctx, db); err != nil {
			return nil, err
		}
	}
	store, err := sqlstore.New(ctx, db)
	if err != nil {
		return nil, err
	}
	ledger, ledgerErr := sqlledger.New(ctx, db, store)
	records, recordsErr := sqlcreds.New(ctx, db)
	blocks, blocksErr := sqllimit.NewBlocks(ctx, db)
	snapshots, snapshotsErr := sqlcache.New(ctx, db)
	if err := errors.Join(ledgerErr, recordsErr, blocksErr, snapshotsErr); err != nil {
		return nil, err
	}

	s := &sdk{}
	if s.guard, err = ratelimit.New(ratelimit.Config{Client: client, Blocks: blocks}); err != nil {
		return nil, err
	}
	s.logins, err = credentials.New(credentials.Config{Store: records, OSM: s.guard, Keys: [][]byte{key}})
	if err != nil {
		return nil, err
	}
	cache, err := patrolcache.New(patrolcache.Config{Store: snapshots, OSM: s.guard, Credentials: s.logins})
	if err != nil {
		return nil, err
	}
	s.scores, err = scoresync.New(scoresync.Config{Ledger: ledger, Outbox: store, OSM: s.guard, Credentials: s.logins, Cache: cache})
	if err != nil {
		return nil, err
	}
	s.logins.OnNewToken(s.scores.Resume) // Awards that waited for a sign-in go on.
	return s, nil
}
