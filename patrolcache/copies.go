package patrolcache

import (
	"encoding/json"
	"sync"
)

// copies has the newest entry of each section that this process has read or made.
// It stands in for a Store that fails, takes no writes or forgets them, so that
// none of those turns a request into a call to OSM.
type copies struct {
	mu        sync.Mutex
	bySection map[int64]encodedEntry
}

// encodedEntry shares no map or slice with any caller's entry.
type encodedEntry struct {
	revision int64
	json     []byte
}

func encode(e entry) encodedEntry {
	encoded, _ := json.Marshal(e) // An entry holds only numbers, text and times.
	return encodedEntry{e.Revision, encoded}
}

func (c encodedEntry) decode() (e entry) {
	_ = json.Unmarshal(c.json, &e) // It fails only if there is no copy, which is the zero entry.
	return e
}

// newest returns the entry or the section's copy, whichever is newer, and keeps that as the copy.
func (c *copies) newest(sectionID int64, e entry) entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch kept, ok := c.bySection[sectionID]; {
	case kept.revision > e.Revision:
		return kept.decode()
	case kept.revision < e.Revision, !ok && e.Snapshot != nil:
		c.bySection[sectionID] = encode(e)
	}
	return e
}

// change replaces the section's copy. Its revision rises only by one, so that any later write to the Store outranks it.
func (c *copies) change(sectionID int64, change func(entry) entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	kept := c.bySection[sectionID]
	next := change(kept.decode())
	next.Revision = kept.revision + 1
	c.bySection[sectionID] = encode(next)
}
