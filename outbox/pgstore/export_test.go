package pgstore

import (
	"context"
	"time"
)

// FunctionsVersion is the version of the files in functions/.
const FunctionsVersion = functionsVersion

// Sample reads the horizon now, as the store does every few claims.
func (s *Store) Sample(ctx context.Context) error { return s.positions.sampleIfDue(ctx, 0) }

// NextLook sets when each reader that has claimed next looks from the start.
func (s *Store) NextLook(at time.Time) {
	s.positions.mu.Lock()
	defer s.positions.mu.Unlock()
	for _, position := range s.positions.readers {
		position.nextLook = at
	}
}

// CatchingUp reports whether a look from the start is under way.
func (s *Store) CatchingUp() (some bool) {
	s.positions.mu.Lock()
	defer s.positions.mu.Unlock()
	for _, position := range s.positions.readers {
		some = some || position.catchingUp
	}
	return some
}

// Age moves the times that the store remembers back, to match a test that has moved those in the tables.
func (s *Store) Age(by time.Duration) {
	p := &s.positions
	p.mu.Lock()
	defer p.mu.Unlock()
	back := func(t *int64) { *t = max(0, *t-by.Microseconds()) }
	back(&p.sampled.Time)
	for name, w := range p.writers {
		back(&w.floor.Time)
		p.writers[name] = w
	}
	for _, position := range p.readers {
		back(&position.Time)
		back(&position.Lease)
	}
}
