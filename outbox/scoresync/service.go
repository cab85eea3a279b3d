// Package scoresync takes leaders' awards to Online Scout Manager exactly once,
// or shows a person why it could not.
//
// OSM can only overwrite a total, so a write whose reply is lost cannot simply
// be repeated. Three rules make up for that:
//
//   - The [Ledger] alone says what is owed. An outbox message only wakes the
//     worker, so delivering one twice does no harm.
//   - The intent to write is committed, by compare-and-set on the patrol's
//     version, before the write is sent. It is sent once.
//   - A write that is not confirmed stays open, and holds its patrol, until a
//     read of OSM decides it. If no read can, its awards become a conflict for
//     a leader to settle.
//
// A write that was given up for lost can still land, so its target is watched
// for a day. If OSM's total goes back to it, the leaders are asked whether to
// put back what it erased. [Service.Undo] takes an award back at most once,
// whoever asks and however often.
//
// A ledger that is put back to an earlier state doubles no award: see [Start].
//
// Each total that is changed in OSM is recorded in the history.
// [Service.SaveStandings] ends a term, and can take every total to zero.
//
// A leader's own teams, which OSM never sees, follow the same rules: see [GameSection].
//
// Build a [Service] with [New], keep [Service.Run] going, and call
// [Service.Submit].
package scoresync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/signal"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit"
)

// maxNameBytes bounds the names from OSM that an award keeps.
const maxNameBytes = 255

// Service accepts awards, syncs them and reports on them. Any number of
// replicas may share a ledger. It is safe for concurrent use.
type Service struct {
	cfg    Config
	log    *slog.Logger
	worker *outbox.Worker
	// runs tells waiting submissions that this process has finished a run over their section.
	runs     signal.Keyed
	failures lastFailures
	starts   starts
}

// New checks cfg and returns a service, which syncs nothing until Run.
func New(cfg Config) (*Service, error) {
	cfg, err := cfg.withDefaults()
	if err != nil {
		return nil, err
	}
	s := &Service{cfg: cfg, log: cfg.Logger.With("component", "scoresync"), failures: lastFailures{bySection: map[int64]failedRun{}}}

	worker := cfg.Worker
	worker.Topic, worker.PerKey, worker.Ordered = Topic, true, false
	worker.Handler, worker.AfterBatch = outbox.HandlerFunc(s.handle), s.afterBatch
	worker.Logger, worker.Now = cfg.Logger, cfg.Now
	if s.worker, err = outbox.NewWorker(cfg.Outbox, worker); err != nil {
		return nil, fmt.Errorf("scoresync: %w", err)
	}
	return s, nil
}

// Run syncs awards and sweeps until ctx ends, then stops as outbox.Worker.Run
// does. A replica that only accepts awards need not call it.
func (s *Service) Run(ctx context.Context) error {
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sweeper.Go(func() { s.keepSweeping(ctx) })
	return s.worker.Run(ctx)
}

// Wake makes a running service look for due awards now.
func (s *Service) Wake() { s.worker.Wake() }

// Health returns an error if the worker cannot claim from the outbox, as
// outbox.Worker.Health does. It is nil on a replica that does not call Run.
func (s *Service) Health() error { return s.worker.Health() }

// now is the time as the ledger stores it.
func (s *Service) now() time.Time { return s.cfg.Now().UTC().Truncate(time.Microsecond) }

// commit stores a change of status and tells the observer.
func (s *Service) commit(ctx context.Context, change Change) error {
	if err := s.store(ctx, change); err != nil {
		return err
	}
	s.report(ctx, slices.Concat(change.Awards, change.Added))
	for _, a := range pick.Where(change.Added, func(a Award) bool { return a.SeenInOSM }) {
		s.log.InfoContext(ctx, "a total was changed in OSM", "event", "outside_edit",
			"section_id", a.SectionID, "patrol_id", a.PatrolID, "expected", *a.Before, "seen", *a.After)
		notify(s.cfg.Observer.OutsideEdit, a.SectionID)
	}
	return nil
}

