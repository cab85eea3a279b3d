package outbox

import (
	"sync"
	"time"
)

// maxSlowKeys bounds the keys whose pace a worker remembers.
const maxSlowKeys = 10_000

// A pace is how many messages [Each] gets through in a batch. To claim more would only be to give them back, at the
// cost of a write for each. Under PerKey each key has its own, and otherwise the key is empty. Its zero value works.
type pace struct {
	mu sync.Mutex
	// limits has the keys that cannot use a whole batch.
	limits map[string]int
}

// limit returns how many messages to claim.
func (p *pace) limit(key string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return positiveOr(p.limits[key], MaxBatchSize)
}

// ranOut records that the time ran out after so many messages.
func (p *pace) ranOut(key string, started int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.limits == nil || len(p.limits) >= maxSlowKeys {
		p.limits = map[string]int{}
	}
	p.limits[key] = started
}

// keptUp records that so many messages took that much of a slice. The limit grows
// by a few times at most, since a single quick message says little about the next.
func (p *pace) keptUp(key string, started int, took, slice time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	limit, slow := p.limits[key]
	if !slow {
		return
	}
	fit := int64(started)*int64(slice)/int64(max(took, time.Microsecond)) + 1
	if p.limits[key] = max(limit, int(min(fit, 4*int64(limit)))); p.limits[key] >= MaxBatchSize {
		delete(p.limits, key)
	}
}
