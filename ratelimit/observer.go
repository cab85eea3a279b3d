package ratelimit

import (
	"log/slog"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
)

// LogLevelCritical is the level at which the service block is logged.
const LogLevelCritical = slog.LevelError + 4

// Observer is told what a [Guard] sees, for metrics. Each func is optional, may
// be called concurrently, and should return quickly.
type Observer struct {
	// Request follows each call that the guard let through. status is 0 if no
	// reply came, and osmclient.KindName names err.
	Request func(endpoint osmclient.Endpoint, status int, took time.Duration, err error)
	// Refused follows each call that the guard refused without sending it.
	Refused func(endpoint osmclient.Endpoint, err error)
	// Budget follows each reply that gave a budget, with what now holds. It stops
	// being true at budget.Reset.
	Budget func(userID int64, budget osmclient.Budget)
	// UserBlocked follows each 429.
	UserBlocked func(userID int64, until time.Time)
	// LevelChanged reports that this process has noticed a change in a user's
	// level, leaving the service block aside.
	LevelChanged func(userID int64, from, to Level)
	// BlockSign follows each reply that said that the application is blocked.
	BlockSign func(Block)
	// ServiceBlocked reports that this process has noticed the service block
	// being set or lifted, by any replica.
	ServiceBlocked func(blocked bool)
	// Deprecated reports each endpoint's X-Deprecated date once.
	Deprecated func(endpoint osmclient.Endpoint, date string)
	// CacheFailed follows each failure of the [Cache].
	CacheFailed func(err error)
}