// report logs the new statuses of awards and tells the observer.
func (s *Service) report(ctx context.Context, awards []Award) {
	for _, a := range awards {
		if a.Status != StatusPending && !a.SeenInOSM {
			s.log.Log(ctx, levelOf(a.Status), "an award is now "+string(a.Status), "event", "award_"+string(a.Status),
				"award_id", a.ID, "section_id", a.SectionID, "patrol_id", a.PatrolID, "user_id", a.UserID, "reason", string(a.Reason))
			notify(s.cfg.Observer.Moved, a)
		}
	}
	// Binding an award to a write changes nothing that is shown.
	shown := pick.Where(awards, func(a Award) bool { return !a.bound() })
	for _, sectionID := range pick.Distinct(shown, func(a Award) int64 { return a.SectionID }) {
		s.announce(ctx, sectionID)
	}
}

// store raises the revisions of the change's awards, in place, and commits it.
func (s *Service) store(ctx context.Context, change Change) error {
	if change.empty() {
		return nil
	}
	// A ledger that has gone back in time must not reach a revision a second
	// time, or a replica that read the award in the lost history could overwrite it.
	change.SkippedRevisions = rand.Int64N(1 << 32)
	for i := range change.Awards {
		change.Awards[i].Revision += 1 + change.SkippedRevisions
	}
	if change.Patrol == nil {
		return s.cfg.Ledger.Commit(ctx, change)
	}
	call := s.starts.marks.Before(change.Patrol.SectionID)
	err := s.cfg.Ledger.Commit(ctx, change)
	if err == nil {
		call.Wrote(change.Patrol.PatrolID, change.Patrol.Version)
	}
	return err
}

// addAward puts in the change an award that no submission carried. Its batch
// belongs to no user, so that it cannot collide with a leader's key.
func (s *Service) addAward(change *Change, a Award) {
	a.BatchID, a.CreatedAt = a.ID, s.now()
	if a.Status.Owed() {
		change.Messages = append(change.Messages, s.attachMessage(&a))
	}
	change.Batch, change.Added = &Batch{ID: a.BatchID, Key: a.BatchID, CreatedAt: a.CreatedAt}, []Award{a}
}

// section reads a section's state, without the writes that were being watched
// for in a backup: the totals have moved on unrecorded since, so a match with
// one of them would mean nothing.
func (s *Service) section(ctx context.Context, sectionID int64) (SectionState, error) {
	state, err := s.readSection(ctx, sectionID)
	state.Term.SectionID = sectionID
	for id, patrol := range state.Patrols {
		patrol.Watchlist = patrol.Watchlist.keep(func(w UnprovenWrite) bool { return w.ClosedAt.After(state.RestoredAt) })
		state.Patrols[id] = patrol
	}
	return state, err
}

func levelOf(status Status) slog.Level {
	if status == StatusApplied || status == StatusDiscarded {
		return slog.LevelInfo
	}
	return slog.LevelWarn
}

func (s *Service) announce(ctx context.Context, sectionID int64) {
	if changed := s.cfg.Observer.Changed; changed != nil {
		changed(ctx, sectionID)
	}
}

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

// NoWait is the Debounce, BurstPause or InteractiveWait of no time at all, since 0 asks for the default.
const NoWait time.Duration = math.MinInt64

// Config configures New. The first five fields are required.
type Config struct {
	Ledger      Ledger
	Outbox      Outbox
	OSM         *ratelimit.Guard
	Credentials *credentials.Manager
	Cache       *patrolcache.Cache

	// Debounce is how long a background submission lingers, or NoWait. The default is 15 s.
	Debounce time.Duration
	// BurstPause is how long a Submission.Burst must pause before it is written, or NoWait.
	// The default is 4.5 s, which gives a person 4 s to undo a tap, and the undo time to arrive.
	BurstPause time.Duration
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
	c.Debounce = waitOr(c.Debounce, 15*time.Second)
	c.BurstPause = waitOr(c.BurstPause, 4500*time.Millisecond)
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
	case min(c.Debounce, c.BurstPause, c.InteractiveWait, c.Timeout, c.SweepInterval) < 0:
		return c, errors.New("scoresync: Debounce, BurstPause, InteractiveWait, Timeout and SweepInterval cannot be negative")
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
