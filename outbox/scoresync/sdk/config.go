package sdk

import (
	"context"
	"log/slog"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit"
)

// Config configures [Open]. OSM and Keys are required.
type Config struct {
	// OSM is the client that the guard calls, usually from osmclient.New.
	OSM osmclient.Client
	// Keys encrypt the logins, as credentials.Config describes. Run puts every
	// login under the first.
	Keys [][]byte

	// Groups are the ids of the groups in OSM whose leaders may sign in. The default
	// is the groups that the database already knows, less any that an earlier list
	// kept out, or else those of the first leader to sign in.
	Groups []int64
	// AnyGroup lets every user of OSM sign in. Groups must then be empty.
	AnyGroup bool

	// SkipMigration makes Open refuse a database that [Migrate] has not brought up to date.
	SkipMigration bool
	// AcceptOnly leaves syncing and cleaning up to other replicas.
	AcceptOnly bool
	// KeepHistory is how long settled awards are kept, with their idempotency
	// keys. The default is 400 days.
	KeepHistory time.Duration
	// OnRestore is called once the awards of a restored database have been
	// quarantined. If it fails or the process dies, it is called again, so it must be
	// safe to repeat. With replicas, one of them calls it. It is optional.
	OnRestore func(context.Context) error

	// Guard, Logins, Cache and Scores tune the parts, and replace their stores and
	// observers. A store that is nil is kept in the database, and a nil Locker,
	// Logger or Now is the one below. Open sets the fields that join the parts to
	// each other, to OSM and to Keys. Set both or neither of Scores.Ledger and Scores.Outbox.
	Guard  ratelimit.Config
	Logins credentials.Config
	Cache  patrolcache.Config
	Scores scoresync.Config

	// Locker makes replicas take turns. The default keeps its locks in the database.
	Locker   outbox.Locker
	Observer Observer
	// Logger defaults to none.
	Logger *slog.Logger
	// Now defaults to time.Now.
	Now func() time.Time
}

// Observer has optional hooks for metrics. They must not block.
type Observer struct {
	// LoginsDeleted is called with the number of idle logins that a cleanup deleted.
	LoginsDeleted func(logins int)
	// CleanupFailed is called when a cleanup or a re-encryption did not finish.
	CleanupFailed func(err error)
}
