package ratelimit

import (
	"cmp"
	"context"
	"time"
)

const (
	// osmLimit and osmWindow are the budget that OSM documents. Its replies do not say how long a window is.
	osmLimit, osmWindow = 1000, time.Hour
	// headStart is the share of a budget that may be spent ahead of an even pace.
	headStart = 0.09
	// keptBack is the share of a budget that the pace does not count on. It is
	// for the calls that cannot wait, and for the end of the last batch in a window.
	keptBack = 0.04
	// slack is how many calls a user may be ahead of the pace and still begin work,
	// so that a write need not wait just because a screen has read OSM.
	slack = 3
)

// Pace says how to space work so that a user's budget lasts until it resets.
type Pace struct {
	// Next is when to begin the next batch of calls. It is zero for now.
	Next time.Time
	// PerCall is the time that each call must stand for, on average. It is 0 if the budget is unknown.
	PerCall time.Duration
}

// Pace returns advice for work that can wait and be done in batches. The guard
// counts every call towards it, but refuses none for it. It makes no call to OSM.
//
// While the budget is being spent no faster than evenly, after a head start of
// 9%, Next is zero. After that, each call puts Next off by its share of the time left.
func (g *Guard) Pace(ctx context.Context, userID int64) Pace {
	usage, now := g.users.usage(ctx, userID), g.now()
	if usage.Reset.IsZero() {
		return Pace{}
	}
	pace := Pace{PerCall: usage.share(now)}
	if next := usage.SpentUntil.Add(-slack * pace.PerCall); next.After(now) {
		pace.Next = next
	}
	if pace.Next.After(usage.Reset) {
		pace.Next = usage.Reset
	}
	return pace
}

// share returns one call's part of the time between from and the reset.
func (u Usage) share(from time.Time) time.Duration {
	left := float64(u.Remaining)
	spendable := max(left-keptBack*u.limit(), left/4, 1)
	return time.Duration(float64(u.Reset.Sub(from)) / spendable)
}

// charged returns the SpentUntil that follows one more call.
func (u Usage) charged(now time.Time) time.Time {
	windowLeft := min(float64(u.Reset.Sub(now))/float64(osmWindow), 1)
	if u.Reset.IsZero() || float64(u.Remaining) >= u.limit()*(keptBack+(1-keptBack-headStart)*windowLeft) {
		return u.SpentUntil
	}
	from := later(u.SpentUntil, now)
	// The least share matters as the window ends, when the time left to share out nears nothing.
	return from.Add(max(u.share(from), time.Duration(float64(osmWindow)/u.limit())))
}

func (u Usage) limit() float64 { return float64(cmp.Or(u.Limit, osmLimit)) }
