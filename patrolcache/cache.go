package patrolcache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
	_ "time/tzdata" // The default zone must load on a machine with no zone files.

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/keyed"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/ratelimit"
)

var (
	// ErrNoAccess means that the section is not the user's: their profile does
	// not list it, or OSM has refused them its patrols.
	ErrNoAccess = errors.New("the section is not one of this leader's in OSM")
	// ErrNotInTerm means that no term has started, or that none is running and
	// the request needs one.
	ErrNotInTerm = errors.New("the section is not in a term")
)

// Config configures New. Store, OSM and Credentials are required.
type Config struct {
	Store Store
	// Locker keeps replicas from reading one section at once. One process needs none.
	Locker      outbox.Locker
	OSM         *ratelimit.Guard
	Credentials *credentials.Manager
	// Allows, if it is set, can keep a user out of a section that their profile lists.
	// [Cache.Read] does not ask it, so that awards which were accepted can still be written.
	Allows func(ctx context.Context, userID int64, section osmclient.Section) (bool, error)

	// TTL is how long a snapshot is fresh. It is 2, 3 and 6 times as long when
	// the reader is under the guard's caution, warning and critical levels.
	// The default is 5 minutes.
	TTL time.Duration
	// FallbackTTL is how long a snapshot is kept. The default is 8 days.
	FallbackTTL time.Duration
	// Zone is the time zone of OSM's term dates. The default is Europe/London.
	Zone *time.Location

	Observer Observer
	// Logger defaults to none.
	Logger *slog.Logger
	// Now defaults to time.Now.
	Now func() time.Time
}

// Observer has optional hooks for metrics. They must not block.
type Observer struct {
	// Served is called for each result of Get.
	Served func(sectionID int64, freshness Freshness)
	// Fetched is called after each attempt to read a section from OSM.
	Fetched func(sectionID int64, err error)
	// InTerm is called when a section is read during a term, with the term's end.
	InTerm func(sectionID int64, ends time.Time)
}

// Cache is safe for concurrent use.
type Cache struct {
	cfg   Config
	log   *slog.Logger
	local copies
	// reading lets one caller read a section from OSM while the others wait for its result.
	reading keyed.Replicated
}

// New checks cfg and returns a cache.
func New(cfg Config) (*Cache, error) {
	if cfg.Store == nil || cfg.OSM == nil || cfg.Credentials == nil {
		return nil, errors.New("patrolcache: Store, OSM and Credentials are required")
	}
	if cfg.TTL < 0 || cfg.FallbackTTL < 0 {
		return nil, errors.New("patrolcache: TTL and FallbackTTL cannot be negative")
	}
	cfg.TTL = cmp.Or(cfg.TTL, 5*time.Minute)
	cfg.FallbackTTL = cmp.Or(cfg.FallbackTTL, 8*24*time.Hour)
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	if cfg.Zone == nil {
		var err error
		if cfg.Zone, err = time.LoadLocation("Europe/London"); err != nil {
			return nil, fmt.Errorf("patrolcache: %w", err)
		}
	}
	log := cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("component", "patrolcache")
	return &Cache{cfg: cfg, log: log, local: copies{bySection: map[int64]encodedEntry{}}, reading: keyed.Replicated{Locker: cfg.Locker, TTL: readLockTTL, Log: log}}, nil
}

// Snapshot is a section as OSM showed it.
type Snapshot struct {
	// Patrols are in name order, empty ones too.
	Patrols []Patrol `json:"patrols"`
	TermID  int64    `json:"termId"`
	// ReadBy is the leader whose login read it.
	ReadBy int64 `json:"readBy"`
	// FetchedAt is when the read began.
	FetchedAt time.Time `json:"fetchedAt"`
}

// Patrol is one patrol of a snapshot. If OSM's total for it could not be read,
// it keeps the last one that could, with that one's version.
type Patrol struct {
	osmclient.Patrol
	// Version is what Versions said just before the total was read.
	Version int64 `json:"version"`
}

// Versions is called just before OSM is read, and its numbers, by patrol id,
// are stored with the totals. They let a writer tell later which totals may
// predate its writes. It may be nil.
type Versions func(context.Context) (map[int64]int64, error)

// Authorize returns the user's stored profile if it lists the section and [Config.Allows]
// agrees, and otherwise ErrNoAccess. It uses neither OSM nor the Store.
func (c *Cache) Authorize(ctx context.Context, userID, sectionID int64) (credentials.Account, error) {
	account, err := c.listing(ctx, userID, sectionID)
	if err != nil || c.cfg.Allows == nil {
		return account, err
	}
	section, _ := account.Section(sectionID)
	allowed, err := c.cfg.Allows(ctx, userID, section)
	if err == nil && !allowed {
		err = ErrNoAccess
	}
	return account, err
}

// listing returns the user's stored profile if it lists the section.
func (c *Cache) listing(ctx context.Context, userID, sectionID int64) (credentials.Account, error) {
	account, err := c.cfg.Credentials.Account(ctx, userID)
	if errors.Is(err, credentials.ErrNotFound) {
		return account, ErrNoAccess
	}
	if _, listed := account.Section(sectionID); err == nil && !listed {
		return account, ErrNoAccess
	}
	return account, err
}

// Peek returns the snapshot, however old, with no call to OSM and no check of rights.
func (c *Cache) Peek(ctx context.Context, sectionID int64) (Snapshot, bool) {
	if e := c.load(ctx, sectionID); e.Snapshot != nil {
		return *e.Snapshot, true
	}
	return Snapshot{}, false
}

// Drop forgets all that is cached of a section.
func (c *Cache) Drop(ctx context.Context, sectionID int64) error {
	return c.update(ctx, sectionID, func(e *entry) { *e = entry{} })
}

// HasRefused reports whether OSM answered the user's last read of the section by
// saying that they have no right to it, though their profile may still list it.
// A later read that succeeds ends that, as does [Cache.Drop]. It makes no call to OSM.
func (c *Cache) HasRefused(ctx context.Context, userID, sectionID int64) bool {
	_, refused := c.load(ctx, sectionID).Refused[userID]
	return refused
}
