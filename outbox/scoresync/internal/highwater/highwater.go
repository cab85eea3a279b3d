// Package highwater remembers the highest versions that a process has seen in a
// store, to notice when the store has gone back in time.
package highwater

import (
	"maps"
	"sync"
)

// Marks has the highest version of each key, in groups of keys that are read
// together. It is ready to use at its zero value, and safe for concurrent use.
type Marks struct {
	mu         sync.Mutex
	generation int64
	// groups holds maps that are never changed in place.
	groups map[int64]map[int64]int64
}

// Generation counts the times that the marks have been cleared.
func (m *Marks) Generation() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.generation
}

// Before is called before a group is read or written. Calls that overlap may return
// in any order, so a read need only show what had been seen when it began.
func (m *Marks) Before(group int64) Call {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Call{marks: m, group: group, generation: m.generation, seen: m.groups[group]}
}

// Call is one read or write of a group. It has no effect if the marks have been cleared since it began.
type Call struct {
	marks             *Marks
	group, generation int64
	seen              map[int64]int64
}

// Read takes all of the group's versions. If one has fallen, it clears the marks and reports true.
func (c Call) Read(versions map[int64]int64) (wentBack bool) {
	for key, version := range c.seen {
		if versions[key] < version {
			return c.clear()
		}
	}
	for key, version := range versions {
		if version > c.seen[key] {
			c.Wrote(key, version)
		}
	}
	return false
}

// Wrote raises the mark of one key.
func (c Call) Wrote(key, version int64) {
	m := c.marks
	m.mu.Lock()
	defer m.mu.Unlock()
	if c.generation != m.generation || version <= m.groups[c.group][key] {
		return
	}
	if m.groups == nil {
		m.groups = map[int64]map[int64]int64{}
	}
	raised := make(map[int64]int64, len(m.groups[c.group])+1)
	maps.Copy(raised, m.groups[c.group])
	raised[key], m.groups[c.group] = version, raised
}

func (c Call) clear() bool {
	m := c.marks
	m.mu.Lock()
	defer m.mu.Unlock()
	if c.generation != m.generation {
		return false
	}
	m.generation, m.groups = m.generation+1, nil
	return true
}
