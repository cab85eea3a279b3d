// Package micros converts durations to and from the microseconds that the stores count in.
package micros

import (
	"math"
	"time"
)

// Duration returns n microseconds, or the nearest duration that is not negative.
func Duration(n int64) time.Duration {
	return time.Duration(min(max(0, n), math.MaxInt64/int64(time.Microsecond))) * time.Microsecond
}

// Of rounds up, so that no delay ends early.
func Of(d time.Duration) int64 {
	if d%time.Microsecond > 0 {
		return d.Microseconds() + 1
	}
	return d.Microseconds()
}
