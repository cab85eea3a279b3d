// Package memledger keeps the ledger of package scoresync in memory, for tests
// and examples. What it holds is lost with the process.
package memledger

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

type (
	batchKey struct {
		userID int64
		key    string
	}
	patrolKey struct{ sectionID, patrolID int64 }
)

// Ledger is a scoresync.Ledger. It is safe for concurrent use.
type Ledger struct {
	store outbox.Enqueuer
	now   func() time.Time

	mu      sync.Mutex
	seq     int64
	batches map[batchKey]scoresync.Batch
	awards  map[string]scoresync.Award
	patrols map[patrolKey]scoresync.PatrolState
	terms   map[int64]scoresync.TermState
	// standings are in the order in which they were stored.
	standings []scoresync.Standings
	// restoredAt is the time of the last Change that had one.
	restoredAt time.Time
	start      scoresync.Start
}

var _ scoresync.Ledger = (*Ledger)(nil)

// New returns an empty ledger that enqueues in store. Its clock is now, or
// time.Now if that is nil.
func New(store *memstore.Store, now func() time.Time) *Ledger {
	return NewFromConfig(Config{Outbox: store, Now: now})
}

// Config configures NewFromConfig.
type Config struct {
	// Outbox is required. Its Enqueue must store all of its messages or none.
	Outbox outbox.Enqueuer
	// Now defaults to time.Now.
	Now func() time.Time
}

// NewFromConfig is New for any outbox store.
func NewFromConfig(cfg Config) *Ledger {
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	return &Ledger{
		store:   cfg.Outbox,
		now:     cfg.Now,
		batches: map[batchKey]scoresync.Batch{},
		awards:  map[string]scoresync.Award{},
		patrols: map[patrolKey]scoresync.PatrolState{},
		terms:   map[int64]scoresync.TermState{},
	}
}

// Accept implements scoresync.Ledger.
func (l *Ledger) Accept(ctx context.Context, batch scoresync.Batch, awards []scoresync.Award, messages []outbox.Message) (scoresync.Batch, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := batchKey{batch.UserID, batch.Key}
	if first, ok := l.batches[key]; ok {
		return first, nil
	}
	if err := l.store.Enqueue(ctx, messages...); err != nil {
		return scoresync.Batch{}, err
	}
	l.insert(batch, awards)
	return batch, nil
}

// Batch implements scoresync.Ledger.
func (l *Ledger) Batch(_ context.Context, userID int64, key string) (scoresync.Batch, bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	batch, found := l.batches[batchKey{userID, key}]
	return batch, found, nil
}

func (l *Ledger) insert(batch scoresync.Batch, awards []scoresync.Award) {
	l.batches[batchKey{batch.UserID, batch.Key}] = batch
	for _, a := range awards {
		l.seq++
		a.Seq = l.seq
		l.awards[a.ID] = a
	}
}

// Section implements scoresync.Ledger.
func (l *Ledger) Section(_ context.Context, sectionID int64) (scoresync.SectionState, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	state := scoresync.SectionState{Now: l.now(), RestoredAt: l.restoredAt, Patrols: map[int64]scoresync.PatrolState{}, Owed: map[int64]int64{}}
	state.Term, state.Start = l.terms[sectionID], l.start
	for key, patrol := range l.patrols {
		if key.sectionID == sectionID {
			state.Patrols[key.patrolID] = patrol
		}
	}
	for _, a := range l.awards {
		if a.SectionID != sectionID {
			continue
		}
		if a.Status.Owed() {
			state.Owed[a.PatrolID] += a.Points
		}
		if a.Undo.Waiting && (a.Status.Owed() || a.Status == scoresync.StatusApplied) {
			state.Owed[a.PatrolID] -= a.Points
		}
	}
	return state, nil
}

// Awards implements scoresync.Ledger.
func (l *Ledger) Awards(_ context.Context, filter scoresync.Filter) ([]scoresync.Award, error) {
	awards := l.matching(filter)
	if at := filter.AppliedAround; !at.IsZero() {
		awards = slices.DeleteFunc(awards, func(a scoresync.Award) bool { return a.AppliedAt.IsZero() || a.After == nil })
		slices.SortFunc(awards, func(a, b scoresync.Award) int {
			return cmp.Or(a.AppliedAt.Compare(b.AppliedAt), cmp.Compare(a.Seq, b.Seq))
		})
		next, _ := slices.BinarySearchFunc(awards, at, func(a scoresync.Award, at time.Time) int { return a.AppliedAt.Compare(at) })
		awards = awards[max(next-1, 0):min(next+1, len(awards))]
	}
	slices.SortFunc(awards, func(a, b scoresync.Award) int { return cmp.Compare(b.Seq, a.Seq) })
	if filter.Limit > 0 {
		awards = awards[:min(filter.Limit, len(awards))]
	}
	return awards, nil
}

// Count implements scoresync.Ledger.
func (l *Ledger) Count(_ context.Context, filter scoresync.Filter) (int, error) {
	return len(l.matching(filter)), nil
}

