// Package signal lets goroutines wait for the next event that has a given key.
package signal

import "sync"

// Keyed is ready to use at its zero value, and safe for concurrent use.
type Keyed struct {
	mu      sync.Mutex
	waiting map[int64]chan struct{}
}

// Next returns a channel that the next Fire of the key closes.
func (s *Keyed) Next(key int64) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = map[int64]chan struct{}{}
	}
	if s.waiting[key] == nil {
		s.waiting[key] = make(chan struct{})
	}
	return s.waiting[key]
}

// Fire wakes all who wait for the key.
func (s *Keyed) Fire(key int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if waiting := s.waiting[key]; waiting != nil {
		close(waiting)
		delete(s.waiting, key)
	}
}
