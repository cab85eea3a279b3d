package ratelimit

import (
	"cmp"
	"context"
	"time"
)

// sameWindow is how far two replies may differ on the end of one window, since
// each gives it in seconds from whenever it happened to arrive.
const sameWindow = 30 * time.Second

// Cache shares each user's [Usage] between replicas. It may forget at any time.
type Cache interface {
	// Get returns the zero Usage if it has none for the user.
	Get(ctx context.Context, userID int64) (Usage, error)
	// Update atomically replaces the user's usage by what change makes of it,
	// keeps that for the positive ttl, and returns it. change may run more than once.
	Update(ctx context.Context, userID int64, change func(Usage) (next Usage, ttl time.Duration)) (Usage, error)
}

// Usage is what OSM has said of one user's limits, and how fast they are being reached.
type Usage struct {
	// Limit is the size of the budget, or 0 if unknown.
	Limit int `json:"limit"`
	// Remaining is the requests left until Reset. It is unknown if Reset is zero.
	Remaining int       `json:"remaining"`
	Reset     time.Time `json:"reset,omitzero"`
	// BlockedUntil is the end of a user block, or zero.
	BlockedUntil time.Time `json:"blockedUntil,omitzero"`
	// SpentUntil is the time up to which an even pace has been spent, or zero. See [Guard.Pace].
	SpentUntil time.Time `json:"spentUntil,omitzero"`
}

// at returns u without a budget or a block that has ended by now.
func (u Usage) at(now time.Time) Usage {
	if !u.Reset.After(now) {
		u = Usage{BlockedUntil: u.BlockedUntil}
	}
	if !u.BlockedUntil.After(now) {
		u.BlockedUntil = time.Time{}
	}
	return u
}

// merge adds seen to u. Replies arrive out of order, so within a window the
// lowest Remaining holds, and a block is only ever made longer.
func (u Usage) merge(seen Usage, now time.Time) Usage {
	u, seen = u.at(now), seen.at(now)
	next := u
	switch {
	case seen.Reset.IsZero():
	case u.Reset.IsZero(), seen.Reset.Sub(u.Reset) > sameWindow:
		next = seen
	case u.Reset.Sub(seen.Reset) > sameWindow && seen.Reset.Sub(now) <= sameWindow:
		// This is a late reply from the previous window, and says nothing of the present one.
	case seen.Remaining <= u.Remaining:
		next = seen
		next.Limit = cmp.Or(seen.Limit, u.Limit)
	}
	next.BlockedUntil = later(u.BlockedUntil, seen.BlockedUntil)
	next.SpentUntil = later(u.SpentUntil, seen.SpentUntil)
	return next
}

// waitUntil returns when a call that must leave reserve requests unspent may be
// made, or zero for now.
func (u Usage) waitUntil(reserve int) time.Time {
	if u.Remaining <= reserve {
		return later(u.Reset, u.BlockedUntil)
	}
	return u.BlockedUntil
}

func (u Usage) below(threshold int) bool { return !u.Reset.IsZero() && u.Remaining < threshold }

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
