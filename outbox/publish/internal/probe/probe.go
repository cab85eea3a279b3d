// Package probe keeps one failing part of a broker, such as a subject or a
// partition, from occupying all of a worker's handlers. Such a part may take a whole
// timeout to fail, so only one call at a time tries it, and the others share its result.
package probe

import (
	"sync"
	"time"
)

// patience is how long after the start of a probe other calls wait for its result.
const patience = 250 * time.Millisecond

// Set holds the parts whose last try failed. Its zero value works, and it is safe
// for concurrent use.
type Set[Part comparable] struct {
	mu      sync.Mutex
	failing map[Part]*failure
}

type failure struct {
	cause error
	// probed is closed when the probe that is under way ends, and is nil if there is none.
	probed  chan struct{}
	started time.Time
}

// Enter returns nil if the caller may try the part, and must then call [Set.Leave].
// Otherwise it returns the error with which the part last failed.
func (s *Set[Part]) Enter(part Part) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.failing[part]
	if f == nil {
		return nil
	}
	if f.probed == nil {
		f.probed, f.started = make(chan struct{}), time.Now()
		return nil
	}
	left := patience - time.Since(f.started)
	if left <= 0 {
		return f.cause
	}
	probed := f.probed
	s.mu.Unlock()
	select {
	case <-probed:
	case <-time.After(left):
	}
	s.mu.Lock()
	if f = s.failing[part]; f != nil {
		return f.cause
	}
	return nil
}

// Leave records how a try ended. Cause is nil unless the part itself is to blame.
func (s *Set[Part]) Leave(part Part, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.failing[part]; f != nil && f.probed != nil {
		close(f.probed)
	}
	if cause == nil {
		delete(s.failing, part)
		return
	}
	if s.failing == nil {
		s.failing = map[Part]*failure{}
	}
	s.failing[part] = &failure{cause: cause}
}

// Failing reports whether the last try of the part failed.
func (s *Set[Part]) Failing(part Part) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failing[part] != nil
}
