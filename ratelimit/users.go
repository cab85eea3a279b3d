package ratelimit

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
)

const (
	// storeTimeout bounds each use of a backend that must not hold up a call.
	storeTimeout = 2 * time.Second
	// cacheBypass is how long a failed cache is skipped, so that not every call waits for it.
	cacheBypass = 5 * time.Second
	// defaultWindow is how long a budget is believed if OSM did not say when it resets.
	defaultWindow = time.Minute
)

// users keeps each user's usage in this process as well as in the cache, so
// that a cache that fails or is emptied lifts no limit that was seen here.
type users struct {
	cache   Cache // may be nil
	policy  Policy
	log     *slog.Logger
	observe Observer
	now     func() time.Time

	mu          sync.Mutex
	known       map[int64]user
	bypassUntil time.Time
}

type user struct {
	usage Usage
	level Level
}

func (s *users) usage(ctx context.Context, userID int64) Usage {
	if userID == 0 {
		return Usage{}
	}
	var shared Usage
	if s.cache != nil && !s.bypassing() {
		bounded, cancel := context.WithTimeout(ctx, storeTimeout)
		defer cancel()
		if got, err := s.cache.Get(bounded, userID); err == nil {
			shared = got
		} else if ctx.Err() == nil {
			s.cacheFailed(ctx, err)
		}
	}
	_, usage := s.remember(ctx, userID, shared)
	return usage
}

// learn records the limits that a reply gave, even if ctx has ended.
func (s *users) learn(ctx context.Context, userID int64, budget *osmclient.Budget, blockedUntil time.Time) {
	if userID == 0 || budget == nil && blockedUntil.IsZero() {
		return
	}
	seen := Usage{BlockedUntil: blockedUntil}
	if budget != nil {
		seen.Limit, seen.Remaining, seen.Reset = budget.Limit, budget.Remaining, budget.Reset
		if seen.Reset.IsZero() {
			seen.Reset = s.presumedReset(userID)
		}
	}
	before, usage := s.remember(ctx, userID, seen)
	if budget != nil {
		usage = s.charge(userID)
	}
	// Other replicas must hear of a 429, so for that even a failing cache is tried.
	if s.cache != nil && (!s.bypassing() || !blockedUntil.IsZero()) {
		_, usage = s.remember(ctx, userID, s.share(ctx, userID, usage))
	}

	if budget != nil && !usage.Reset.IsZero() {
		s.reportBudget(ctx, userID, before, usage)
	}
	if !blockedUntil.IsZero() {
		s.log.ErrorContext(ctx, "OSM has rate-limited a user", "event", "user_blocked", "user_id", userID, "until", blockedUntil)
		if s.observe.UserBlocked != nil {
			s.observe.UserBlocked(userID, blockedUntil)
		}
	}
}

// charge counts one call towards the user's pace, and returns their usage.
func (s *users) charge(userID int64) Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	known, ok := s.known[userID]
	if ok {
		known.usage.SpentUntil = known.usage.charged(s.now())
		s.known[userID] = known
	}
	return known.usage
}

func (s *users) presumedReset(userID int64) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	if reset := s.known[userID].usage.Reset; reset.After(now) {
		return reset
	}
	return now.Add(defaultWindow)
}

// share merges usage into the cache, and returns the result. If the cache fails,
// it returns the zero Usage.
func (s *users) share(ctx context.Context, userID int64, usage Usage) Usage {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	shared, err := s.cache.Update(ctx, userID, func(shared Usage) (Usage, time.Duration) {
		now := s.now()
		next := shared.merge(usage, now)
		return next, max(later(next.Reset, next.BlockedUntil).Sub(now), time.Second)
	})
	if err != nil {
		s.cacheFailed(ctx, err)
		return Usage{}
	}
	return shared
}

// remember merges seen into what this process knows.
func (s *users) remember(ctx context.Context, userID int64, seen Usage) (before, after Usage) {
	s.mu.Lock()
	now, old := s.now(), s.known[userID]
	before, after = old.usage.at(now), old.usage.merge(seen, now)
	from, to := cmp.Or(old.level, LevelNone), s.policy.state(after).Level
	if after == (Usage{}) {
		delete(s.known, userID)
	} else {
		s.known[userID] = user{after, to}
	}
	s.mu.Unlock()

	if from != to {
		s.log.InfoContext(ctx, "a user's rate-limit state changed", "event", "level_changed", "user_id", userID, "from", from, "to", to)
		if s.observe.LevelChanged != nil {
			s.observe.LevelChanged(userID, from, to)
		}
	}
	return before, after
}

// reportBudget logs a threshold when it is crossed, not on each call below it.
func (s *users) reportBudget(ctx context.Context, userID int64, before, after Usage) {
	attrs := []any{"event", "budget_low", "user_id", userID, "remaining", after.Remaining, "reset", after.Reset}
	switch {
	case after.below(s.policy.Critical) && !before.below(s.policy.Critical):
		s.log.ErrorContext(ctx, "a user has almost no OSM requests left", attrs...)
	case after.below(s.policy.Warning) && !before.below(s.policy.Warning):
		s.log.WarnContext(ctx, "a user has few OSM requests left", attrs...)
	}
	if s.observe.Budget != nil {
		s.observe.Budget(userID, osmclient.Budget{Limit: after.Limit, Remaining: after.Remaining, Reset: after.Reset})
	}
}

func (s *users) bypassing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.now().Before(s.bypassUntil)
}

func (s *users) cacheFailed(ctx context.Context, err error) {
	s.mu.Lock()
	s.bypassUntil = s.now().Add(cacheBypass)
	s.mu.Unlock()
	s.log.WarnContext(ctx, "the rate-limit cache failed; going on with the limits seen here", "event", "cache_failed", "error", err)
	if s.observe.CacheFailed != nil {
		s.observe.CacheFailed(err)
	}
}