func (l *Ledger) matching(f scoresync.Filter) (awards []scoresync.Award) {
	l.mu.Lock()
	defer l.mu.Unlock()
	ids := maps.Keys(l.awards)
	if len(f.IDs) > 0 {
		ids = slices.Values(slices.Compact(slices.Sorted(slices.Values(f.IDs))))
	}
	for id := range ids {
		if a, ok := l.awards[id]; ok && matches(f, a) {
			awards = append(awards, a)
		}
	}
	return awards
}

func matches(f scoresync.Filter, a scoresync.Award) bool {
	return (f.BatchID == "" || a.BatchID == f.BatchID) &&
		(f.WriteID == "" || a.WriteID == f.WriteID) &&
		(len(f.SectionIDs) == 0 || slices.Contains(f.SectionIDs, a.SectionID)) &&
		(f.PatrolID == 0 || a.PatrolID == f.PatrolID) &&
		(!f.UndoWaiting || a.Undo.Waiting) &&
		!a.AppliedAt.Before(f.AppliedSince) &&
		(f.OnItsWayAt.IsZero() || a.MadeAt.Before(f.OnItsWayAt) && !a.AppliedAt.Before(f.OnItsWayAt)) &&
		a.SeenInOSM == f.SeenInOSM &&
		!a.MadeAt.Before(f.From) && (f.To.IsZero() || a.MadeAt.Before(f.To)) &&
		(f.HelperID == "" || a.HelperID == f.HelperID) &&
		(f.UserID == 0 || a.UserID == f.UserID) &&
		(len(f.Statuses) == 0 || slices.Contains(f.Statuses, a.Status)) &&
		(f.BeforeSeq == 0 || a.Seq < f.BeforeSeq)
}

// Commit implements scoresync.Ledger.
func (l *Ledger) Commit(ctx context.Context, change scoresync.Change) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if change.Patrol != nil {
		change.Patrols = append([]scoresync.PatrolState{*change.Patrol}, change.Patrols...)
	}
	if l.stale(change) || change.Forget != 0 && l.needs(change.Forget) {
		return scoresync.ErrStale
	}
	if err := l.store.Enqueue(ctx, change.Messages...); err != nil {
		return err
	}
	for _, p := range change.Patrols {
		l.patrols[patrolKey{p.SectionID, p.PatrolID}] = p
	}
	if t := change.Term; t != nil {
		l.terms[t.SectionID] = *t
	}
	if change.Start != nil {
		l.start = *change.Start
	}
	l.commitStandings(change)
	for id, note := range change.Notes {
		a := l.awards[id]
		a.Note = note.To
		l.awards[id] = a
	}
	for _, a := range change.Awards {
		a.Undo, a.Note = l.awards[a.ID].Undo, l.awards[a.ID].Note
		l.awards[a.ID] = a
	}
	for id, undo := range change.Undos {
		a := l.awards[id]
		a.Undo = undo
		l.awards[id] = a
	}
	if change.Batch != nil {
		l.insert(*change.Batch, change.Added)
	}
	if change.Forget != 0 {
		l.forget(change.Forget)
	}
	if change.RestoredAt.After(l.restoredAt) {
		l.restoredAt = change.RestoredAt
	}
	return nil
}

// stale reports whether any record is not as the change expects.
func (l *Ledger) stale(change scoresync.Change) bool {
	for _, p := range change.Patrols {
		if l.patrols[patrolKey{p.SectionID, p.PatrolID}].Version != p.Version-1 {
			return true
		}
	}
	for _, a := range change.Awards {
		if stored, ok := l.awards[a.ID]; !ok || stored.Revision != a.Revision-1-change.SkippedRevisions {
			return true
		}
	}
	for id, undo := range change.Undos {
		if stored, ok := l.awards[id]; !ok || stored.Undo.ID != "" && (stored.Undo.ID != undo.ID || stored.Undo.Waiting == undo.Waiting) {
			return true
		}
	}
	for id, note := range change.Notes {
		if stored, ok := l.awards[id]; !ok || stored.Note != note.From {
			return true
		}
	}
	if s := change.Standings; s != nil {
		if _, used := l.standingsByKey(s.UserID, s.Key); used {
			return true
		}
	}
	if change.Start != nil && l.start.Version != change.Start.Version-1 {
		return true
	}
	return change.Term != nil && l.terms[change.Term.SectionID].Version != change.Term.Version-1
}

// Prune implements scoresync.Ledger.
func (l *Ledger) Prune(_ context.Context, before time.Time) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	unsynced, pruned := map[string]bool{}, map[string]bool{}
	for _, a := range l.awards {
		if a.Status != scoresync.StatusApplied && a.Status != scoresync.StatusDiscarded || a.Undo.Waiting {
			unsynced[a.BatchID] = true
		}
	}
	for key, batch := range l.batches {
		if batch.CreatedAt.Before(before) && !unsynced[batch.ID] {
			pruned[batch.ID] = true
			delete(l.batches, key)
		}
	}
	maps.DeleteFunc(l.awards, func(_ string, a scoresync.Award) bool { return pruned[a.BatchID] })
	return len(pruned), nil
}
