package scoresync

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// maxNameBytes bounds the names from OSM that an award keeps.
const maxNameBytes = 255

// Service accepts awards, syncs them and reports on them. Any number of
// replicas may share a ledger. It is safe for concurrent use.
type Service struct {
	cfg      Config
	log      *slog.Logger
	worker   *outbox.Worker
	runs     signals
	failures lastFailures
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
	for _, a := range filter(change.Added, func(a Award) bool { return a.SeenInOSM }) {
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
	shown := filter(awards, func(a Award) bool { return !a.bound() })
	for _, sectionID := range distinct(shown, func(a Award) int64 { return a.SectionID }) {
		s.announce(ctx, sectionID)
	}
}

// store raises the revisions of the change's awards, in place, and commits it.
func (s *Service) store(ctx context.Context, change Change) error {
	if change.empty() {
		return nil
	}
	for i := range change.Awards {
		change.Awards[i].Revision++
	}
	return s.cfg.Ledger.Commit(ctx, change)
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
	state, err := s.cfg.Ledger.Section(ctx, sectionID)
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

// signals tells waiting submissions that this process has finished a run over their section.
type signals struct {
	mu      sync.Mutex
	waiting map[int64]chan struct{}
}

func (s *signals) next(sectionID int64) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = map[int64]chan struct{}{}
	}
	if s.waiting[sectionID] == nil {
		s.waiting[sectionID] = make(chan struct{})
	}
	return s.waiting[sectionID]
}

func (s *signals) fire(sectionID int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if waiting := s.waiting[sectionID]; waiting != nil {
		close(waiting)
		delete(s.waiting, sectionID)
	}
}
