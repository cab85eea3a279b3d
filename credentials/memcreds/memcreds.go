// Package memcreds is a credentials.Store in memory.
package memcreds

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/patrolsync/patrolsync/credentials"
)

// Store is safe for concurrent use.
type Store struct {
	mu      sync.Mutex
	records map[int64]credentials.Record
}

var _ credentials.Store = (*Store)(nil)

// New returns an empty store.
func New() *Store { return &Store{records: map[int64]credentials.Record{}} }

// Get implements credentials.Store.
func (s *Store) Get(ctx context.Context, userID int64) (credentials.Record, error) {
	if err := ctx.Err(); err != nil {
		return credentials.Record{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	record, ok := s.records[userID]
	if !ok {
		return record, credentials.ErrNotFound
	}
	return clone(record), nil
}

// Put implements credentials.Store.
func (s *Store) Put(ctx context.Context, record credentials.Record, oldVersion int64) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := ctx.Err(); err != nil || s.records[record.UserID].Version != oldVersion {
		return false, err
	}
	s.records[record.UserID] = clone(record)
	return true, nil
}

// Delete implements credentials.Store.
func (s *Store) Delete(ctx context.Context, userID, version int64) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	record, ok := s.records[userID]
	if err := ctx.Err(); err != nil || !ok || record.Version != version {
		return false, err
	}
	delete(s.records, userID)
	return true, nil
}

// List implements credentials.Store.
func (s *Store) List(ctx context.Context, afterUserID int64, limit int) ([]credentials.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var page []credentials.Record
	for _, id := range slices.Sorted(maps.Keys(s.records)) {
		if id > afterUserID && len(page) < limit {
			page = append(page, clone(s.records[id]))
		}
	}
	return page, ctx.Err()
}

// CountActive implements credentials.Store.
func (s *Store) CountActive(ctx context.Context) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := 0
	for _, record := range s.records {
		if !record.Revoked {
			n++
		}
	}
	return n, ctx.Err()
}

func clone(r credentials.Record) credentials.Record {
	r.Sealed = slices.Clone(r.Sealed)
	r.Sections = slices.Clone(r.Sections)
	for i, section := range r.Sections {
		r.Sections[i].Terms = slices.Clone(section.Terms)
	}
	return r
}
