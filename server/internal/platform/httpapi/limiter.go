package httpapi

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Limiter keeps a token bucket for each key. A nil Limiter allows everything.
type Limiter[K comparable] struct {
	every time.Duration
	burst int

	mu      sync.Mutex
	buckets map[K]*rate.Limiter
	sweepAt int
}

// NewLimiter allows each key one request every so often, and burst at once. It
// returns nil unless enabled.
func NewLimiter[K comparable](enabled bool, every time.Duration, burst int) *Limiter[K] {
	if !enabled {
		return nil
	}
	return &Limiter[K]{every: every, burst: burst, buckets: map[K]*rate.Limiter{}}
}

// Take spends one of key's requests. If none is left it returns how long to wait.
func (l *Limiter[K]) Take(key K) (wait time.Duration, ok bool) {
	if l == nil {
		return 0, true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	bucket := l.buckets[key]
	if bucket == nil {
		l.sweep(now)
		bucket = rate.NewLimiter(rate.Every(l.every), l.burst)
		l.buckets[key] = bucket
	}
	if bucket.AllowN(now, 1) {
		return 0, true
	}
	return time.Duration((1 - bucket.TokensAt(now)) * float64(l.every)), false
}

// sweep forgets full buckets each time the map has doubled, which bounds memory with no goroutine.
func (l *Limiter[K]) sweep(now time.Time) {
	if len(l.buckets) < l.sweepAt {
		return
	}
	maps.DeleteFunc(l.buckets, func(_ K, bucket *rate.Limiter) bool { return bucket.TokensAt(now) >= float64(l.burst) })
	l.sweepAt = 2 * len(l.buckets)
}
