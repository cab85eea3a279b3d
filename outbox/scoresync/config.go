package scoresync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/google/uuid"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit"
)

// Outbox is the store that the Ledger enqueues in.
type Outbox interface {
	outbox.Store
	outbox.Admin
}

// Coalesce says whose awards to a patrol may share one write.
type Coalesce string

// The ways to coalesce.
const (
	// CoalesceLeader writes each leader's sum with that leader's own login.
	CoalesceLeader Coalesce = "leader"
	// CoalesceSection writes one sum for all leaders, with the login of one of them.
	CoalesceSection Coalesce = "section"
)

// NoWait is the Debounce or InteractiveWait of no time at all, since 0 asks for the default.
const NoWait time.Duration = math.MinInt64

// Config configures New. The first five fields are required.
type Config struct {
	Ledger      Ledger
	Outbox      Outbox
	OSM         *ratelimit.Guard
	Credentials *credentials.Manager
	Cache       *patrolcache.Cache

	// Standings reads the standings in Ledger. It defaults to Ledger itself, so
	// set it only if that is a wrapper which hides its methods.
	Standings StandingsReader

	// Debounce is how long a background submission lingers, or NoWait. The default is 15 s.
	Debounce time.Duration
	// InteractiveWait is how long Submit and Undo wait for OSM, or NoWait. The default is 5 s.
	InteractiveWait time.Duration
	// Timeout bounds a write, from before its intent is committed to its reply.
	// The default is 10 s.
	Timeout time.Duration
	// Settle is how long after its intent a write may still land. It must
	// exceed Timeout. The default is 60 s.
	Settle time.Duration
	// Coalesce defaults to CoalesceLeader.
	Coalesce Coalesce
	// SweepInterval is the time between sweeps. The default is a minute.
	SweepInterval time.Duration

	// Worker tunes the outbox worker: Concurrency is the number of sections at
	// once, and the default Backoff is DefaultBackoff. New sets its Topic,
	// Handler, PerKey, Ordered, AfterBatch, Logger and Now.
	Worker outbox.Config

	Observer Observer
	// Logger defaults to none.
	Logger *slog.Logger
	// Now defaults to time.Now.
	Now func() time.Time
	// NewID returns the id of a new award, batch, write or message. The default makes a UUID.
	NewID func() string
}

// DefaultBackoff is 2 s, times 4 after each failure, up to 8 hours.
func DefaultBackoff() outbox.Exponential {
	return outbox.Exponential{Initial: 2 * time.Second, Factor: 4, Cap: 8 * time.Hour}
}

func (c Config) withDefaults() (Config, error) {
	if c.Ledger == nil || c.Outbox == nil || c.OSM == nil || c.Credentials == nil || c.Cache == nil {
		return c, errors.New("scoresync: Ledger, Outbox, OSM, Credentials and Cache are required")
	}
	if c.Standings == nil {
		c.Standings, _ = c.Ledger.(StandingsReader)
	}
	c.Debounce = waitOr(c.Debounce, 15*time.Second)
	c.InteractiveWait = waitOr(c.InteractiveWait, 5*time.Second)
	c.Timeout = cmp.Or(c.Timeout, 10*time.Second)
	c.Settle = cmp.Or(c.Settle, time.Minute)
	c.SweepInterval = cmp.Or(c.SweepInterval, time.Minute)
	c.Coalesce = cmp.Or(c.Coalesce, CoalesceLeader)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.Worker.BatchSize = cmp.Or(c.Worker.BatchSize, 1000)
	if c.Worker.Backoff == nil {
		c.Worker.Backoff = DefaultBackoff().Delay
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.NewID == nil {
		c.NewID = func() string { return uuid.Must(uuid.NewV7()).String() }
	}

	switch {
	case min(c.Debounce, c.InteractiveWait, c.Timeout, c.SweepInterval) < 0:
		return c, errors.New("scoresync: Debounce, InteractiveWait, Timeout and SweepInterval cannot be negative")
	case c.Settle <= c.Timeout:
		return c, fmt.Errorf("scoresync: Settle (%s) must exceed Timeout (%s)", c.Settle, c.Timeout)
	case c.Coalesce != CoalesceLeader && c.Coalesce != CoalesceSection:
		return c, fmt.Errorf("scoresync: Coalesce is %q, and must be %q or %q", c.Coalesce, CoalesceLeader, CoalesceSection)
	}
	return c, nil
}

func waitOr(wait, fallback time.Duration) time.Duration {
	if wait == NoWait {
		return 0
	}
	return cmp.Or(wait, fallback)
}

// Observer has optional hooks for live updates and metrics. They may be called
// concurrently, and must not block.
type Observer struct {
	// Changed is called after this process has changed a section's scores or history.
	Changed func(ctx context.Context, sectionID int64)
	// Accepted is called with the number of awards in a new submission.
	Accepted func(awards int)
	// Moved is called when an award has become applied, failed, conflict,
	// discarded or auth_revoked.
	Moved func(Award)
	// Retried is called with the number of awards that spent an attempt and will be tried again.
	Retried func(awards int)
	// Synced is called with the duration of each run over a section.
	Synced func(sectionID int64, took time.Duration)
	// Doubted is called when OSM leaves a write unconfirmed.
	Doubted func(sectionID int64)
	// OutsideEdit is called when the ledger takes up a total that was changed in OSM.
	OutsideEdit func(sectionID int64)
}

// notify calls an optional hook.
func notify[T any](hook func(T), value T) {
	if hook != nil {
		hook(value)
	}
}
